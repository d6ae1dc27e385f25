"""Scores to probabilities that mean what they say."""

import numpy as np

# The prior on the softmax's sharpness, for scores in units of the examples' own lead. It grows with the
# number of classes, and falls where the examples are so few and so alike that chance decides between them.
USUAL_SHARPNESS, CLASSES_POWER, ALIKE_POWER, ALIKE_SPREAD = 4.2, 0.48, 1.43, 0.3
PRIOR_WIDTH = 0.6  # the deviation of its logarithm
_CANDIDATES = np.linspace(-4, 4, 65)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return weights / weights.sum(-1, keepdims=True)


def lead(own_scores: np.ndarray) -> float:
    """By how much the examples' best class beats the average other: the scale of a method's scores."""
    classes = own_scores.shape[1]
    return max(float(np.mean(own_scores.max(1) - own_scores.mean(1))) * classes / max(classes - 1, 1), 1e-6)


def prior_sharpness(classes: int, shots: float, cls_spread: float) -> float:
    """For scores in units of their lead."""
    distinctness = np.tanh(cls_spread / ALIKE_SPREAD) ** (ALIKE_POWER / shots)
    return float(USUAL_SHARPNESS * classes**CLASSES_POWER * max(distinctness, 0.1))


def fitted_sharpness(prior: float, held_out_scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor from scores to logits: its posterior mean, in logarithms, given the held-out examples."""
    evidence = -4.5 * np.log1p((_CANDIDATES / PRIOR_WIDTH) ** 2 / 8)  # Student's t: it may be far off
    for index, sharpness in enumerate(prior * np.exp(_CANDIDATES)):
        right = softmax(sharpness * held_out_scores)[np.arange(len(labels)), labels]
        evidence[index] += np.log(right + 0.01 / held_out_scores.shape[1]).sum()  # one may be mislabelled
    return prior * float(np.exp(softmax(evidence) @ _CANDIDATES))
