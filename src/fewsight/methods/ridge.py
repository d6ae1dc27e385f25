"""Ridge regression, with its exact leave-one-out predictions and its uncertainty."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsight.methods.groups import Groups

LARGEST_IN_FLOAT64 = 1024  # rows, of the design or of its Gram matrix


@dataclass(frozen=True)
class Uncertainty:
    """What the examples leave open: the posterior of a Gaussian process with a linear kernel."""

    factor: np.ndarray  # (F, R)
    is_dual: bool  # the factor gives what the examples explain of a point; otherwise what they do not
    floor: float  # the intercept's variance

    def variance(self, points: Any) -> Any:
        """Give about the squared distance of (Q, F) points from the span of the examples, as (Q,)."""
        part = ((points @ self.factor) ** 2).sum(1)
        return (((points**2).sum(1) - part).clip(min=0) if self.is_dual else part) + self.floor

    def covariance(self, points: np.ndarray) -> np.ndarray:
        """Give the (Q, Q) covariance, which has `variance` on its diagonal."""
        projected = points @ self.factor
        part = projected @ projected.T
        return (points @ points.T - part if self.is_dual else part) + self.floor


class Ridge:
    """A design that is factorised once, and can then be fitted to any targets. The intercept is free."""

    def __init__(self, design: np.ndarray, penalty: float, groups: Groups | None = None) -> None:
        """Factorise a centred design (S, C, F): C copies of each example, the original first.

        A group's examples, with all their copies, share one example's weight and are left out together.
        """
        examples, self._copies, width = design.shape
        self._groups = groups or Groups.of_one_each(examples)
        self._rows, self.strength = design.reshape(-1, width), penalty * self._copies
        if len(self._rows) <= LARGEST_IN_FLOAT64:
            self._rows = self._rows.astype(np.float64)
        self._scales = np.sqrt(self._groups.weights.astype(self._rows.dtype)).repeat(self._copies)[:, None]
        if len(self._groups) < examples:
            self._rows = self._rows * self._scales
        # Factorising the smaller of the two Gram matrices keeps the time linear in the number of examples.
        is_dual = len(self._rows) <= width
        gram = self._rows @ self._rows.T if is_dual else self._rows.T @ self._rows
        self._root = _root_of_inverse(gram, self.strength)
        projected = self._rows.T @ self._root if is_dual else self._rows @ self._root
        factor = projected if is_dual else self.strength**0.5 * self._root
        floor = penalty / len(self._groups)
        self.uncertainty = Uncertainty(factor.astype(design.dtype, copy=False), is_dual, floor)

        # For the groups of each size: their members, and what turns residuals into held-out errors.
        self._gains: list[tuple[np.ndarray, np.ndarray]] = []
        self.held_out_variance = np.zeros(examples)
        by_example = (self._root if is_dual else projected).reshape(examples, self._copies, -1)
        for members in self._groups.by_size():
            count, size = members.shape
            rows = size * self._copies
            blocks = by_example[members].reshape(count, rows, -1)
            products = blocks @ blocks.transpose(0, 2, 1)
            unexplained = self.strength * products if is_dual else np.eye(rows) - products
            gain = np.linalg.pinv(unexplained - 1 / (rows * len(self._groups)), hermitian=True)
            self._gains.append((members, gain[:, :: self._copies]))  # (groups, size, rows)
            own = gain.diagonal(0, 1, 2)[:, :: self._copies]
            self.held_out_variance[members] = self.strength * size * (own - 1)

    def fit(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the weights (F, N) and the intercept (N,) for targets (S, C, N)."""
        centred, intercept = self._centred(targets)
        if self.uncertainty.is_dual:
            return self._rows.T @ self._solved(centred), intercept
        return self._solved(self._rows.T @ centred), intercept

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        """Give the targets (S, C, N) minus the fitted values."""
        centred, _ = self._centred(targets)
        if self.uncertainty.is_dual:
            return (self.strength * self._solved(centred) / self._scales).reshape(targets.shape)
        return ((centred - self._rows @ self.fit(targets)[0]) / self._scales).reshape(targets.shape)

    def held_out(self, targets: np.ndarray) -> np.ndarray:
        """Predict each example's targets from the examples of all the other groups, as (S, N)."""
        residuals, predicted = self.residuals(targets), targets[:, 0].astype(np.float64)
        for members, gain in self._gains:
            predicted[members] -= gain @ residuals[members].reshape(len(members), -1, targets.shape[2])
        return predicted

    def _centred(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the targets as centred and weighted rows, and their mean."""
        rows = targets.reshape(len(self._rows), -1).astype(self._root.dtype)
        mean = np.average(rows, 0, np.square(self._scales[:, 0]))
        return (rows - mean) * self._scales, mean

    def _solved(self, values: np.ndarray) -> np.ndarray:
        return self._root @ (self._root.T @ values)


def _root_of_inverse(gram: np.ndarray, strength: float) -> np.ndarray:
    """Give U, where U U' is the inverse of the Gram matrix plus `strength` on its diagonal."""
    if len(gram) <= LARGEST_IN_FLOAT64:
        return np.linalg.inv(np.linalg.cholesky(gram + strength * np.eye(len(gram)), upper=True))
    # In place, as NumPy would take ten times the matrix's memory. Importing SciPy would delay a small job.
    from scipy.linalg import cholesky, get_lapack_funcs

    gram.flat[:: len(gram) + 1] += strength
    upper = cholesky(gram.T, overwrite_a=True, check_finite=False)
    return get_lapack_funcs("trtri", [upper])(upper, overwrite_c=True)[0]
