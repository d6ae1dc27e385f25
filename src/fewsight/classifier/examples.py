"""What a classifier has been given: examples, class names and unlabelled images, all as features."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from fewsight.classifier.conditions import Conditions
from fewsight.classifier.prediction import Label
from fewsight.errors import FewsightError, listing, warn
from fewsight.features.keypoints import NO_KEYPOINTS
from fewsight.images import ImageInput, Preprocessing, known_as, load_digest, path_of

MOST_GOOD_PARTS = 32  # whose patches are kept. Each further one would slow every image, and add little.


class Example(NamedTuple):
    label: Label
    name: str | None  # the file's name without its folder; None for an image that was in memory
    digest: str  # the picture's identity
    features: Mapping[str, np.ndarray]  # each is (copies, ...), in float16
    paths: tuple[str, ...] = ()  # the files that hold this picture, where known; never saved
    keypoints: np.ndarray = NO_KEYPOINTS
    is_picked: bool = False  # it was suggested or corrected, so it is not typical of its class


@dataclass(frozen=True)
class Evidence:
    examples: list[Example] = field(default_factory=list)
    # Where a backbone reads text: each class's name, embedded. A class may have a name and no examples.
    names: Mapping[Label, np.ndarray] = field(default_factory=dict)
    named_feature: str = ""  # the one that the names are compared with
    unlabelled: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)  # by digest
    conditions: Conditions = field(default_factory=Conditions)
    patches: Mapping[str, np.ndarray] = field(default_factory=dict)  # of some good parts, by digest
    patch_image_size: int = 0

    @property
    def sample(self) -> list[Mapping[str, np.ndarray]]:
        """List the features of the unlabelled images, but for those that have become examples."""
        known = {example.digest for example in self.examples}
        return [features for digest, features in self.unlabelled.items() if digest not in known]

    @property
    def classes(self) -> list[Label]:
        return classes_of([*(example.label for example in self.examples), *self.names])

    def numbered(self, classes: list[Label]) -> np.ndarray:
        """Give each example's label as its place among these classes."""
        places = {label: place for place, label in enumerate(classes)}
        return np.array([places[example.label] for example in self.examples])

    def with_examples(self, examples: list[Example]) -> Self:
        """Replace the examples. A class that loses its last one goes, with its name."""
        gone = {example.label for example in self.examples} - {example.label for example in examples}
        names = {label: name for label, name in self.names.items() if label not in gone}
        return replace(self, examples=examples, names=names)

    def in_order_of_content(self) -> tuple[Self, np.ndarray]:
        """Sort the examples, so that the order in which they came changes nothing. Also give their rows."""
        rows = np.argsort([f"{example.digest} {example.label}" for example in self.examples])
        return replace(self, examples=[self.examples[row] for row in rows]), rows

    def tidied(self) -> Self:
        """Drop the conditions on classes that have gone, and the patches of all but good parts."""
        conditions = self.conditions.renamed({label: label for label in self.classes})
        good = conditions.good_among(self.classes)
        parts = sorted({e.digest for e in self.examples if e.label == good} & self.patches.keys())
        patches = {digest: self.patches[digest] for digest in parts[:MOST_GOOD_PARTS]}
        return replace(self, conditions=conditions, patches=patches)

    def renamed(self, new_labels: Mapping[Label, Label]) -> Self:
        """Give the classes other labels. Each keeps the embedding of the name that it had."""
        examples = [example._replace(label=new_labels[example.label]) for example in self.examples]
        names = {new_labels[label]: name for label, name in self.names.items()}
        return replace(self, examples=examples, names=names, conditions=self.conditions.renamed(new_labels))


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
    """Join examples, with each picture once in each class. A known picture's new label replaces its old."""
    digests = {example.digest for example in known}
    new = [example._replace(digest=known_as(example.digest, digests)) for example in new]
    new_labels = defaultdict(set)
    for example in new:
        new_labels[example.digest].add(example.label)
    unique: dict[tuple[Label, str], Example] = {}
    corrected = []
    for example in known + new:
        if example.label in new_labels.get(example.digest, {example.label}):
            first = unique.setdefault(key := (example.label, example.digest), example)
            unique[key] = first._replace(
                paths=tuple(dict.fromkeys(first.paths + example.paths)),
                keypoints=first.keypoints if first.keypoints.any() else example.keypoints,
            )
        else:
            corrected.append(f"{_describe(example)} to '{min(new_labels[example.digest])}'")
    classes = classes_of(label for label, _ in unique)

    if corrected:
        warn(f"These are moved to their new class: {listing(corrected)}.")
    _warn_of_twins(
        "The same picture is in more than one class",
        ((example.digest, _describe(example)) for example in unique.values() if example.digest in new_labels),
    )
    _warn_of_twins("These classes differ only in case", ((str(c).casefold(), f"'{c}'") for c in classes))
    return list(unique.values())


def find_example(
    label: Label, members: list[Example], image: ImageInput, preprocessing: Preprocessing
) -> Example:
    """Find an example by its pixels if the image is at hand, and otherwise by its unique file name."""
    path = path_of(image)
    if path is None or (Path(path).name != path and Path(path).is_file()):
        digest = known_as(load_digest(image, preprocessing), {example.digest for example in members})
        found = [example for example in members if example.digest == digest]
    else:
        found = [example for example in members if example.name == Path(path).name]
    if not found:
        raise FewsightError(f"'{label}' has no example {path or 'that is this image'}.")
    if len(found) > 1:
        raise FewsightError(f"'{label}' has {len(found)} examples named {path}. Give the file's path.")
    return found[0]


def _describe(example: Example) -> str:
    return f"{example.name or 'an image'} in '{example.label}'"


def _warn_of_twins(message: str, keyed: Iterable[tuple[str, str]]) -> None:
    groups = defaultdict(list)
    for key, description in keyed:
        groups[key].append(description)
    if twins := [" and ".join(group) for group in groups.values() if len(group) > 1]:
        warn(f"{message}: {listing(twins)}.")
