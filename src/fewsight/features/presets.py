"""Three trades of speed for accuracy, and the backbones that each of them runs."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from fewsight.encoder import DEFAULT_BACKBONE, Backbone, find_backbone
from fewsight.encoder.backbone import has_been_found
from fewsight.encoder.hub import PINS, BackboneUnavailable, download_size, repository_of
from fewsight.errors import check_name, warn
from fewsight.progress import say

DEFAULT_PRESET = "balanced"
LARGER_BACKBONE = "vit_base_patch14_reg4_dinov2.lvd142m"
SECOND_BACKBONE = "google/siglip2-base-patch16-224"
# The presets know their backbones by content, so that an offline copy gives the same results.
HASHES = {
    DEFAULT_BACKBONE: "dca70548ecd7b03ffba6172c4db403014511b5ee6073f9fca72ba9e6e602a25d",
    LARGER_BACKBONE: "c24ecfb4a1d8ca79193f6b9efcffc461872a09ddac43a0931357e4802931a006",
}


class Preset(NamedTuple):
    size: int  # in pixels, for a DINOv2 of `HASHES` that runs alone
    paired_size: int  # and for one that runs beside a second backbone
    defect_size: int  # and for one that looks for defects
    pair: tuple[str, ...] = (DEFAULT_BACKBONE, SECOND_BACKBONE)  # for `auto`
    alone: str = DEFAULT_BACKBONE  # for the papers' methods, which take one backbone
    other_sizes_divided_by: int = 1
    quantises: bool = False  # the default backbone, to int8, on a recent CPU
    copies: int = 1  # of each example, the original included
    has_quick_head: bool = True  # if there are two backbones

    def sizes(self, backbones: Sequence[Backbone]) -> list[int]:
        """Choose the image size for each backbone."""
        first, *others = backbones
        if first.sha256 in HASHES.values():
            size = self.paired_size if others else self.size
        elif first.provenance.method or first.files.head:  # a trained head fits one patch grid
            size = first.provenance.size
        else:
            size = first.provenance.size // self.other_sizes_divided_by
        return [size, *(other.provenance.size for other in others)]


PRESETS = {
    "fast": Preset(154, 140, 224, pair=(DEFAULT_BACKBONE,), other_sizes_divided_by=2, quantises=True),
    "balanced": Preset(196, 140, 252),
    "best": Preset(210, 196, 336, alone=LARGER_BACKBONE, copies=4, has_quick_head=False),
}


def find_preset(name: str) -> Preset:
    check_name("preset", name, PRESETS)
    return PRESETS[name]


def find_own_backbones(names: Sequence[str | os.PathLike[str]]) -> list[Backbone]:
    """Find a preset's backbones, and go on with the first if a further one cannot be had."""
    first, *others = names
    unseen = [str(name) for name in names if others and not has_been_found(name)]
    if sizes := {name: size for name in unseen if (size := download_size(name))}:
        parts = (f"{name} ({PINS[repository_of(name)].licence} licence)" for name in sizes)
        say(
            f"The first run downloads {sum(sizes.values()) / 1e6:,.0f} MB: {' and '.join(parts)}. "
            "`--preset fast` needs only 88 MB, and is less accurate."
        )
    found = [find_backbone(first)]
    try:
        return found + [find_backbone(name) for name in others]
    except BackboneUnavailable as error:
        warn(
            f"Going on with {found[0].name} alone, which is less accurate and does not read class names. "
            f"To choose that and skip this check, pass --backbone {found[0].name}. The cause: {error}"
        )
        return found
