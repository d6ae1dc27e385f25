"""Fitted heads: each turns normalised features into probabilities (Q, N) and novelty (Q,).

They are plain data, and their fields are the saved format. The ONNX export runs this same code in torch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsight.classifier.calibration import sigmoid, softmax
from fewsight.classifier.example_space import ExampleSpace
from fewsight.features import stacked
from fewsight.features.keypoints import KEYPOINTS
from fewsight.features.patches import PATCHES
from fewsight.methods.descriptors import Features, normalised
from fewsight.methods.linear import LinearScorer

ImageFeatures = Sequence[Mapping[str, np.ndarray]]  # one mapping for each image


@dataclass(frozen=True)
class ExampleHead:
    """The head that scores classes that have examples."""

    scorer: Callable[[Features], Any]
    inverse_temperature: float
    space: ExampleSpace

    def __call__(self, values: Features, xp: Any = np) -> tuple[Any, Any]:
        return self.probabilities(values, xp), self.space.novelty(values, xp)

    def probabilities(self, values: Features, xp: Any = np) -> Any:
        return softmax(self.inverse_temperature * self.scorer(values), xp)


@dataclass(frozen=True)
class NameHead:
    """The head that scores classes that have only names. Similar names get nearly even probabilities."""

    cosines: LinearScorer  # with each name, in hundredths
    inverse_temperature: float
    telling_bias: float
    telling_per_cosine: float
    telling_per_margin: float
    usual_cosine: float
    lowest_cosine: float

    def __call__(self, values: Features, xp: Any = np) -> tuple[Any, Any]:
        cosines = self.cosines(values)
        best = xp.amax(cosines, 1)
        odds = self.telling_per_cosine * best + self.telling_per_margin * (best - cosines.mean(1))
        telling = sigmoid(odds + self.telling_bias, xp)[:, None]
        shares = telling * softmax(self.inverse_temperature * cosines, xp) + (1 - telling) / cosines.shape[1]
        return shares, (self.usual_cosine - best) / (self.usual_cosine - self.lowest_cosine)


@dataclass(frozen=True)
class MixedHead:
    """The head that scores classes that have examples, followed by classes that have only names."""

    shown: ExampleHead
    unshown: NameHead
    shown_cosines: LinearScorer  # with the names of the classes that have examples
    examples_cosines: np.ndarray  # the examples' mean cosine with each of the other names
    # The log odds that an image is of a class without examples. `NameTuning` explains them.
    bias: float
    per_novelty: float
    per_excess: float
    per_margin: float

    def __call__(self, values: Features, xp: Any = np) -> tuple[Any, Any]:
        (shown, novelty), (unshown, name_novelty) = self.shown(values, xp), self.unshown(values, xp)
        cosines = self.unshown.cosines(values)
        excess = xp.amax(cosines - self.examples_cosines, 1)
        margin = xp.amax(cosines, 1) - xp.amax(self.shown_cosines(values), 1)
        odds = self.bias + self.per_novelty * novelty + self.per_excess * excess + self.per_margin * margin
        share = sigmoid(odds, xp)
        shares = xp.concatenate([(1 - share[:, None]) * shown, share[:, None] * unshown], 1)
        return shares, (1 - share) * novelty + share * name_novelty


@dataclass(frozen=True)
class Cascade:
    """A quick head that answers when it is sure, and a careful head for the images that it passes on."""

    careful: ExampleHead | NameHead | MixedHead
    quick: ExampleHead | None = None  # it reads only the first backbone's features
    pass_on_below: float = 0.0  # a margin between the quick head's two best probabilities
    handover: float = 0.25  # the share of that margin over which the answer fades from one head to the other

    def __call__(self, values: Features, xp: Any = np) -> tuple[Any, Any]:
        """Answer for images that have all their features."""
        careful = self.careful(values, xp)
        if self.quick is None:
            return careful
        quick = self.quick(values, xp)
        # It fades, so that a machine that rounds differently moves the answer less than a jump would.
        weight = ((1 - margin(quick[0], xp) / self.pass_on_below) / self.handover).clip(0, 1)
        return (
            weight[:, None] * careful[0] + (1 - weight[:, None]) * quick[0],
            weight * careful[1] + (1 - weight) * quick[1],
        )

    def passes_on(self, images: ImageFeatures) -> np.ndarray:
        """Tell which images need every backbone's features."""
        if self.quick is None:
            return np.ones(len(images), bool)
        return margin(self.quick.probabilities(_values(images, first_only=True))) < self.pass_on_below

    def answer(self, images: ImageFeatures) -> tuple[np.ndarray, np.ndarray]:
        """Answer for images that have all their features only if they are passed on."""
        if self.quick is None:
            return self.careful(_values(images))
        probabilities, novelty = self.quick(_values(images, first_only=True))
        if rows := np.flatnonzero(margin(probabilities) < self.pass_on_below).tolist():
            probabilities[rows], novelty[rows] = self(_values([images[row] for row in rows]))
        return probabilities, novelty

    @property
    def example_head(self) -> ExampleHead | None:
        """Give the careful head's part for the classes that have examples."""
        head = self.careful.shown if isinstance(self.careful, MixedHead) else self.careful
        return head if isinstance(head, ExampleHead) else None

    @property
    def space(self) -> ExampleSpace | None:
        """Give the space whose features every answered image has. Without examples there is none."""
        head = self.quick or self.example_head
        return head.space if head else None


def margin(probabilities: Any, xp: Any = np) -> Any:
    """Give the best probability minus the second best, as (Q,). It is 0 in a tie."""
    best = xp.amax(probabilities, 1)
    is_lower = probabilities < best[:, None]
    return (best - xp.amax(probabilities * is_lower, 1)) * (is_lower.sum(1) == probabilities.shape[1] - 1)


def _values(images: ImageFeatures, first_only: bool = False) -> Features:
    names = set(images[0]).intersection(*images) - {PATCHES, KEYPOINTS}
    return normalised(stacked(images, (name for name in names if not (first_only and "/" in name))))
