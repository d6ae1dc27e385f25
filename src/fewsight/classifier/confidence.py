"""Scores to probabilities."""

from collections.abc import Callable

import numpy as np

from fewsight.methods import Method

EXAMPLES_CONSULTED = 32
# The logit by which an image as clear as the examples themselves leads the average other class.
CLEAR_LEAD = 7.0


def fit_probabilities(
    method: Method, features: np.ndarray, labels: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit the method, and give a function from features (Q, rows, D) to probabilities (Q, N).

    Methods score on very different scales, so the temperature comes from how the examples score.
    """
    scorer = method.fit(features, labels)
    own = scorer(features[:: -(-len(features) // EXAMPLES_CONSULTED)])
    classes = own.shape[1]
    lead = np.mean(own.max(1) - own.mean(1)) * classes / max(classes - 1, 1)
    temperature = max(float(lead), 1e-4) / CLEAR_LEAD

    def probabilities(queries: np.ndarray) -> np.ndarray:
        logits = scorer(queries).astype(np.float64) / temperature
        weights = np.exp(logits - logits.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    return probabilities
