"""Turn scores into probabilities that mean what they say."""

from typing import Any

import numpy as np

from fewsight.classifier.tuning import CalibrationTuning, SeparationTuning

_LOG_FACTORS = np.linspace(-4, 4, 65)  # of the prior, among which the inverse temperature is sought


def softmax(logits: Any, xp: Any = np) -> Any:
    weights = xp.exp(logits - xp.amax(logits, -1)[..., None])
    return weights / weights.sum(-1)[..., None]


def sigmoid(odds: Any, xp: Any = np) -> Any:
    return (1 + xp.tanh(odds / 2)) / 2


def mean_margin(scores: np.ndarray) -> float:
    """Measure by how much the best class beats the average other, which is the scale of a method's scores."""
    classes = scores.shape[1]
    return max(float(np.mean(scores.max(1) - scores.mean(1))) * classes / max(classes - 1, 1), 1e-6)


def prior_inverse_temperature(classes: int, shots: float, spread: float, tuning: CalibrationTuning) -> float:
    """Give the value to expect for scores in units of their margin. spread: of the pooled descriptor."""
    distinctness = np.tanh(spread / tuning.alike_spread) ** (tuning.alike_power / shots)
    return float(tuning.usual * classes**tuning.classes_power * max(distinctness, 0.1))


def fit_inverse_temperature(
    prior: float, held_out: np.ndarray, labels: np.ndarray, weights: np.ndarray, tuning: CalibrationTuning
) -> float:
    """Give the factor from scores to logits: its posterior mean, in logarithms, given held-out scores."""
    width, classes = tuning.width, held_out.shape[1]
    if (separation := tuning.separation) and len(labels) and classes > 1:
        trust = weights.sum() / (weights.sum() + separation.prior_examples)
        prior = prior ** (1 - trust) * _from_separation(held_out, labels, weights, separation) ** trust
        width = separation.width
    evidence = -4.5 * np.log1p((_LOG_FACTORS / width) ** 2 / 8)  # Student's t, as the prior may be far off
    for index, candidate in enumerate(prior * np.exp(_LOG_FACTORS)):
        right = softmax(candidate * held_out)[np.arange(len(labels)), labels]
        evidence[index] += np.log(right + 0.01 / classes) @ weights  # an example may be mislabelled
    return float(prior * np.exp(softmax(evidence) @ _LOG_FACTORS))


def _from_separation(
    held_out: np.ndarray, labels: np.ndarray, weights: np.ndarray, tuning: SeparationTuning
) -> float:
    classes = held_out.shape[1]
    scores = held_out - held_out.mean(1, keepdims=True)
    pattern = (labels[:, None] == np.arange(classes)) - 1 / classes  # (S, N): what a perfect head would give
    margin = np.average((scores * pattern).sum(1), weights=weights) * classes / (classes - 1)
    variance = np.average(np.square(scores - margin * pattern).sum(1), weights=weights) / (classes - 1)
    positive = np.logaddexp(0, 10 * margin) / 10 + 0.05
    deviation = np.sqrt(variance + 0.02**2)  # a few examples may fit the pattern by chance
    size = positive**tuning.margin_power * deviation**tuning.deviation_power
    return float(tuning.usual * np.exp(tuning.per_class / classes) * size)


def imitating_inverse_temperature(scores: np.ndarray, probabilities: np.ndarray) -> float:
    """Give the factor, from 1 to 8, with which a softmax of the scores comes nearest the probabilities."""
    return float(
        min(np.geomspace(1, 8, 43), key=lambda k: np.square(softmax(k * scores) - probabilities).sum())
    )
