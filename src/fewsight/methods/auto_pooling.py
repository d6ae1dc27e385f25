"""The part of `auto` that is compiled with the ViT: a few pooled descriptors of each image."""

import torch
from torch import Tensor

from fewsight.encoder.tokens import Trunk, final_norm
from fewsight.methods.selection import Selection


def pool(trunk: Trunk) -> Tensor:
    """(B, 8, D), in the order of `auto.DESCRIPTORS`."""
    vit, depth = trunk.vit, trunk.depth
    last, middle, late = (final_norm(vit, trunk.at(at)) for at in (depth, depth // 2, 3 * depth // 4))
    rows = [last.cls, Selection.of(vit, None, "cosine")(last).patches.mean(1)]
    for tokens in (last, middle, late):
        mean = tokens.patches.mean(1)
        rows += [mean, (tokens.patches - mean[:, None]).square().mean(1).sqrt()]
    return torch.stack(rows, 1)
