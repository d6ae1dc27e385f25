"""What every method does: take in the examples once, then score any queries."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from fewsight.errors import FewsightError

if TYPE_CHECKING:  # the command line lists the methods, and must start without NumPy
    import numpy as np

    from fewsight.encoder import Readout

# Queries' features (Q, rows, D) to scores (Q, N). A query's scores do not depend on the other queries,
# unless the method is `transductive`, which only benchmarks and training allow.
Scorer = Callable[["np.ndarray"], "np.ndarray"]


class Method(Protocol):
    @property
    def readout(self) -> Readout:
        """Give the features that the method needs of each image."""

    @property
    def options(self) -> dict[str, object]:
        """Give every option, with its default resolved, as JSON can hold it."""

    @property
    def most_examples(self) -> float:
        """Say how many examples it can take, so that a larger job is refused before any is encoded."""

    def fit(self, features: np.ndarray, labels: np.ndarray) -> Scorer:
        """Take in the examples. features: (S, rows, D); labels: (S,), covering 0..N-1."""


def check_example_count(name: str, method: Method, count: int) -> None:
    if count > method.most_examples:
        raise FewsightError(f"{name} takes at most {method.most_examples} examples, not {count}. Use auto.")
