"""One part of a data set, under a benchmark's name only if it has that benchmark's classes."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from fewsight.episodes.data.imagenet import needs_ravi
from fewsight.episodes.data.layouts import find_source
from fewsight.episodes.data.source import Classes, DataSource
from fewsight.episodes.data.splits import (
    IMAGES_PER_CLASS,
    PARTS,
    Part,
    canonical_split,
    split_classes,
    split_with_classes,
    warn_of_unusual_counts,
)
from fewsight.errors import FewsightError, check_name, listing
from fewsight.images import ImageInput, stored_size


@dataclass(frozen=True)
class ImageSet:
    """The images of one part of a data set, by class."""

    # Sorted by name. An image is a path, a uint8 (H, W, 3) RGB array, or the bytes of an encoded file.
    classes: Mapping[str, Sequence[ImageInput]]
    # None for the user's own data.
    split: str | None
    # None for an undivided folder of class folders without a split: every class is there.
    part: Part | None
    layout: str

    @property
    def names(self) -> list[str]:
        """The classes' real names, even where a benchmark's pickle only numbers them."""
        return list(split_classes(self.split, self.part) if self.split and self.part else self.classes)

    def limited_to(self, count: int | None) -> "ImageSet":
        """Keep the first `count` images of each class, or all of them for None."""
        return replace(self, classes={name: images[:count] for name, images in self.classes.items()})

    def among(self, names: Iterable[str]) -> list[str]:
        """Return those of its classes that are among these names, however they are spaced or capitalised."""

        def folded(name: str) -> str:
            return " ".join(name.casefold().replace("_", " ").split())

        others = set(map(folded, names))
        return [name for name in self.names if folded(name) in others]


def open_images(
    data: Path, split: str | None = None, part: Part = "test", download: bool = False
) -> ImageSet:
    """Open one part of a benchmark, or of any folder of class folders.

    download: fetch CIFAR-100 or CUB into the folder `data`, unless the images are there already.
    """
    check_name("part", part, PARTS)
    split = None if split is None else canonical_split(split)
    source = find_source(data, split, part, download)
    _refuse_overlap(data, source)
    if split is None and len(source.splits) > 1:
        options = " or ".join(f"--split {name}" for name in source.splits)
        raise FewsightError(f"{data} ({source.layout}) serves more than one benchmark. Add {options}.")
    split = split or next(iter(source.splits), None)

    layout = source.layout
    if split is not None:
        classes, regrouped = _benchmark_classes(data, source, split, part)
        layout += ", regrouped by class" if regrouped else ""
    elif None in source.subsets:
        return ImageSet(_sorted(_own_classes(data, source, None)), None, None, layout)
    else:
        classes = _own_classes(data, source, part)
        split = split_with_classes(classes, part)
        if _exceeds_mini_imagenet(split, classes):
            split = None
    if split is not None:
        warn_of_unusual_counts(split, part, classes)
    return ImageSet(_sorted(classes), split, part, layout)


def describe_sizes(images: Sequence[ImageInput]) -> str:
    """Summarise the images' sizes, as in "84x84".

    Reading every header also finds most damaged files before any work is done.
    """
    sizes = Counter(map(stored_size, images))
    if len(sizes) == 1:
        return "{}x{}".format(*next(iter(sizes)))
    shorter = sorted(min(size) for size in sizes.elements())
    return f"varied, median shorter side {shorter[len(shorter) // 2]}"


def fingerprint(digests: Sequence[str]) -> str:
    """Combine the images' content hashes into one, by which two copies of a data set can be compared."""
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _refuse_overlap(data: Path, source: DataSource) -> None:
    for (first, one), (second, other) in combinations(source.subsets.items(), 2):
        if shared := sorted(set(one.names or ()) & set(other.names or ())):
            raise FewsightError(
                f"The {first} and {second} sets of {data} share classes: {listing(shared)}. Few-shot splits "
                "need different classes in each set. If these divide the images of the same classes, "
                "give one folder of class folders."
            )


def _own_classes(data: Path, source: DataSource, part: Part | None) -> Classes:
    if part not in source.subsets:
        raise FewsightError(f"{data} has no {part} set, only {listing(list(source.subsets))}.")
    if classes := source.subsets[part].read(None):
        return classes
    where = data if part is None else f"The {part} set of {data}"
    raise FewsightError(f"{where} has no class with images. Expected <class>/<image>.")


def _benchmark_classes(data: Path, source: DataSource, split: str, part: Part) -> tuple[Classes, bool]:
    """Return the part's classes wherever the data keeps them, and whether any came from another part."""
    missing = set(split_classes(split, part))
    classes: dict[str, Sequence[ImageInput]] = {}
    regrouped = False
    for key in sorted(source.subsets, key=lambda key: key != part):
        if missing:
            found = source.subsets[key].read(frozenset(missing))
            classes.update(found)
            missing -= found.keys()
            regrouped |= bool(found) and key not in (part, None)
    # Counted, because some pickles hold a whole part whose classes have numbers in place of names.
    if len(classes) < len(split_classes(split, part)):
        raise FewsightError(
            f"{data} ({source.layout}) lacks {len(missing)} of the {len(split_classes(split, part))} "
            f"{part} classes of {split}: {listing(sorted(missing))}."
        )
    if _exceeds_mini_imagenet(split, classes):
        raise FewsightError(needs_ravi(data))
    return classes, regrouped


def _exceeds_mini_imagenet(split: str | None, classes: Classes) -> bool:
    return split == "mini-imagenet" and max(map(len, classes.values())) > IMAGES_PER_CLASS[split][1]


def _sorted(classes: Classes) -> Classes:
    return {name: classes[name] for name in sorted(classes)}
