"""How unlike the examples an image is: about 0 for one like them, and 1 at the edge of what they allow."""

import numpy as np

from fewsight.methods.auto import Blend

UNKNOWN_ABOVE = 1.0
DISTANCE_WEIGHT = 0.7
EDGE = 1.6  # deviations above the held-out examples' mean
USUAL_DEVIATION, PRIOR_EXAMPLES = 0.27, 6
LONE_VARIANCE = 2.0  # what to expect of a second picture of the thing in a single example


class Novelty:
    """An image is new if it lies far from the flat that the examples span, and no class claims it."""

    def __init__(self, blend: Blend) -> None:
        self.blend, ridge = blend, blend.ridge
        if len(ridge.held_out_variance) == 1:
            own = _oddness(np.array([LONE_VARIANCE]), np.ones((1, 1)))
        else:
            own = _oddness(ridge.held_out_variance, blend.held_out_scores)
        self._own = own
        # Stray examples must not widen the edge without bound.
        own = np.minimum(own, np.median(own) + 4 * USUAL_DEVIATION)
        squares = np.square(own - own.mean()).sum() + PRIOR_EXAMPLES * USUAL_DEVIATION**2
        self.centre = float(own.mean())
        self.width = EDGE * float(np.sqrt(squares / (len(own) - 1 + PRIOR_EXAMPLES) * (1 + 1 / len(own))))

    @property
    def held_out(self) -> np.ndarray:
        """(S,): each example's novelty if it were not an example."""
        return (self._own - self.centre) / self.width

    def __call__(self, embedded: np.ndarray) -> np.ndarray:
        """(Q, F), from `Blend.embed`, to (Q,)."""
        ridge = self.blend.ridge
        oddness = _oddness(ridge.variance(embedded), ridge.scores(embedded) * self.blend.evening)
        return (oddness - self.centre) / self.width


def _oddness(variance: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return DISTANCE_WEIGHT * np.log(np.maximum(variance, 1e-6)) - scores.max(1)
