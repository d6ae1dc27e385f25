"""FewTURE (Hiller et al., NeurIPS 2022): patch matching with importances learned from the examples.

Also with CPES's selection first.
"""

import math
from typing import NamedTuple

import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from fewsight.encoder.tokens import Tokens, final_norm
from fewsight.errors import FewsightError
from fewsight.methods.selection import Selection, keep_patches
from fewsight.methods.token_method import TokenMethod, unit

INNER_LEARNING_RATE = 0.1
BAND = 4  # a lone example's patch may not match those within this many flat positions
LARGEST_SAFE_EXPONENT = 75  # sums of exp() of this still fit in a float32


class Examples(NamedTuple):
    patches: Tensor  # (S, m, D), unit length
    labels: Tensor  # (S,)
    importance: Tensor  # (S, m)


class Fewture(TokenMethod):
    most_examples = 500  # every example is matched with every other, patch by patch
    exportable = False  # its scores come from an optimisation

    def __init__(self, vit: VisionTransformer, steps: int = 15) -> None:
        """Set up the method.

        steps: of the inner loop that learns each support patch's importance.
        """
        super().__init__(vit)
        if steps < 0:
            raise FewsightError(f"steps must be 0 or more, not {steps}.")
        self.steps = steps
        self.log_temperature = nn.Parameter(torch.tensor(-0.5 * math.log(vit.embed_dim)), requires_grad=False)

    @property
    def tolerates_bfloat16(self) -> bool:
        return True

    def select(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """Return the patches (B, m, D) that take part, and their positions (B, m) in the grid."""
        images, count, _ = tokens.patches.shape
        return tokens.patches, torch.arange(count, device=tokens.sequence.device).expand(images, -1)

    def absorb(self, support: Tokens, labels: Tensor) -> Examples:
        patches, positions = self.select(final_norm(self.vit, support))
        patches = _for_products(unit(patches))
        with torch.no_grad():
            matches = self._matches_among_examples(patches, positions, labels, support)
            temperature = self.log_temperature.exp()
        importance = torch.zeros(patches.shape[:2], device=patches.device, requires_grad=True)
        for _ in range(self.steps):
            with torch.enable_grad():
                loss = nn.functional.cross_entropy(
                    _logits(matches + importance / temperature, labels), labels
                )
            importance.data -= INNER_LEARNING_RATE * torch.autograd.grad(loss, importance)[0]
        return Examples(patches, labels, importance.detach())

    def score(self, absorbed: Examples, queries: Tokens) -> Tensor:
        patches = unit(self.select(final_norm(self.vit, queries))[0])
        matches = torch.stack([self._match(absorbed.patches, image) for image in patches])
        return _logits(matches + absorbed.importance / self.log_temperature.exp(), absorbed.labels)

    def _match(self, support: Tensor, image: Tensor, masked: Tensor | None = None) -> Tensor:
        """Take each support patch's logsumexp of cosine / temperature over one image's patches: (S, m).

        masked: (rows, 2) pairs of a flat support patch and a patch of the image, which are left out.
        """
        inverse_temperature = (-self.log_temperature).exp()
        scaled = (image * inverse_temperature) @ support.flatten(0, 1).T  # (m, S * m)
        if masked is not None:
            scaled[masked[:, 1], masked[:, 0]] = -100 * float(inverse_temperature)
        if inverse_temperature > LARGEST_SAFE_EXPONENT:
            return scaled.float().logsumexp(0).view(support.shape[:2])
        # Cosines are bounded, so the two passes that find and subtract the maximum are not needed.
        return scaled.exp_().sum(0).float().clamp_min(1e-37).log().view(support.shape[:2])

    def _matches_among_examples(
        self, patches: Tensor, positions: Tensor, labels: Tensor, support: Tokens
    ) -> Tensor:
        """Match each example, as a query that may not match itself, against the others: (S, S, m)."""
        # The band runs on from one image into the next. Lining the images up by their content, not by
        # their class numbers, keeps the scores independent of how the classes are numbered.
        place = support.cls.sum(1).argsort(stable=True).argsort()
        flat = place[:, None] * support.patches.shape[1] + positions  # (S, m)
        alone = (labels.bincount()[labels] == 1).tolist()
        matches = []
        for index, image in enumerate(patches):
            if alone[index]:
                masked = ((flat.view(-1, 1) - flat[index]).abs() <= BAND).nonzero()
                matches.append(self._match(patches, image, masked))
            else:
                matches.append(self._match(patches, image))
                matches[-1][index] -= 100 / self.log_temperature.exp()
        return torch.stack(matches)


class FewtureWithCpes(Fewture):
    def __init__(
        self, vit: VisionTransformer, steps: int = 15, m: int | str | None = None, ranking: str = "cosine"
    ) -> None:
        super().__init__(vit, steps)
        self.selection = Selection.of(vit, m, ranking)
        self.m, self.ranking = self.selection.m, ranking

    def select(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        positions = self.selection.positions(tokens)
        return keep_patches(tokens, positions).patches, positions

    def looks_at(self, members: Tokens, query: Tokens) -> dict[str, Tensor]:
        return self.selection.maps(self.vit, query)


def _for_products(patches: Tensor) -> Tensor:
    """Cast once here, where autocast would cast again for every query."""
    device = patches.device.type
    return patches.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else patches


def _logits(evidence: Tensor, labels: Tensor) -> Tensor:
    """Take the logsumexp of (Q, S, m) over each class's patches: (Q, N)."""
    counts = labels.bincount()
    by_image = evidence.logsumexp(2)
    by_class = torch.stack([by_image[:, labels == label].logsumexp(1) for label in range(len(counts))], 1)
    # A sum favours the class with more examples. With even classes, as in the paper, this term is zero.
    return by_class - (counts / counts.float().mean()).log()
