"""The examples that a classifier knows, by their features."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fewsight.errors import FewsightError, listing, warn

Label = str | int | float


class Example(NamedTuple):
    label: Label
    name: str | None  # the file's name without its folder; None for an image that was in memory
    digest: str  # of the pixels that the encoder saw
    features: np.ndarray  # (rows, D), float16


def as_label(value: object) -> Label:
    label = value.item() if isinstance(value, np.generic) else value
    if not isinstance(label, Label) or label == "" or (isinstance(label, float) and not math.isfinite(label)):
        raise FewsightError(f"A label must be some text or a number, not {value!r}.")
    return label


def classes_of(labels: Iterable[Label]) -> list[Label]:
    distinct = set(labels)
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise FewsightError(f"Labels must be all text or all numbers, not both: {listing(list(distinct))}.")
    return sorted(distinct)


def combined(known: list[Example], new: list[Example]) -> list[Example]:
    """Each picture once in each class. One that is now in two classes is named in a warning."""
    unique: dict[tuple[Label, str], Example] = {}
    for example in known + new:
        unique.setdefault((example.label, example.digest), example)
    classes_of(label for label, _ in unique)

    copies = defaultdict(list)
    for example in unique.values():
        copies[example.digest].append(f"{example.name or 'an image'} in '{example.label}'")
    digests = dict.fromkeys(example.digest for example in new)
    if clashes := [" and ".join(copies[digest]) for digest in digests if len(copies[digest]) > 1]:
        warn(f"The same picture is in more than one class: {listing(clashes)}.")
    return list(unique.values())
