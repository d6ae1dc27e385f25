"""Seeded N-way K-shot episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fewsight.errors import FewsightError, listing

T = TypeVar("T")


class Episode(NamedTuple):
    """The support and query images of one few-shot task.

    Images are numbered through the classes in turn, and labels run from 0 to N - 1.
    """

    support: np.ndarray  # (K * N,): one example of every class, then a second of each, and so on
    support_labels: np.ndarray
    queries: np.ndarray  # (Q * N,), shuffled, so that a position says nothing of the label
    query_labels: np.ndarray

    @property
    def numbers(self) -> np.ndarray:
        return np.concatenate([self.support, self.queries])


@dataclass(frozen=True)
class EpisodeShape:
    ways: int = 5
    shots: int = 5
    queries: int = 15  # of each class

    def __post_init__(self) -> None:
        for name, least in (("ways", 2), ("shots", 1), ("queries", 1)):
            if getattr(self, name) < least:
                raise FewsightError(f"{name} must be at least {least}, not {getattr(self, name)}.")


class Sampler(Generic[T]):
    """Samples episodes from a set of classes.

    Episode i depends only on the seed and i. With fewer shots it has the same classes and queries.
    """

    def __init__(self, classes: Mapping[str, Sequence[T]], shape: EpisodeShape, seed: int) -> None:
        if not 0 <= seed < 2**32:
            raise FewsightError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
        if len(classes) < shape.ways:
            raise FewsightError(
                f"{shape.ways}-way episodes need {shape.ways} classes, but there are {len(classes)}: "
                f"{listing(list(classes))}. Lower --ways."
            )
        needed = shape.shots + shape.queries
        if small := [
            f"'{name}' has {len(images)}" for name, images in classes.items() if len(images) < needed
        ]:
            raise FewsightError(
                f"Each class needs {needed} images ({shape.shots} shots and {shape.queries} queries), "
                f"but {listing(small)}. Lower --shots or --queries."
            )
        self.shape, self.seed = shape, seed
        self._classes = list(classes.values())
        self._sizes = np.array([len(images) for images in classes.values()])
        self._starts = self._sizes.cumsum() - self._sizes

    def episode(self, index: int) -> Episode:
        ways, shots, queries = self.shape.ways, self.shape.shots, self.shape.queries
        random = np.random.RandomState([self.seed, index])  # its stream is frozen across NumPy releases
        chosen = random.permutation(len(self._sizes))[:ways]
        sampled = np.stack(
            [self._starts[c] + random.permutation(self._sizes[c])[: queries + shots] for c in chosen], axis=1
        )  # (Q + K, N)
        order = random.permutation(queries * ways)
        return Episode(
            sampled[queries:].ravel(),
            np.tile(np.arange(ways), shots),
            sampled[:queries].ravel()[order],
            order % ways,
        )

    def images_in(self, episodes: Sequence[int]) -> dict[int, T]:
        """Return the images that these episodes use, keyed and sorted by their numbers."""
        used = np.zeros(self._sizes.sum(), dtype=bool)
        for episode in map(self.episode, episodes):
            used[episode.numbers] = True
        places = ((number, *self.locate(number)) for number in np.flatnonzero(used).tolist())
        return {number: self._classes[owner][place] for number, owner, place in places}

    def classes_in(self, episode: Episode) -> np.ndarray:
        """Return the place among all classes of each of an episode's labels: (N,)."""
        return np.array([self.locate(number)[0] for number in episode.support[: self.shape.ways]])

    def locate(self, number: int) -> tuple[int, int]:
        """Return an image's class, and its place within that class."""
        owner = int(self._starts.searchsorted(number, side="right")) - 1
        return owner, int(number - self._starts[owner])
