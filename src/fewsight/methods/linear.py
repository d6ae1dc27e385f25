"""The two linear maps that `auto` fits on normalised descriptors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsight.methods.descriptors import Features


@dataclass(frozen=True)
class LinearScorer:
    """Maps descriptors to class scores, in float64 so that an image's batch changes none of its digits."""

    weights: dict[str, np.ndarray]  # by descriptor: (D, N)
    intercept: np.ndarray  # (N,)

    def __call__(self, values: Features) -> Any:
        return sum(values[name] @ weights for name, weights in self.weights.items()) + self.intercept

    def __add__(self, other: "LinearScorer") -> "LinearScorer":
        weights = self.weights | {name: w + self.weights.get(name, 0) for name, w in other.weights.items()}
        return LinearScorer(weights, self.intercept + other.intercept)

    def __mul__(self, factors: np.ndarray | float) -> "LinearScorer":
        """Scale the scores, by one factor or by one for each class."""
        return LinearScorer({name: w * factors for name, w in self.weights.items()}, self.intercept * factors)


@dataclass(frozen=True)
class FeatureMap:
    """Maps descriptors to one point, in a space where the examples are centred and have unit variance."""

    centres: dict[str, np.ndarray]  # by descriptor: (D,)
    scales: dict[str, float]

    def __call__(self, values: Features, xp: Any = np) -> Any:
        parts = [(values[name] - self.centres[name]) * scale for name, scale in self.scales.items()]
        return xp.concatenate(parts, -1)

    def scorer(self, weights: np.ndarray, intercept: np.ndarray) -> LinearScorer:
        """Turn a regression on this map's points, (F, N) and (N,), into one on the descriptors."""
        ends = np.cumsum([len(self.centres[name]) for name in self.scales])
        parts = zip(self.scales.items(), np.split(weights.astype(np.float64), ends[:-1]), strict=True)
        scaled = {name: scale * part for (name, scale), part in parts}
        return LinearScorer(scaled, intercept - sum(self.centres[name] @ scaled[name] for name in scaled))
