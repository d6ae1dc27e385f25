"""Labelled images, from a folder of class folders or a CSV."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fewsight.errors import FewsightError, listing, warn
from fewsight.images.finding import Finder, real_path
from fewsight.images.label_file import read_label_file

UNKNOWN_FOLDER = "_unknown"
_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}
_LAYOUT = """Put each class's images in a folder of its own:
  examples/
    heron/   one.jpg  two.jpg
    egret/   one.jpg  two.jpg
or give a CSV with the columns path,label."""


class Example(NamedTuple):
    path: Path
    label: str


def read_examples(source: Path, exclude: Iterable[Path] = ()) -> list[Example]:
    """exclude: files and folders to pass over inside a folder of class folders."""
    source, exclude = Path(source), list(exclude)
    if not os.path.exists(source):  # noqa: PTH110 (Path.exists can raise)
        raise FewsightError(f"No such file or folder: {source}.")
    if not source.is_dir() and source.suffix.lower() in (".jsonl", ".parquet"):
        raise FewsightError(f"{source} cannot give examples: of the output formats, only CSV is read back.")
    if not source.is_dir():
        return [Example(path, label) for path, label in read_label_file(source)]
    _refuse_splits(source, exclude)
    classes = class_folders(source, exclude)
    if not classes:
        raise FewsightError(f"{source} has no class folders with images in them. {_LAYOUT}")
    return [Example(path, label) for label, paths in classes.items() for path in paths]


def class_folders(folder: Path, exclude: Iterable[Path] = ()) -> dict[str, list[Path]]:
    """Each class's name and image files, both sorted. Empty if there is no class with an image."""
    if not folder.is_dir():
        raise FewsightError(f"{folder} is not a folder. {_LAYOUT}")
    finder = Finder(exclude)
    classes: dict[str, list[Path]] = {}
    loose, empty = [], []
    for path, is_folder in list(finder.entries(folder)):
        finder.forget()  # a file linked into two classes belongs to both
        if not is_folder:
            loose.append(path.name)
        elif path.name == UNKNOWN_FOLDER:
            warn(f"Skipped {path}, where images of no class are sorted. Rename it to make it a class.")
        elif images := list(finder.walk(path, (real_path(folder),))):
            classes[path.name] = images
        else:
            empty.append(path.name)
    finder.report()
    if classes and empty:
        warn(f"Skipped class folders with no images in {folder}: {listing(empty)}.")
    if classes and loose:
        warn(f"Skipped images that are in {folder} but in no class folder: {listing(loose)}.")
    return classes


def _refuse_splits(folder: Path, exclude: list[Path]) -> None:
    """A class may well be called "train", so one such name counts only if it is alone and holds folders."""

    def subfolders(parent: Path) -> list[Path]:
        return [path for path, is_folder in Finder(exclude).entries(parent) if is_folder]

    folders = subfolders(folder)
    splits = [path for path in folders if path.name.lower() in _SPLIT_NAMES]
    nested = [path for path in splits if subfolders(path)]
    if len(nested) > 1 or (splits == folders and (nested or len(splits) > 1)):
        first = next((path for path in splits if path.name.lower().startswith("train")), splits[0])
        raise FewsightError(
            f"{folder} holds {listing([f'{path.name}/' for path in splits])}: data splits, not classes. "
            f"Give one of them, such as {first}. {_LAYOUT}"
        )
