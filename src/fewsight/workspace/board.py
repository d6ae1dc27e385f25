"""Each file with its present label: the user's answer if there is one, and otherwise the classifier's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

from fewsight.classifier import Prediction
from fewsight.images.class_names import NONE_OF_THESE
from fewsight.workspace.contents import Contents
from fewsight.workspace.folder import File
from fewsight.workspace.identity import ContentHashes, ExampleIndex
from fewsight.workspace.learner import Learnt
from fewsight.workspace.pool import Pool

DOUBTFUL_BELOW = 0.7

# "rejected": the user answered "none of these". "twice": an example that is in another class too.
Status = Literal[
    "waiting", "guessed", "doubtful", "unknown", "confirmed", "rejected", "unreadable", "example", "twice"
]
GUESSES, ANSWERED = {"guessed", "doubtful", "unknown"}, {"confirmed", "rejected"}
FILTERS: dict[str, set[str]] = {
    "all": {"waiting", "unreadable", *GUESSES, *ANSWERED},
    "doubtful": {"doubtful"},
    "unknown": {"unknown", "rejected"},
    "confirmed": {"confirmed"},
    "unreadable": {"unreadable"},
    "twice": {"twice"},
    "examples": {"example", "twice", "unreadable"},
}


class Row(NamedTuple):
    file: File
    status: Status
    label: str | None = None  # the class that it counts for, which an unknown image lacks
    prediction: Prediction | None = None  # the classifier's, whatever the user has said
    note: str | None = None
    is_provisional: bool = False

    def trust(self) -> float:
        """Give the guess's confidence, capped for an unknown image, as confidence assumes a known class."""
        confidence = self.prediction and self.prediction.confidence
        return min(confidence or 0, 0.5 if self.status == "unknown" else 1)

    def outcome(self) -> Prediction:
        """Give the prediction with the user's answer in place of the classifier's."""
        guess = self.prediction or Prediction(path=None)
        if self.status == "confirmed":
            return replace(guess, label=self.label, confidence=1.0, unknown=False, error=None, runners_up=())
        if self.status == "rejected":
            return Prediction(path=None, novelty=guess.novelty, unknown=True)
        return Prediction(path=None, error="not labelled yet") if self.status == "waiting" else guess


class Board:
    """The rows of one moment, by id."""

    def __init__(self, contents: Contents, learnt: Learnt, pool: Pool, hashes: ContentHashes) -> None:
        self.contents, self._hashes = contents, hashes
        index = ExampleIndex(contents.examples.values(), hashes, learnt.digests)
        self.images = {row.file.id: row for row in self._images(pool, index)}
        self.unread = len(contents.images.keys() - pool.images.keys()) + len(pool.outdated)
        self.examples = {row.file.id: row for row in self._examples(learnt, index)}

    def row(self, key: str | None) -> Row | None:
        return self.images.get(key or "") or self.examples.get(key or "")

    def select(self, name: str, label: str | None = None) -> list[Row]:
        """List the rows that pass one of `FILTERS` and, if it is given, count for this class."""
        images = () if name == "examples" else self.images.values()
        examples = () if name == "all" else self.examples.values()
        statuses = FILTERS[name]
        return [r for r in (*images, *examples) if r.status in statuses and label in (None, r.label)]

    def count(self, name: str, label: str | None = None) -> int:
        """Tell how many rows `select` would list."""
        left_out = {"all": True, "examples": False}.get(name)
        return sum(
            count
            for (is_example, status, own), count in self._tally.items()
            if is_example != left_out and status in FILTERS[name] and label in (None, own)
        )

    @cached_property
    def waiting(self) -> int:
        return sum(count for (_, status, _), count in self._tally.items() if status == "waiting")

    @cached_property
    def provisional(self) -> int:
        return sum(row.is_provisional for row in self.images.values())

    @cached_property
    def _tally(self) -> Counter[tuple[bool, str, str | None]]:
        rows = (*self.images.values(), *self.examples.values())
        return Counter((row.file.label is not None, row.status, row.label) for row in rows)

    def _images(self, pool: Pool, index: ExampleIndex) -> Iterator[Row]:
        classes, answers = self.contents.classes, self.contents.marks.answers
        for key, file in self.contents.images.items():
            content, image, guess = self._hashes.known(file), pool.images.get(key), pool.predictions.get(key)
            labels = {example.label for example in index.showing(content, image.digest if image else None)}
            given = labels.pop() if len(labels) == 1 else answers.get(content or "")
            if given in classes:
                yield Row(file, "confirmed", given, guess)
            elif given == NONE_OF_THESE:
                yield Row(file, "rejected", None, guess)
            elif guess and guess.error:
                yield Row(file, "unreadable", None, guess, guess.error)
            elif not guess or (label := str(guess.label)) not in classes:  # its class has just been removed
                yield Row(file, "waiting")
            elif guess.unknown:
                yield Row(file, "unknown", None, guess, None, key not in pool.final)
            else:
                status: Status = "doubtful" if (guess.confidence or 0) < DOUBTFUL_BELOW else "guessed"
                yield Row(file, status, label, guess, None, key not in pool.final)

    def _examples(self, learnt: Learnt, index: ExampleIndex) -> Iterator[Row]:
        for key, file in self.contents.examples.items():
            twins = index.showing(self._hashes.of(file), learnt.digests.get(key))
            if cause := learnt.unreadable.get(key):
                yield Row(file, "unreadable", file.label, note=cause)
            elif other := next((twin.label for twin in twins if twin.label != file.label), None):
                yield Row(file, "twice", file.label, note=f"The same picture is also in {other}.")
            else:
                yield Row(file, "example", file.label)
