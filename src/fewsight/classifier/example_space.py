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
    blend: Blend,
    labels: np.ndarray,
    by_ridge: tuple[LinearScorer, np.ndarray],
    claims: LinearScorer | None,
    tuning: NoveltyTuning,
) -> tuple[ExampleSpace, np.ndarray]:
    """Fit the space, and give each example's novelty if it were left out.

    by_ridge: what `blend.fit` gave. claims: what the class names add to its scores.
    """
    (scorer, held_out_scores), groups = by_ridge, blend.groups
    is_lone, variances = blend.counts[labels] == 1, blend.ridge.held_out_variance
    if len(groups) == 1:
        variances, held_out_scores = np.full(len(labels), tuning.single_variance), np.ones((len(labels), 1))
    if claims:
        scorer, held_out_scores = scorer + claims, held_out_scores + claims(blend.values)[:, 0]
    own = _outlier_score(variances, held_out_scores, tuning.distance_weight)
    own -= tuning.lone_excess * is_lone * (len(groups) > 1)

    usual = tuning.lone_deviation if is_lone.all() else tuning.usual_deviation
    capped = np.minimum(own, np.median(own) + 4 * usual)  # a stray example must not widen the edge much
    centre, count = float(groups.mean(capped)), len(groups)
    squares = count * groups.mean(np.square(capped - centre)) + tuning.prior_examples * usual**2
    variance = squares / (count - 1 + tuning.prior_examples)
    width = tuning.edge * float(np.sqrt(variance * (1 + 1 / count)))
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
