"""Ridge regression of one-hot labels, with its exact leave-one-out scores and its uncertainty."""

import numpy as np


class Ridge:
    """Also a Gaussian process with a linear kernel, whose variance says what the examples leave open."""

    def __init__(self, design: np.ndarray, labels: np.ndarray, penalty: float) -> None:
        """design: (S, C, F), centred: C copies of each example, the original first. They share its weight.

        The intercept is not penalised.
        """
        examples, copies, width = design.shape
        rows = design.reshape(-1, width)
        one_hot = labels[:, None] == np.arange(labels.max() + 1)
        self.intercept = one_hot.mean(0, dtype=rows.dtype)  # (N,)
        targets = np.repeat(one_hot - self.intercept, copies, axis=0)  # (S * C, N)
        strength = penalty * copies

        # Inverting the smaller of the two Gram matrices keeps the time linear in the number of examples.
        if len(rows) <= width:
            self.projection = rows.T @ _regularised_inverse(rows @ rows.T, strength)  # (F, S * C)
        else:
            self.projection = _regularised_inverse(rows.T @ rows, strength) @ rows.T
        self.rows, self.penalty = rows, penalty
        self.floor = penalty / examples  # the intercept's variance
        self.weights = self.projection @ targets  # (F, N)

        # An example is left out together with its copies.
        leverage = design @ self.projection.T.reshape(design.shape).transpose(0, 2, 1) + 1 / len(rows)
        gain = np.linalg.pinv(np.eye(copies) - leverage, hermitian=True)[:, 0]  # (S, C)
        residuals = (targets - rows @ self.weights).reshape(examples, copies, -1)
        self.held_out_scores = one_hot - np.einsum("sc,scn->sn", gain, residuals)  # (S, N)
        self.held_out_variance = strength * (gain[:, 0] - 1)  # (S,)
        self.held_out_errors = np.square(one_hot - self.held_out_scores).sum(1)

    def scores(self, queries: np.ndarray) -> np.ndarray:
        """(Q, F) to (Q, N)."""
        return queries @ self.weights + self.intercept

    def variance(self, queries: np.ndarray) -> np.ndarray:
        """(Q,): about the squared distance from the flat that the examples span."""
        explained = ((queries @ self.rows.T) * (queries @ self.projection)).sum(1)
        return np.maximum(np.square(queries).sum(1) - explained, 0) + self.floor

    def covariance(self, queries: np.ndarray) -> np.ndarray:
        """(Q, Q), with `variance` on its diagonal."""
        return queries @ queries.T - (queries @ self.projection) @ (self.rows @ queries.T) + self.floor


def _regularised_inverse(gram: np.ndarray, strength: float) -> np.ndarray:
    return np.linalg.inv(gram + strength * np.eye(len(gram))).astype(gram.dtype)
