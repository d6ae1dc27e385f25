"""What every layout is read into, before a benchmark's classes are picked from it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar, overload

from fewsight.episodes.data.splits import Part
from fewsight.images import ImageInput

T = TypeVar("T")
Classes = Mapping[str, Sequence[ImageInput]]


@dataclass(frozen=True)
class Subset:
    """One of the train, val and test sets that the data came in, or all of undivided data."""

    # Given class names, reads those of them that are there; given None, every class.
    read: Callable[[Collection[str] | None], Classes]
    # None where the names are known only after a conversion.
    names: Collection[str] | None = None


@dataclass(frozen=True)
class DataSource:
    """A data set as it was found on disk: its layout and its subsets."""

    layout: str
    # The one key of undivided data is None.
    subsets: Mapping[Part | None, Subset]
    # The only benchmarks that this layout can hold; empty if it can hold any data.
    splits: tuple[str, ...] = ()


class LazyImages(Sequence[T], Generic[T]):
    """Images made on demand from small keys, so that half a million take little memory."""

    def __init__(self, keys: Any, load: Callable[[Any], T]) -> None:
        self._keys = keys
        self._load = load

    def __len__(self) -> int:
        return len(self._keys)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> "LazyImages[T]": ...
    def __getitem__(self, index: int | slice) -> "T | LazyImages[T]":
        if isinstance(index, slice):
            return LazyImages(self._keys[index], self._load)
        return self._load(self._keys[index])


def lazy_paths(paths: Iterable[Path | str]) -> LazyImages[Path]:
    # A string takes a fraction of a Path's memory.
    return LazyImages([str(path) for path in paths], Path)


def select_classes(classes: Mapping[str, T], wanted: Collection[str] | None) -> dict[str, T]:
    return {name: images for name, images in classes.items() if wanted is None or name in wanted}
