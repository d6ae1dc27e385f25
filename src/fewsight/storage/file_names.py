"""Numbered names, for files whose own name is taken."""

import os
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

MOST_NAME_BYTES = 255


def with_tag(path: Path, tag: str) -> Path:
    """Put the tag before the suffix, shortening the stem if the name would get too long."""
    stem = path.stem
    while stem and len(os.fsencode(stem + tag + path.suffix)) > MOST_NAME_BYTES:
        stem = stem[:-1]
    return path.with_name(stem + tag + path.suffix)


def with_number(path: Path, number: int) -> Path:
    """Turn a.jpg into a-2.jpg and so on. Number 1 is the path itself."""
    return path if number == 1 else with_tag(path, f"-{number}")


def numbered_paths(path: Path, numbering: Callable[[Path, int], Path] = with_number) -> Iterator[Path]:
    """Yield the names to try for a file, in order and without end."""
    return (numbering(path, number) for number in count(1))


def first_free(candidates: Iterator[Path]) -> Path:
    """Return the first path at which there is nothing, not even a broken link."""
    return next(path for path in candidates if not os.path.lexists(path))
