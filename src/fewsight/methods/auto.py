"""The default method: ridge regression on a blend of three views of an image.

No one view suits every task (texture helps on scenes and hurts on birds), so leave-one-out error on the
examples sets the blend. Fitting and scoring need NumPy only.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fewsight.encoder import Readout
from fewsight.methods.ridge import Ridge

if TYPE_CHECKING:
    from torch import Tensor

    from fewsight.encoder.tokens import Trunk

# "middle" and "late" are after 1/2 and 3/4 of the blocks. A deviation is per channel, over the patches:
# "attended" weights them by the CLS token's attention, and "peaked" by its square.
DESCRIPTORS = (
    "cls",
    "mean",
    "late mean",
    "middle mean",
    "middle deviation",
    "middle attended deviation",
    "attended deviation",
    "peaked deviation",
)
DIRECTIONS = 4  # the first descriptors, which are not deviations
SMALLEST = 1e-4  # of lengths and deviations
MOST_EXAMPLES_TO_CHOOSE = 600  # more say no more about which view suits the task
# Ridge gives a class with more examples higher scores on any image. This power of its size evens them.
SIZE_CORRECTION = -0.6
# Each descriptor's variance between the default backbone's pictures of different things, roughly.
USUAL_SPREADS = (0.6, 0.5, 0.2, 0.15, 0.01, 0.015, 0.05, 0.075)


def _pool(trunk: "Trunk") -> "Tensor":
    from fewsight.methods.auto_pooling import pool

    return pool(trunk)


def _attention(trunk: "Trunk") -> "Tensor":
    from fewsight.methods.auto_pooling import cls_attention

    return cls_attention(trunk).unflatten(1, trunk.vit.patch_embed.grid_size)


ATTENTION = Readout("cls-attention", _attention)  # (B, rows, columns)


class Tuning(NamedTuple):
    penalty: float = 0.1  # as a share of the examples' variance
    sharpness: float = 30  # how strongly the blend favours the view with the least error
    # The weight of each descriptor in each view.
    views: tuple[tuple[float, ...], ...] = (
        (1, 0, 0, 0, 0, 0, 0.3, 0),  # the object
        (1, 1, 1, 1, 1, 0, 0, 0),  # the scene
        (0, 0, 0, 0, 0, 0.5, 1, 1),  # the detail that draws attention
    )
    one_shot_blend: tuple[float, ...] = (0.7, 0.15, 0.15)  # with one example a class, none can be left out
    one_shot_penalty: float = 1.0


class Auto:
    most_examples = np.inf

    def __init__(self) -> None:
        self.readout = Readout("descriptors", _pool)
        self.options: dict[str, object] = {}

    def fit(self, features: np.ndarray, labels: np.ndarray) -> "Blend":
        return Blend(features[:, None], labels)

    def maps(self, members: np.ndarray, query: np.ndarray) -> dict[str, np.ndarray]:
        return {}


class Blend:
    """A space in which the examples have unit variance, and the regression in it."""

    def __init__(self, features: np.ndarray, labels: np.ndarray, tuning: Tuning = Tuning()) -> None:  # noqa: B008
        """features: (S, C, descriptors, D). Any copies after the first are turned, the second only mirrored.

        They are kept as far as they lower the leave-one-out error: a cell has no upside, but a bird has.
        """
        counts = np.bincount(labels)
        values = comparable(features)
        lone = len(labels) == 1
        self.spreads = np.array(USUAL_SPREADS) if lone else values[:, 0].var(0, ddof=1).sum(1) + 1e-9
        views = np.array(tuning.views)
        views = views / views.sum(1, keepdims=True) / self.spreads * len(labels) / max(len(labels) - 1, 1)

        if counts.max() == 1:
            copies, blend, penalty = min(2, values.shape[1]), tuning.one_shot_blend, tuning.one_shot_penalty
        else:
            copies, errors = _least_errors(values, labels, views, tuning.penalty)
            blend, penalty = np.exp(-tuning.sharpness * (errors / errors.min() - 1)), tuning.penalty
        self.centre = values[:, :copies].mean((0, 1))  # (descriptors, D)
        self.scales = np.sqrt(np.average(views, 0, blend)).astype(np.float32)  # (descriptors,)
        self.ridge = Ridge(_design(values[:, :copies], self.centre, self.scales), labels, penalty)
        self.evening = (counts / counts.mean()) ** SIZE_CORRECTION  # (N,)
        # (S, N): each example's scores if it were not an example, when its class would be one smaller.
        sizes = np.maximum(counts - (labels[:, None] == np.arange(len(counts))), 1)
        self.held_out_scores = (
            self.ridge.held_out_scores * (sizes / sizes.mean(1)[:, None]) ** SIZE_CORRECTION
        )

    def embed(self, features: np.ndarray) -> np.ndarray:
        """(Q, descriptors, D) to (Q, F)."""
        return _design(comparable(features), self.centre, self.scales)

    def scores(self, embedded: np.ndarray) -> np.ndarray:
        return self.ridge.scores(embedded) * self.evening

    def __call__(self, queries: np.ndarray) -> np.ndarray:
        return self.scores(self.embed(queries))


def _least_errors(
    values: np.ndarray, labels: np.ndarray, views: np.ndarray, penalty: float
) -> tuple[int, np.ndarray]:
    """The number of copies that does best, and each view's leave-one-out error with it."""
    if len(labels) * values.shape[1] > MOST_EXAMPLES_TO_CHOOSE:
        chosen = _sample(labels, MOST_EXAMPLES_TO_CHOOSE // values.shape[1])
        values, labels = values[chosen], np.unique(labels[chosen], return_inverse=True)[1]
    # Each class has an equal say, except that a lone example cannot be told from the others.
    counts = np.bincount(labels)
    say = np.where(counts > 1, 1 / counts, 0)[labels]

    def error(copies: int, view: np.ndarray) -> float:
        kept = values[:, :copies, view > 0]
        design = _design(kept, kept.mean((0, 1)), np.sqrt(view[view > 0]).astype(np.float32))
        return float(Ridge(design, labels, penalty).held_out_errors @ say) + 1e-9

    options = sorted({1, min(2, values.shape[1]), values.shape[1]})
    errors = {copies: np.array([error(copies, view) for view in views]) for copies in options}
    return min(errors.items(), key=lambda item: item[1].min())


def _sample(labels: np.ndarray, most: int) -> np.ndarray:
    """The same number of examples from each of the largest classes."""
    counts = np.bincount(labels)
    each = max(5, most // len(counts))
    largest = np.argsort(-counts, kind="stable")[: most // each]
    return np.concatenate([np.flatnonzero(labels == label)[:each] for label in largest])


def comparable(features: np.ndarray) -> np.ndarray:
    """Means by direction alone. Deviations by their logarithms, or a few loud channels would decide."""
    means, deviations = np.split(features.astype(np.float32), [DIRECTIONS], axis=-2)
    directions = means / np.maximum(np.linalg.norm(means, axis=-1, keepdims=True), SMALLEST)
    logs = np.log(np.maximum(deviations, SMALLEST))
    return np.concatenate([directions, (logs - logs.mean(-1, keepdims=True)) / logs.shape[-1] ** 0.5], -2)


def _design(values: np.ndarray, centre: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return ((values - centre) * scales[:, None]).reshape(*values.shape[:-2], -1)
