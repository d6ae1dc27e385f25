"""The standard benchmarks: their names, classes and image counts."""

import re
from collections.abc import Collection, Mapping, Sized
from functools import cache
from importlib.resources import files
from typing import Literal

from fewsight.errors import check_name, warn

Part = Literal["train", "val", "test"]
PARTS: tuple[Part, ...] = ("train", "val", "test")
SPLITS: tuple[str, ...] = ("mini-imagenet", "tiered-imagenet", "cifar-fs", "fc100", "cub")
FROM_IMAGENET = ("mini-imagenet", "tiered-imagenet")
FROM_CIFAR = ("cifar-fs", "fc100")

# The fewest and most images that a class has in a whole copy.
IMAGES_PER_CLASS = {
    "mini-imagenet": (600, 600),
    "tiered-imagenet": (732, 1300),
    "cifar-fs": (600, 600),
    "fc100": (600, 600),
    "cub": (41, 60),
}


def normalised_name(name: str) -> str:
    """Remove case and punctuation, in which spellings of a name differ."""
    return re.sub(r"[\W_]", "", name).lower()


def canonical_split(name: str) -> str:
    spellings = {normalised_name(split): split for split in SPLITS} | {"cub200": "cub", "cub2002011": "cub"}
    split = spellings.get(normalised_name(name), name)
    check_name("split", split, SPLITS)
    return split


@cache
def split_classes(split: str, part: Part) -> tuple[str, ...]:
    """Return the classes of one part of a benchmark, sorted."""
    check_name("part", part, PARTS)
    path = files(__package__) / "class_lists" / canonical_split(split) / f"{part}.txt"
    return tuple(sorted(path.read_text(encoding="utf-8").split()))


def every_class(split: str) -> set[str]:
    return {name for part in PARTS for name in split_classes(split, part)}


def split_with_classes(names: Collection[str], part: Part) -> str | None:
    """Name the benchmark whose part has exactly these classes, if there is one."""
    return next((split for split in SPLITS if set(names) == set(split_classes(split, part))), None)


def warn_of_unusual_counts(split: str, part: Part, classes: Mapping[str, Sized]) -> None:
    fewest, most = IMAGES_PER_CLASS[split]
    unusual = [len(images) for images in classes.values() if not fewest <= len(images) <= most]
    if unusual:
        warn(
            f"{len(unusual)} of the {len(classes)} {part} classes of {split} have "
            f"{_span(min(unusual), max(unusual))} images where the standard is {_span(fewest, most)}, "
            "so results are not comparable with published ones."
        )


def _span(low: int, high: int) -> str:
    return str(low) if low == high else f"{low} to {high}"
