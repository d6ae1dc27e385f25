"""The default method: ridge regression on several views of an image, blended by leave-one-out error.

No one view suits every task (texture statistics help on scenes and surfaces, and hurt on birds), so
the examples choose. Fitting and scoring need NumPy only.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fewsight.encoder import Readout
from fewsight.methods.contract import Scorer

if TYPE_CHECKING:
    from torch import Tensor

    from fewsight.encoder.tokens import Trunk

# "selected" is the mean of the patches that CPES keeps. "middle" and "late" are after 1/2 and 3/4 of
# the blocks. "deviation" is per channel, over all patches.
DESCRIPTORS = (
    "cls",
    "selected",
    "mean",
    "deviation",
    "middle mean",
    "middle deviation",
    "late mean",
    "late deviation",
)
# A view is a weighted sum of the descriptors' cosine kernels.
VIEWS = np.array(
    [
        [1, 0, 0, 0, 0, 0, 0, 0],
        [1, 0.5, 0, 2.7, 0, 0, 0, 0],
        [1, 0, 1, 9, 0, 0, 0, 0],
        [0.5, 0, 1, 9, 1, 9, 1, 9],
    ]
)
PENALTY = 0.1  # as a share of the centred kernel's mean diagonal
ONE_SHOT_VIEW, ONE_SHOT_PENALTY = 1, 1.0  # with one example a class, none can be left out to choose
BLEND_SHARPNESS = 30
# Ridge gives a class with more examples higher scores on any image. This power of its size evens them.
SIZE_CORRECTION = -0.6


class Ridge(NamedTuple):
    weights: np.ndarray  # (descriptors, D, N)
    errors: np.ndarray  # (S,) squared leave-one-out errors


class Auto:
    most_examples = np.inf

    def __init__(self) -> None:
        self.readout = Readout("pooled", _pool)
        self.options: dict[str, object] = {}

    def fit(self, features: np.ndarray, labels: np.ndarray) -> Scorer:
        counts = np.bincount(labels)
        centred = _unit(features)  # (S, descriptors, D)
        centre = centred.mean(0)
        centred -= centre

        if counts.max() == 1:
            weights = ridge(centred, labels, VIEWS[ONE_SHOT_VIEW], ONE_SHOT_PENALTY).weights
        else:
            fits = [ridge(centred, labels, view, PENALTY) for view in VIEWS]
            # Each class has an equal say, except that a lone example cannot be told from the others.
            say = np.where(counts > 1, 1 / counts, 0)[labels]
            errors = np.array([fit.errors @ say for fit in fits]) + 1e-12
            blend = np.exp(-BLEND_SHARPNESS * (errors / errors.min() - 1))
            weights = np.tensordot(blend / blend.sum(), [fit.weights for fit in fits], 1)

        evening = (counts / counts.mean()) ** SIZE_CORRECTION
        weights = weights.reshape(-1, len(counts)) * evening
        intercept = counts / len(labels) * evening
        return lambda queries: (_unit(queries) - centre).reshape(len(queries), -1) @ weights + intercept


def ridge(centred: np.ndarray, labels: np.ndarray, view: np.ndarray, penalty: float) -> Ridge:
    """Regress one-hot labels on one view, with an intercept that is not penalised."""
    examples, descriptors, width = centred.shape
    used = np.flatnonzero(view)
    scales = np.sqrt(view[used])[:, None]
    design = (centred[:, used] * scales).reshape(examples, -1)  # (S, F)
    targets = (labels[:, None] == np.arange(labels.max() + 1)) - np.bincount(labels) / examples  # (S, N)
    strength = penalty * np.vdot(design, design) / examples + 1e-12

    # Inverting the smaller of the two Gram matrices keeps the time linear in the number of examples.
    if examples <= design.shape[1]:
        projection = design.T @ np.linalg.inv(design @ design.T + strength * np.eye(examples))
    else:
        projection = np.linalg.inv(design.T @ design + strength * np.eye(design.shape[1])) @ design.T
    coefficients = projection @ targets  # (F, N)
    leverage = np.einsum("sf,fs->s", design, projection) + 1 / examples
    errors = np.square(targets - design @ coefficients).sum(1) / np.maximum(1 - leverage, 1e-12) ** 2

    weights = np.zeros((descriptors, width, targets.shape[1]))
    weights[used] = coefficients.reshape(len(used), width, -1) * scales[:, :, None]
    return Ridge(weights, errors)


def _unit(features: np.ndarray) -> np.ndarray:
    values = features.astype(np.float64)
    return values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-12)


def _pool(trunk: "Trunk") -> "Tensor":
    from fewsight.methods.auto_pooling import pool

    return pool(trunk)
