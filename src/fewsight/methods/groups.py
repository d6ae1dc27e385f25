"""Examples that are near copies of one another, and so count as one picture."""

from collections.abc import Iterator
from typing import Self

import numpy as np


class Groups:
    """A grouping of examples. The members of a group share one example's weight."""

    def __init__(self, keys: np.ndarray) -> None:
        """Group the examples whose keys, (S,), are equal."""
        _, self.firsts, self.numbers, self.sizes = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        self.weights = (1 / self.sizes[self.numbers]).astype(np.float32)  # (S,)

    @classmethod
    def of_one_each(cls, examples: int) -> Self:
        return cls(np.arange(examples))

    def __len__(self) -> int:
        return len(self.sizes)

    def count_by(self, labels: np.ndarray) -> np.ndarray:
        """Count each class's groups."""
        return np.bincount(labels[self.firsts])

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average values (S, ...) over the examples, with every group counting the same."""
        return np.tensordot(self.weights, values, 1) / len(self)

    def members(self) -> list[np.ndarray]:
        """List each group's examples, in the order in which the groups first appear."""
        rows = np.split(np.argsort(self.numbers, kind="stable"), np.cumsum(self.sizes)[:-1])
        return [rows[number] for number in np.argsort(self.firsts)]

    def by_size(self) -> Iterator[np.ndarray]:
        """Yield the members of all the groups of each size, as (groups, size)."""
        members = np.argsort(self.numbers, kind="stable")
        sizes = self.sizes[self.numbers[members]]
        for size in np.unique(sizes):
            yield members[sizes == size].reshape(-1, size)
