"""miniImageNet and tieredImageNet, taken from an unpacked ILSVRC2012."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path

from fewsight.episodes.data.folders import chosen_folders, part_folders, subfolders
from fewsight.episodes.data.lists import csv_lists, listed_subset, read_csv_list
from fewsight.episodes.data.source import Classes, DataSource, Subset
from fewsight.episodes.data.splits import FROM_IMAGENET
from fewsight.errors import FewsightError
from fewsight.images import find_images

ILSVRC_NAME = re.compile(r"n\d{8}_(?P<number>\d+)\.JPEG", re.IGNORECASE)
RAVI_NAME = re.compile(r"(?P<wnid>n\d{8})(?P<position>\d+)\.\w+")


def imagenet_folder(root: Path, split: str | None) -> DataSource | None:
    """Find an unpacked ILSVRC2012 under root.

    Its own train and val folders divide images, not classes. Both benchmarks use train alone.
    """
    parts = part_folders(root)
    train = parts.pop("train", root)
    # The same file names under val or test mark a copy that someone has already divided by class.
    if not _has_ilsvrc_names(train) or any(map(_has_ilsvrc_names, parts.values())):
        return None
    folders = subfolders(train)
    lists = csv_lists(root) or (csv_lists(root.resolve().parent) if train == root else {})
    if lists and split != "tiered-imagenet":
        pick = partial(_pick_by_position, folders)
        return DataSource(
            "ILSVRC2012 with Ravi's CSVs",
            {part: listed_subset(read_csv_list(path), pick) for part, path in lists.items()},
            ("mini-imagenet",),
        )
    if train == root:
        return None  # plain class folders
    every_class = chosen_folders(folders.keys(), train)
    if split != "mini-imagenet":
        return DataSource("ILSVRC2012", {None: every_class}, FROM_IMAGENET)

    def read_if_picked(wanted: Collection[str] | None) -> Classes:
        classes = every_class.read(wanted)
        if any(len(images) != 600 for images in classes.values()):
            raise FewsightError(needs_ravi(root))
        return classes

    return DataSource("ILSVRC2012", {None: Subset(read_if_picked)}, FROM_IMAGENET)


def needs_ravi(data: Path) -> str:
    """Word the error for an ImageNet folder that lacks miniImageNet's lists of images."""
    return (
        f"miniImageNet is a choice of 600 images a class, which {data} does not make. Put Ravi's train.csv, "
        "val.csv and test.csv (from twitter-research/meta-learning-lstm) beside ILSVRC2012's train folder."
    )


def _has_ilsvrc_names(folder: Path) -> bool:
    classes = [path for name, path in subfolders(folder).items() if re.fullmatch(r"n\d{8}", name)]
    first = next(find_images(classes[:1]), None)
    return first is not None and bool(ILSVRC_NAME.fullmatch(first.name))


def _pick_by_position(folders: dict[str, Path], wnid: str, names: list[str]) -> list[Path]:
    """Find the files that Ravi's names stand for.

    Their digits count from 1 through a class's files, in the order of the files' numbers.
    """
    if wnid not in folders:
        return []
    numbered = sorted(
        (int(match["number"]), path)
        for path in find_images([folders[wnid]])
        if (match := ILSVRC_NAME.fullmatch(path.name))
    )
    picked = []
    for name in names:
        match = RAVI_NAME.fullmatch(name)
        if not match or match["wnid"] != wnid:
            raise FewsightError(f"'{name}' is not one of Ravi's file names, such as {wnid}00000005.jpg.")
        if not 1 <= (position := int(match["position"])) <= len(numbered):
            raise FewsightError(
                f"'{name}' means image {position} of {folders[wnid]}, which has {len(numbered)}. "
                "Ravi's CSVs need the whole class, as in ILSVRC2012."
            )
        picked.append(numbered[position - 1][1])
    return picked
