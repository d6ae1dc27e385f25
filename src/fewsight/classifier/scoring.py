"""The two ways in which a method learns class scores from the examples: by ridge, or from tokens."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from fewsight.classifier.calibration import mean_margin
from fewsight.classifier.examples import Example
from fewsight.features import stacked
from fewsight.features.embedder import COPIES, IMAGES_AT_ONCE
from fewsight.methods import Scorer
from fewsight.methods.descriptors import Features, normalised
from fewsight.methods.groups import Groups
from fewsight.methods.linear import LinearScorer
from fewsight.streams import batched

if TYPE_CHECKING:
    from fewsight.methods.token_method import TokenMethod

FOLDS = 5
EXAMPLES_FOR_MARGIN = 32

FittedScorer = Callable[[Features], Any]


class Scoring(Protocol):
    def copies_for(self, class_size: int) -> int:
        """Tell how many copies of each example to encode, the original included."""

    def fit(
        self,
        examples: Sequence[Example],
        labels: np.ndarray,
        groups: Groups,
        by_ridge: tuple[LinearScorer, np.ndarray],
    ) -> tuple[FittedScorer, np.ndarray]:
        """Fit the scorer, and give each example's scores from a fit that lacks its group, as (S, N).

        by_ridge: the same two things from ridge regression, which novelty needs in any case.
        """

    def maps(self, scorer: Any, members: Sequence[Example], image: Features) -> dict[str, np.ndarray]:
        """Give, by title, what the method looks at when it compares an image with one class's examples."""


@dataclass(frozen=True)
class RidgeScoring:
    copies: int

    def copies_for(self, class_size: int) -> int:
        return self.copies

    def fit(
        self,
        examples: Sequence[Example],
        labels: np.ndarray,
        groups: Groups,
        by_ridge: tuple[LinearScorer, np.ndarray],
    ) -> tuple[FittedScorer, np.ndarray]:
        return by_ridge

    def maps(self, scorer: Any, members: Sequence[Example], image: Features) -> dict[str, np.ndarray]:
        return {}


@dataclass(frozen=True)
class TokenScorer:
    """A papers' method that has taken in the examples. Only `head` is saved: the rest follows from it."""

    head: dict[str, np.ndarray]  # the weights that were adapted to the examples, if any
    method: "TokenMethod" = field(compare=False)
    score: Scorer = field(compare=False)

    def __call__(self, values: Features) -> np.ndarray:
        return self.score(values[self.method.readout.name]).astype(np.float64)


@dataclass(frozen=True)
class TokenScoring:
    name: str
    method: "TokenMethod"
    adapts: bool  # the method's head is trained on the examples
    adapted_power: float
    saved_head: Mapping[str, np.ndarray] = field(default_factory=dict)  # to use instead of adapting

    def copies_for(self, class_size: int) -> int:
        return len(COPIES) if self.adapts and class_size == 1 else 1

    def fit(
        self,
        examples: Sequence[Example],
        labels: np.ndarray,
        groups: Groups,
        by_ridge: tuple[LinearScorer, np.ndarray],
    ) -> tuple[FittedScorer, np.ndarray]:
        """Fit the scorer, and score a fifth of the examples at a time from the others.

        An adapted head has seen all the examples. So the held-out scores come from the head as it was
        before adapting, and are only brought to the adapted head's scale.
        """
        scorer, tokens = self.scorer(self.saved_head, examples, labels), self._tokens(examples)
        is_checkable, held_out = (
            groups.count_by(labels)[labels] > 1,
            np.zeros((len(labels), labels.max() + 1)),
        )
        folds = _place_in_class(labels[groups.firsts])[groups.numbers] % FOLDS
        for fold in np.unique(folds[is_checkable]):
            is_out = (folds == fold) & is_checkable
            score = self.method.fit(tokens[~is_out], labels[~is_out])
            for rows in batched(np.flatnonzero(is_out), IMAGES_AT_ONCE):
                held_out[rows] = score(tokens[rows])
        if self.adapts and is_checkable.any():
            neutral = TokenScorer({}, self.method, self.method.fit(tokens, labels))
            held_out *= (own_margin(scorer, examples) / own_margin(neutral, examples)) ** self.adapted_power
        return scorer, held_out

    def scorer(
        self, head: Mapping[str, np.ndarray], examples: Sequence[Example], labels: np.ndarray
    ) -> TokenScorer:
        """Let the method take in the examples, with these weights or, if none, with newly adapted ones."""
        method, weights = self.method, {}
        if self.adapts:
            from fewsight.training.adaptation import adapted

            method = adapted(self.name, method, self._tokens_by_class(examples, labels), head)
            weights = {name: value.numpy(force=True) for name, value in method.head_parameters().items()}
        return TokenScorer(weights, method, method.fit(self._tokens(examples), labels))

    def maps(self, scorer: Any, members: Sequence[Example], image: Features) -> dict[str, np.ndarray]:
        return scorer.method.maps(self._tokens(members), image[self.method.readout.name])

    def _tokens(self, examples: Sequence[Example]) -> np.ndarray:
        return np.stack([example.features[self.method.readout.name][0] for example in examples])

    def _tokens_by_class(self, examples: Sequence[Example], labels: np.ndarray) -> list[list[np.ndarray]]:
        """Group the tokens in an order that is fixed by content. A class's only example lends its copies."""
        members: list[list[np.ndarray]] = [[] for _ in range(labels.max() + 1)]
        for example, label in sorted(zip(examples, labels, strict=True), key=lambda pair: pair[0].digest):
            members[label].append(example.features[self.method.readout.name])
        return [[copies[0] for copies in each] if len(each) > 1 else list(each[0]) for each in members]


def own_margin(scorer: FittedScorer, examples: Sequence[Example]) -> float:
    """Measure the scale of a scorer on some of the examples that it was fitted to."""
    some = [examples[row].features for row in at_most(EXAMPLES_FOR_MARGIN, np.arange(len(examples)))]
    return mean_margin(scorer(normalised(stacked(some, some[0]))))


def at_most(count: int, rows: np.ndarray) -> np.ndarray:
    return rows if len(rows) <= count else np.random.RandomState(0).choice(rows, count, replace=False)


def _place_in_class(labels: np.ndarray) -> np.ndarray:
    order = np.argsort(labels, kind="stable")
    return (np.arange(len(labels)) - np.searchsorted(labels[order], labels[order]))[np.argsort(order)]
