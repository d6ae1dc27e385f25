"""Labelled images, from a folder of class folders or a CSV."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fewsight.errors import FewsightError, listing, warn
from fewsight.images import layout
from fewsight.images.class_names import UNKNOWN_FOLDER, check_tags, one_spelling
from fewsight.images.finding import OUTPUT_MARKER, Finder, real_path
from fewsight.images.label_file import read_label_file
from fewsight.images.masks import find_masks


class LabelledFile(NamedTuple):
    path: Path
    label: str


def read_examples(
    source: Path, exclude: Iterable[Path] = (), *, as_test_set: bool = False
) -> list[LabelledFile]:
    """Read the labelled images of a folder of class folders, or of a CSV.

    exclude: files and folders to pass over inside a folder.
    as_test_set: they are to measure accuracy, which a list of corrected mistakes cannot do.
    """
    source = Path(source)
    if not os.path.exists(source):  # noqa: PTH110 (Path.exists can raise)
        raise FewsightError(f"No such file or folder: {source}.")
    if source.is_dir():
        pairs = _read_folder(source, list(exclude))
    elif source.suffix.lower() in (".jsonl", ".parquet"):
        raise FewsightError(f"{source} cannot give examples: of the output formats, only CSV is read back.")
    else:
        pairs = read_label_file(source, as_test_set=as_test_set)
    usual = one_spelling((label for _, label in pairs), source)
    return list(dict.fromkeys(LabelledFile(path, usual[label]) for path, label in pairs))


def class_folders(folder: Path, exclude: Iterable[Path] = ()) -> dict[str, list[Path]]:
    """List each class's name and image files, both sorted. Empty if there is no class with an image."""
    classes, remarks = _scan(folder, exclude)
    for remark in remarks:
        warn(remark)
    return classes


def class_root(folder: Path) -> Path:
    """Find the folder that holds the class folders: this one, or one inside it, as after unzipping."""
    return _innermost(folder, [])[0]


def _innermost(folder: Path, exclude: list[Path]) -> tuple[Path, dict[str, list[Path]], list[str]]:
    classes, remarks = _scan(folder, exclude)
    while classes and (inner := layout.inner_classes(folder, classes)):
        classes, inner_remarks = _scan(inner, exclude)
        remarks += [f"The classes are read from {inner}, as the folder above has no others.", *inner_remarks]
        folder = inner
    return folder, classes, remarks


def _read_folder(folder: Path, exclude: list[Path]) -> list[tuple[Path, str]]:
    folder, classes, remarks = _innermost(folder, exclude)
    for remark in remarks:
        warn(remark)
    if not classes:  # a plain folder of pictures is one class
        if loose := [path for path, is_folder in Finder(exclude).entries(folder) if not is_folder]:
            return [(path, Path(os.path.abspath(folder)).name or "images") for path in loose]  # noqa: PTH100
        raise FewsightError(f"{folder} has no images, nor class folders with images in them. {layout.WANTED}")
    check_tags(classes, classes, folder, in_table=False)
    return [(path, label) for label, paths in classes.items() for path in paths]


def _scan(folder: Path, exclude: Iterable[Path]) -> tuple[dict[str, list[Path]], list[str]]:
    """List the classes, and describe what was left out."""
    if not folder.is_dir():
        raise FewsightError(f"{folder} is not a folder. {layout.WANTED}")
    finder = Finder(exclude)
    classes: dict[str, list[Path]] = {}
    loose, empty, remarks = [], [], []
    for path, is_folder in list(finder.entries(folder)):
        finder.forget()  # a file linked into two classes belongs to both
        if not is_folder:
            loose.append(path.name)
        elif path.name == UNKNOWN_FOLDER:
            remarks.append(
                f"Skipped {path}, where images of no class are sorted. Rename it to make it a class."
            )
        elif images := list(finder.walk(path, (real_path(folder),))):
            classes[path.name] = images
        else:
            empty.append(path.name)
    if classes and (marker := folder / OUTPUT_MARKER).exists():
        raise FewsightError(
            f"{folder} was sorted by fewsight, so its classes are guesses, and the ones that you checked "
            "cannot be told from the rest. Copy the images that you checked into your examples. Or, if you "
            f"checked them all, delete {marker}."
        )
    remarks += finder.remarks()
    if masks := find_masks(folder, classes):
        remarks.append(
            f"Skipped {len(masks)} segmentation masks: {listing(sorted(masks))}. "
            "To use them as examples, list them in a CSV."
        )
        kept = {name: [path for path in paths if path not in masks] for name, paths in classes.items()}
        classes = {name: paths for name, paths in kept.items() if paths}
    if classes and empty:
        remarks.append(f"Skipped class folders with no images in {folder}: {listing(empty)}.")
    if classes and loose:
        remarks.append(f"Skipped images that are in {folder} but in no class folder: {listing(loose)}.")
    return classes, remarks
