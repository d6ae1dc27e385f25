"""Put rows in the order that a window asked for, and keep them there while it looks at them."""

from collections.abc import Callable, Mapping, Sequence
from threading import Lock
from typing import Literal, NamedTuple

from fewsight.classifier.analysis.search import WordSearch, similarities
from fewsight.errors import FewsightError
from fewsight.features import Embedded, Embedder
from fewsight.mps import mps_lock
from fewsight.workspace.board import GUESSES, Row

Order = Literal["doubt", "certainty", "novelty", "name"]
MOST_VISITS = 8


class Visit(NamedTuple):
    """One window's look at one list."""

    token: str  # a new one sorts afresh
    order: Order = "name"
    like: str | None = None  # an image's id
    words: str | None = None


class Sorter:
    """Ranks each image once in a visit, so that new scores do not move tiles from under the pointer."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._visits: dict[Visit, tuple[dict[str, float], Callable[..., Mapping[str, float]]]] = {}

    def sort(
        self, rows: list[Row], visit: Visit, images: Mapping[str, Embedded], embedder: Embedder
    ) -> list[Row]:
        """Sort rows that come by name. A search leaves out the images that it cannot compare yet."""
        is_search = bool(visit.like or visit.words)
        if visit.order == "name" and not is_search:
            return rows
        with self._lock, mps_lock():
            ranks, rank = self._visits.pop(visit, None) or ({}, _ranking(visit, images, embedder))
            self._visits = dict(list(self._visits.items())[1 - MOST_VISITS :]) | {visit: (ranks, rank)}
            ranks |= rank([row for row in rows if row.file.id not in ranks], images)
            kept = [row for row in rows if row.file.id in ranks] if is_search else rows
            return sorted(
                kept, key=lambda row: ranks.get(row.file.id, 1e6 if row.status == "waiting" else 2e6)
            )


def _ranking(
    visit: Visit, images: Mapping[str, Embedded], embedder: Embedder
) -> Callable[[Sequence[Row], Mapping[str, Embedded]], Mapping[str, float]]:
    """Make the function that ranks those of some rows that can be ranked yet, by id. Lowest comes first."""
    if visit.words:
        search = WordSearch(embedder, visit.words)
        return _by_features(search.feature, search.scores)
    if visit.like:
        if not (image := images.get(visit.like)) or image.error:
            raise FewsightError("That image has not been read, so nothing can be compared with it.")
        return _by_features("pooled", lambda others: similarities(image.features, others))
    return lambda rows, _: {row.file.id: _rank(row, visit.order) for row in rows if row.status in GUESSES}


def _by_features(needed: str, score: Callable) -> Callable:
    def rank(rows: Sequence[Row], images: Mapping[str, Embedded]) -> dict[str, float]:
        found = {row.file.id: images.get(row.file.id) for row in rows}
        features = {key: image.features for key, image in found.items() if image and needed in image.features}
        return dict(zip(features, (-score(features.values())).tolist(), strict=True))

    return rank


def _rank(row: Row, order: Order) -> float:
    novelty = row.prediction and row.prediction.novelty
    return {"doubt": row.trust(), "certainty": -row.trust(), "novelty": -(novelty or 0)}[order]
