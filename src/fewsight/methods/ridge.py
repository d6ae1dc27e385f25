"""Ridge regression, with its exact leave-one-out predictions and its uncertainty."""

from dataclasses import dataclass
from typing import Any

import numpy as np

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

    def __init__(self, design: np.ndarray, penalty: float) -> None:
        """Factorise a centred design (S, C, F): C copies of each example, the original first.

        The copies share their example's weight, and are left out together with it.
        """
        examples, self._copies, width = design.shape
        self._rows, self.strength = design.reshape(-1, width), penalty * self._copies
        if len(self._rows) <= LARGEST_IN_FLOAT64:
            self._rows = self._rows.astype(np.float64)
        # Factorising the smaller of the two Gram matrices keeps the time linear in the number of examples.
        is_dual = len(self._rows) <= width
        gram = self._rows @ self._rows.T if is_dual else self._rows.T @ self._rows
        self._root = _root_of_inverse(gram, self.strength)
        projected = self._rows.T @ self._root if is_dual else self._rows @ self._root

        identity = np.eye(self._copies)
        blocks = (self._root if is_dual else projected).reshape(examples, self._copies, -1)
        products = blocks @ blocks.transpose(0, 2, 1)  # (S, C, C)
        unexplained = self.strength * products if is_dual else identity - products
        self._gain = np.linalg.pinv(unexplained - 1 / len(self._rows), hermitian=True)[:, 0]  # (S, C)
        self.held_out_variance = self.strength * (self._gain[:, 0] - 1)  # (S,)
        factor = projected if is_dual else self.strength**0.5 * self._root
        self.uncertainty = Uncertainty(factor.astype(design.dtype, copy=False), is_dual, penalty / examples)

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
            return (self.strength * self._solved(centred)).reshape(targets.shape)
        return (centred - self._rows @ self.fit(targets)[0]).reshape(targets.shape)

    def held_out(self, targets: np.ndarray) -> np.ndarray:
        """Predict each example's targets from all the other examples, as (S, N)."""
        return targets[:, 0] - np.einsum("sc,scn->sn", self._gain, self.residuals(targets))

    def _centred(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = targets.reshape(len(self._rows), -1).astype(self._root.dtype)
        return rows - rows.mean(0), rows.mean(0)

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
