"""The patch features in which defects are looked for."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fewsight.encoder import Readout
from fewsight.features.extractor import Extractor
from fewsight.images import Preprocessing

if TYPE_CHECKING:
    from torch import Tensor

    from fewsight.encoder.tokens import Trunk

PATCHES = "patches"  # the feature's name. Saved classifiers hold it, so never change what it computes.
# Shares of the blocks. Earlier tokens show specks, and later ones faults of shape and of large areas.
DEPTHS = (7 / 12, 10 / 12)


@dataclass(frozen=True)
class PatchExtractor(Extractor):
    def cache_key(self, preprocessing: Preprocessing) -> None:
        """Keep none: a few thousand images' patches would push everything else out of the cache."""


def patch_extractor(beside: Extractor, size: int) -> PatchExtractor:
    """Make the extractor that gives this backbone's patches as unit vectors, (depths, M, D)."""
    hardware = beside.hardware
    if hardware.precision == "int8":  # its noise would pass for small defects
        hardware = replace(hardware, precision="float32")
    return PatchExtractor(beside.backbone, size, (Readout(PATCHES, _read),), hardware, has_attention=False)


def _read(trunk: "Trunk") -> "Tensor":
    import torch

    from fewsight.encoder.tokens import final_norm

    tokens = [final_norm(trunk.vit, trunk.at(round(depth * trunk.depth))) for depth in DEPTHS]
    patches = torch.stack([each.patches for each in tokens], 1)
    return patches / patches.square().sum(-1, keepdim=True).sqrt()
