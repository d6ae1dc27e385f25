"""The default method: ridge regression on a blend of several views of an image.

No one view suits every task (texture helps on scenes and hurts on birds), so leave-one-out error on the
examples sets the blend. Fitting and scoring need NumPy only.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fewsight.methods.contract import Scorer
from fewsight.methods.descriptors import Features, descriptor_readout, normalised
from fewsight.methods.groups import Groups
from fewsight.methods.linear import FeatureMap, LinearScorer
from fewsight.methods.ridge import Ridge

MOST_EXAMPLES_TO_CHOOSE = 600  # more say no more about which view suits the task

View = Mapping[str, float]  # a weight for each descriptor


@dataclass(frozen=True)
class BlendTuning:
    views: Mapping[str, View]
    one_shot_blend: Mapping[str, float]  # by view. With one example a class, none can be left out.
    selectivity: float  # how strongly the blend favours the view with the least error
    penalty: float  # as a share of the examples' variance
    one_shot_penalty: float
    size_power: float  # ridge favours large classes, so scores are scaled by this power of a class's size
    usual_spreads: Mapping[str, float]  # each descriptor's variance between unrelated pictures, roughly

    @property
    def descriptors(self) -> list[str]:
        return list(dict.fromkeys(name for view in self.views.values() for name in view))


ONE_BACKBONE = BlendTuning(
    views={
        "object": {"pooled": 1, "attended deviation": 0.3},
        "scene": {"pooled": 1, "mean": 1, "late mean": 1, "middle mean": 1, "middle deviation": 1},
        "detail": {"middle attended deviation": 0.5, "attended deviation": 1, "peaked deviation": 1},
    },
    one_shot_blend={"object": 0.7, "scene": 0.15, "detail": 0.15},
    selectivity=30,
    penalty=0.1,
    one_shot_penalty=1.0,
    size_power=-0.6,
    usual_spreads={
        "pooled": 0.6,
        "mean": 0.5,
        "late mean": 0.2,
        "middle mean": 0.15,
        "middle deviation": 0.01,
        "middle attended deviation": 0.015,
        "attended deviation": 0.05,
        "peaked deviation": 0.075,
    },
)
UNLISTED_SPREAD = 0.2  # for a descriptor that `usual_spreads` lacks


class Auto:
    """`auto` on one backbone, as a benchmark runs it."""

    most_examples = np.inf
    exportable = True

    def __init__(self) -> None:
        self.readout = descriptor_readout(ONE_BACKBONE.descriptors)
        self.options: dict[str, object] = {}

    def fit(self, features: np.ndarray, labels: np.ndarray) -> Scorer:
        blend = Blend(normalised(self.readout.named(features[:, None])), labels, ONE_BACKBONE)
        scorer, _ = blend.fit()
        return lambda queries: scorer(normalised(self.readout.named(queries)))


class Blend:
    """The blend of views that suits some examples, and the ridge regression in it."""

    def __init__(
        self, values: Features, labels: np.ndarray, tuning: BlendTuning, groups: Groups | None = None
    ) -> None:
        """Choose the blend for normalised descriptors, each (S, C, D). Descriptors that are absent count 0.

        The second copy of an example is mirrored, and any further ones are turned. They are kept as far as
        they lower the leave-one-out error: turning helps with cells, and harms with birds.
        """
        self.groups = groups = groups or Groups.of_one_each(len(labels))
        self._tuning, self.counts = tuning, groups.count_by(labels)
        values = {name: values[name] for name in tuning.descriptors if name in values}
        self.spreads = {name: _spread(value[:, 0], groups, name, tuning) for name, value in values.items()}
        views = {title: self._unit_variance(view, len(groups)) for title, view in tuning.views.items()}
        views = {title: view for title, view in views.items() if view}

        if self.counts.max() == 1:
            copies, self.penalty = min(2, _copies(values)), tuning.one_shot_penalty
            shares = np.array([tuning.one_shot_blend.get(title, 0) for title in views])
        else:
            copies, errors = _least_errors(values, labels, groups, list(views.values()), tuning.penalty)
            shares, self.penalty = np.exp(-tuning.selectivity * (errors / errors.min() - 1)), tuning.penalty
        self.values = {name: value[:, :copies] for name, value in values.items()}
        blended = mixture(list(zip(views.values(), shares / shares.sum(), strict=True)))
        self.feature_map = _feature_map(self.values, blended, groups)
        self.ridge = Ridge(self.feature_map(self.values), self.penalty, groups)
        self.targets = _one_hot(labels, copies)

    def fit(self, prior: LinearScorer | None = None) -> tuple[LinearScorer, np.ndarray]:
        """Fit the scorer, and give each example's scores if it were left out, as (S, N).

        prior: scores to start from, so that the regression learns only what they get wrong.
        """
        expected = prior(self.values) if prior else np.zeros_like(self.targets)
        scorer = self.feature_map.scorer(*self.ridge.fit(self.targets - expected))
        held_out = self.ridge.held_out(self.targets - expected) + expected[:, 0]
        sizes_without = np.maximum(self.counts - self.targets[:, 0], 1)  # (S, N)
        scorer = scorer + prior if prior else scorer
        return scorer * self._size_correction(self.counts), held_out * self._size_correction(sizes_without)

    def _size_correction(self, sizes: np.ndarray) -> np.ndarray:
        return (sizes / sizes.mean(-1, keepdims=True)) ** self._tuning.size_power

    def _unit_variance(self, view: View, examples: int) -> View:
        present = {name: weight for name, weight in view.items() if name in self.spreads}
        total = sum(present.values()) * max(examples - 1, 1) / examples
        return {name: weight / total / self.spreads[name] for name, weight in present.items()}


def mixture(parts: Sequence[tuple[View, float]]) -> dict[str, float]:
    """Add up views, each times its share."""
    names = dict.fromkeys(name for view, _ in parts for name in view)
    return {name: float(sum(share * view.get(name, 0) for view, share in parts)) for name in names}


def _spread(originals: np.ndarray, groups: Groups, name: str, tuning: BlendTuning) -> float:
    if len(groups) == 1:
        return tuning.usual_spreads.get(name, UNLISTED_SPREAD)
    variance = groups.mean(np.square(originals - groups.mean(originals)).sum(1))
    return float(variance) * len(groups) / (len(groups) - 1) + 1e-9


def _least_errors(
    values: Features, labels: np.ndarray, groups: Groups, views: list[View], penalty: float
) -> tuple[int, np.ndarray]:
    """Give the number of copies that does best, and each view's leave-one-out error with it."""
    available = _copies(values)
    if len(labels) * available > MOST_EXAMPLES_TO_CHOOSE:
        chosen = _sample(labels, MOST_EXAMPLES_TO_CHOOSE // available)
        values = {name: value[chosen] for name, value in values.items()}
        labels, groups = np.unique(labels[chosen], return_inverse=True)[1], Groups(groups.numbers[chosen])
    # Each class weighs the same, except that a class's only example cannot be told from the others.
    counts = groups.count_by(labels)
    sample_weight = np.where(counts > 1, 1 / counts, 0)[labels] * groups.weights

    def error(copies: int, view: View) -> float:
        kept, targets = {name: values[name][:, :copies] for name in view}, _one_hot(labels, copies)
        held_out = Ridge(_feature_map(kept, view, groups)(kept), penalty, groups).held_out(targets)
        return float(np.square(targets[:, 0] - held_out).sum(1) @ sample_weight) + 1e-9

    options = sorted({1, min(2, available), available})
    errors = {copies: np.array([error(copies, view) for view in views]) for copies in options}
    return min(errors.items(), key=lambda item: item[1].min())


def _sample(labels: np.ndarray, most: int) -> np.ndarray:
    """Take the same number of examples from each of the largest classes."""
    counts = np.bincount(labels)
    each = max(5, most // len(counts))
    largest = np.argsort(-counts, kind="stable")[: most // each]
    return np.concatenate([np.flatnonzero(labels == label)[:each] for label in largest])


def _feature_map(values: Features, view: View, groups: Groups) -> FeatureMap:
    centres = {name: groups.mean(values[name]).mean(0) for name in view}
    return FeatureMap(centres, {name: weight**0.5 for name, weight in view.items()})


def _one_hot(labels: np.ndarray, copies: int) -> np.ndarray:
    one_hot = (labels[:, None, None] == np.arange(labels.max() + 1)).astype(np.float32)
    return one_hot.repeat(copies, axis=1)  # (S, C, N)


def _copies(values: Features) -> int:
    return min(value.shape[1] for value in values.values())
