"""Three trades of speed for accuracy."""

from typing import NamedTuple

from fewsight.encoder import DEFAULT_BACKBONE, Backbone
from fewsight.errors import check_name

LARGER_BACKBONE = "vit_base_patch14_reg4_dinov2.lvd142m"
DEFAULT_PRESET = "balanced"


class Preset(NamedTuple):
    backbone: str
    size: int  # in pixels, for the backbones named here
    other_sizes_divided_by: int = 1
    quantises: bool = False  # to int8, on a recent CPU, with the preset's own backbone
    turns_examples: bool = False

    def size_for(self, backbone: Backbone) -> int:
        if backbone.name in (DEFAULT_BACKBONE, LARGER_BACKBONE):
            return self.size
        return backbone.provenance.size // self.other_sizes_divided_by


PRESETS = {
    "fast": Preset(DEFAULT_BACKBONE, 154, other_sizes_divided_by=2, quantises=True),
    "balanced": Preset(DEFAULT_BACKBONE, 196),
    "best": Preset(LARGER_BACKBONE, 210, turns_examples=True),
}


def find_preset(name: str) -> Preset:
    check_name("preset", name, PRESETS)
    return PRESETS[name]
