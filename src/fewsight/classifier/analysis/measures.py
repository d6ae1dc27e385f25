"""How right, and how honest, a set of answers is."""

from typing import NamedTuple

import numpy as np

BINS = 5


class Share(NamedTuple):
    """A proportion with its 95% interval."""

    value: float
    low: float
    high: float


class Bin(NamedTuple):
    """The answers whose confidence lies in one fifth of the range."""

    low: float
    high: float
    size: int
    confidence: float
    accuracy: float


def wilson(share: float, count: float) -> Share:
    weight = 1.96**2 / count
    middle, half = share + weight / 2, np.sqrt(weight * (share * (1 - share) + weight / 4))
    return Share(
        float(share), *(abs(round(float((middle + side) / (1 + weight)), 12)) for side in (-half, half))
    )


def balanced_accuracy(right: np.ndarray, labels: np.ndarray, independence: float = 1) -> Share:
    """Average the accuracy over the classes.

    Small classes make it less certain than the number of images suggests. independence: the share of an
    independent test that each answer is worth.
    """
    _, members, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    weights = 1 / sizes[members] / len(sizes)
    return wilson(round(float(right @ weights), 12), independence / np.square(weights).sum())


def reliability(confidence: np.ndarray, right: np.ndarray) -> list[Bin]:
    places = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return [
        Bin(
            place / BINS,
            (place + 1) / BINS,
            int(inside.sum()),
            *(float(x[inside].mean()) for x in (confidence, right)),
        )
        for place in range(BINS)
        if (inside := places == place).any()
    ]


def calibration_error(bins: list[Bin]) -> float:
    """Measure the mean gap between confidence and accuracy."""
    return float(np.average([abs(b.confidence - b.accuracy) for b in bins], weights=[b.size for b in bins]))
