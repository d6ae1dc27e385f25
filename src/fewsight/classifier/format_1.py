"""Convert a classifier in format 1 as it is read.

That format holds no fitted state, so the state is fitted here with the constants that format 1 stood for.
Never change them: its answers depend on them.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fewsight.classifier.examples import Evidence
from fewsight.classifier.fit import Fit
from fewsight.classifier.fitting import fit
from fewsight.classifier.scoring import Scoring, TokenScoring
from fewsight.classifier.tuning import CalibrationTuning, NoveltyTuning, Tuning
from fewsight.methods.auto import BlendTuning

SMALL, LARGE = "vit_small_patch14_reg4_dinov2.lvd142m", "vit_base_patch14_reg4_dinov2.lvd142m"
PRESETS_BACKBONES = {"fast": SMALL, "balanced": SMALL, "best": LARGE}
# The rows of the tensor "features.0", with their usual spreads.
DESCRIPTORS = {
    "pooled": 0.6,
    "mean": 0.5,
    "late mean": 0.2,
    "middle mean": 0.15,
    "middle deviation": 0.01,
    "middle attended deviation": 0.015,
    "attended deviation": 0.05,
    "peaked deviation": 0.075,
}
VIEWS: dict[str, dict[str, float]] = {
    "object": {"pooled": 1, "attended deviation": 0.3},
    "scene": {"pooled": 1, "mean": 1, "late mean": 1, "middle mean": 1, "middle deviation": 1},
    "detail": {"middle attended deviation": 0.5, "attended deviation": 1, "peaked deviation": 1},
}
TUNING = Tuning(
    BlendTuning(VIEWS, {"object": 0.7, "scene": 0.15, "detail": 0.15}, 30, 0.1, 1.0, -0.6, DESCRIPTORS),
    CalibrationTuning(4.2, 0.48, 1.43, 0.3, 0.6, 0.85),
    NoveltyTuning(1.2, 1.63, 0.37, 6, 0.12, 0.29, 2.0),
    copies=None,
)


def renamed(
    fields: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give the fields and arrays the names that they have in format 2."""
    old = fields["settings"]
    features = dict(zip(DESCRIPTORS, np.moveaxis(arrays["features.0"], 1, 0), strict=True))
    if "features.1" in arrays:  # the method's own tokens
        features[old["readouts"][1]] = arrays["features.1"]
    spec = {name: old[name] for name in ("backbone", "backbone_sha256", "preprocessing", "precision")}
    settings = {name: old[name] for name in ("method", "options", "preset")} | {
        "features": [spec | {"size": old["preprocessing"]["size"], "names": list(features)}],
        "preset_chose_backbones": old["backbone"] == PRESETS_BACKBONES[old["preset"]],
    }
    fields = fields | {"settings": settings, "named_classes": [], "named_feature": "", "unlabelled": []}
    return fields, {**arrays, **{f"examples.{name}": rows for name, rows in features.items()}}


def fitted_state(evidence: Evidence, scoring: Scoring, head: Mapping[str, np.ndarray]) -> Fit:
    """Fit as format 1 did on loading. head: the weights that were adapted to the examples, if any."""
    if isinstance(scoring, TokenScoring):
        scoring = replace(scoring, adapted_power=TUNING.calibration.adapted_power, saved_head=head)
    return fit(evidence, scoring, TUNING)
