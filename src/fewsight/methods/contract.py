"""What every method does: take in the examples once, then score any queries."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from fewsight.encoder import Readout
from fewsight.errors import FewsightError

# Queries' features (Q, rows, D) to scores (Q, N). A query's scores never depend on the other queries.
Scorer = Callable[[np.ndarray], np.ndarray]


class Method(Protocol):
    @property
    def readout(self) -> Readout:
        """The features that the method needs of each image."""

    @property
    def options(self) -> dict[str, object]:
        """Every option, with its default resolved, as JSON can hold it."""

    @property
    def most_examples(self) -> float:
        """How many examples it can take, so that a larger job is refused before any is encoded."""

    def fit(self, features: np.ndarray, labels: np.ndarray) -> Scorer:
        """features: (S, rows, D); labels: (S,), covering 0..N-1, with any number of each."""

    def maps(self, members: np.ndarray, query: np.ndarray) -> dict[str, np.ndarray]:
        """By title, what it looks at, patch by patch, when it compares a query with one class's examples."""


def check_example_count(name: str, method: Method, count: int) -> None:
    if count > method.most_examples:
        raise FewsightError(f"{name} takes at most {method.most_examples} examples, not {count}. Use auto.")
