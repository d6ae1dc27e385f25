"""How unlike the examples an image is: about 0 for one like them, and 1 at the edge of what they allow."""

from numbers import Real

import numpy as np

from fewsight.errors import FewsightError
from fewsight.methods.auto import Blend

UNKNOWN_ABOVE = 1.0
DISTANCE_WEIGHT = 1.2
EDGE = 1.63  # deviations above the held-out examples' mean
USUAL_DEVIATION, PRIOR_EXAMPLES = 0.37, 6
# A class's only example, when held out, is of an unknown class. A picture of a known one is this much
# less odd, and varies less, as one example claims little.
LONE_EXCESS, LONE_DEVIATION = 0.12, 0.29
SINGLE_VARIANCE = 2.0  # to expect of a second picture of the thing, when there is one example in all


class Novelty:
    """An image is new if it lies far from the flat that the examples span, and no class claims it."""

    def __init__(self, blend: Blend, labels: np.ndarray) -> None:
        self.blend, is_lone = blend, np.bincount(labels)[labels] == 1
        if len(labels) == 1:
            self._own = _oddness(np.array([SINGLE_VARIANCE]), np.ones((1, 1)))
        else:
            self._own = _oddness(blend.ridge.held_out_variance, blend.held_out_scores) - LONE_EXCESS * is_lone
        usual = LONE_DEVIATION if is_lone.all() else USUAL_DEVIATION
        own = np.minimum(self._own, np.median(self._own) + 4 * usual)  # a stray must not widen the edge much
        squares = np.square(own - own.mean()).sum() + PRIOR_EXAMPLES * usual**2
        variance = squares / (len(own) - 1 + PRIOR_EXAMPLES)
        self.centre, self.width = float(own.mean()), EDGE * float(np.sqrt(variance * (1 + 1 / len(own))))

    @property
    def held_out(self) -> np.ndarray:
        """(S,): each example's novelty if it were not an example."""
        return (self._own - self.centre) / self.width

    def __call__(self, embedded: np.ndarray) -> np.ndarray:
        """(Q, F), from `Blend.embed`, to (Q,)."""
        oddness = _oddness(self.blend.ridge.variance(embedded), self.blend.scores(embedded))
        return (oddness - self.centre) / self.width


def checked_threshold(value: object) -> float:
    if not isinstance(value, Real) or not float(value) > -np.inf:
        raise FewsightError(f"unknown_above must be a number, or inf for never, not {value!r}.")
    return float(value)


def _oddness(variance: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return DISTANCE_WEIGHT * np.log(np.maximum(variance, 1e-6)) - scores.max(1)
