"""Dense patch matching, as CPEA introduced it and CPES uses it."""

import torch
from torch import Tensor, nn

from fewsight.encoder.tokens import Tokens
from fewsight.methods.token_method import unit

CLASS_GROUPS = 16  # all classes at once take too much memory, and one at a time too large an exported graph
DROPOUT = 0.1
HIDDEN_UNITS = 256
NEUTRAL_SCALE, NEUTRAL_GAIN = 30.0, 5.0  # from the mean similarity to the logit, and to a hidden unit


def class_aware_patches(tokens: Tokens) -> Tensor:
    return torch.add(tokens.patches, tokens.cls[:, None], alpha=2)  # (B, M, D)


class DenseScorer(nn.Module):
    """An MLP over the squared similarities of every pair of patches."""

    def __init__(self, patches: int, neutral: bool) -> None:
        """Build the MLP.

        neutral: start as a multiple of the mean similarity, plus a constant.
        """
        super().__init__()
        self.fc1 = nn.Linear(patches**2, HIDDEN_UNITS)
        self.fc2 = nn.Linear(HIDDEN_UNITS, 1)
        self.dropout = nn.Dropout(DROPOUT)
        if neutral:
            # Each unit sees the mean, shifted to a point of its own on the straight part of the GELU.
            nn.init.constant_(self.fc1.weight, NEUTRAL_GAIN / patches**2)
            nn.init.uniform_(self.fc1.bias, 0, 2)
            nn.init.constant_(self.fc2.weight, NEUTRAL_SCALE / NEUTRAL_GAIN / HIDDEN_UNITS)

    def forward(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Score every pair of (A, m, D) and (B, m, D): (A, B).

        Either may be one image, without its first axis.
        """
        # One product for all the pairs: broadcasting would copy the patches for each.
        products = (rows @ columns.flatten(0, -2).T).unflatten(-1, columns.shape[:-1])  # (A, m, B, m)
        hidden = nn.functional.gelu(self.fc1(products.movedim(rows.ndim - 2, -2).flatten(-2).square()))
        with torch.autocast(hidden.device.type, enabled=False):
            return self.dropout(self.fc2(self.dropout(hidden.float())))[..., 0]


def second_moments(patches: Tensor) -> Tensor:
    """Compute second moments: (B, m, D) to (B, D * D).

    The dot product of two is the mean squared cosine of their patches.
    """
    with torch.autocast(patches.device.type, enabled=False):
        directions = unit(patches.float()) * patches.shape[1] ** -0.5
        return (directions.mT @ directions).flatten(1)
