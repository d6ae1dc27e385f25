"""The space in which images are compared with the examples. It serves novelty, neighbours and suggestions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsight.classifier.tuning import NoveltyTuning
from fewsight.features import stacked
from fewsight.methods.auto import Blend
from fewsight.methods.descriptors import Features, normalised
from fewsight.methods.linear import FeatureMap, LinearScorer
from fewsight.methods.ridge import Uncertainty


@dataclass(frozen=True)
class ExampleSpace:
    """The feature space in which novelty, neighbours and suggestions are measured.

    It is fitted to the examples alone, and is the same whichever method gives the labels.
    """

    feature_map: FeatureMap
    uncertainty: Uncertainty
    penalty: float
    scorer: LinearScorer  # how strongly each class claims an image
    distance_weight: float
    centre: float  # the outlier score at which novelty is 0
    width: float  # from there to where novelty is 1

    def points(self, images: Sequence[Mapping[str, np.ndarray]]) -> np.ndarray:
        """Place images in the space, as (images, F), given each one's features."""
        return self.feature_map(normalised(stacked(images, self.feature_map.scales)))

    def novelty(self, values: Features, xp: Any = np) -> Any:
        """Give (Q,): high where an image lies far from the examples' span, and no class claims it."""
        variance = self.uncertainty.variance(self.feature_map(values, xp))
        score = _outlier_score(variance, self.scorer(values), self.distance_weight, xp)
        return (score - self.centre) / self.width


def fit_example_space(
    blend: Blend, labels: np.ndarray, tuning: NoveltyTuning
) -> tuple[ExampleSpace, np.ndarray]:
    """Fit the space, and give each example's novelty if it were left out."""
    scorer, held_out_scores = blend.fit()
    is_lone = np.bincount(labels)[labels] == 1
    if len(labels) == 1:
        own = _outlier_score(np.array([tuning.single_variance]), np.ones((1, 1)), tuning.distance_weight)
    else:
        own = _outlier_score(blend.ridge.held_out_variance, held_out_scores, tuning.distance_weight)
        own -= tuning.lone_excess * is_lone
    usual = tuning.lone_deviation if is_lone.all() else tuning.usual_deviation
    capped = np.minimum(own, np.median(own) + 4 * usual)  # a stray example must not widen the edge much
    squares = np.square(capped - capped.mean()).sum() + tuning.prior_examples * usual**2
    variance = squares / (len(own) - 1 + tuning.prior_examples)
    centre, width = float(capped.mean()), tuning.edge * float(np.sqrt(variance * (1 + 1 / len(own))))
    space = ExampleSpace(
        blend.feature_map,
        blend.ridge.uncertainty,
        blend.penalty,
        scorer,
        tuning.distance_weight,
        centre,
        width,
    )
    return space, (own - centre) / width


def _outlier_score(variance: Any, scores: Any, distance_weight: float, xp: Any = np) -> Any:
    return distance_weight * xp.log(variance.clip(min=1e-6)) - xp.amax(scores, 1)
