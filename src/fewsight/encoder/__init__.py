"""Pixels to tokens. What is exported here imports no torch; `tokens` and `vit` do."""

from fewsight.encoder.backbone import DEFAULT_BACKBONE, Backbone, find_backbone
from fewsight.encoder.encoder import Encoder, to_half
from fewsight.encoder.hardware import Hardware, choose_hardware
from fewsight.encoder.readout import Readout, all_tokens

__all__ = [
    "DEFAULT_BACKBONE",
    "Backbone",
    "Encoder",
    "Hardware",
    "Readout",
    "all_tokens",
    "choose_hardware",
    "find_backbone",
    "to_half",
]
