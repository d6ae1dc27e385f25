"""Images divided by files that list them: Ravi's CSVs and their like, and Chen's JSON."""

import json
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path, PureWindowsPath

from fewsight.episodes.data.source import Classes, DataSource, Subset, lazy_paths, select_classes
from fewsight.episodes.data.splits import PARTS, Part
from fewsight.errors import FewsightError, listing
from fewsight.images.table import read_table

LIST_FOLDERS = (".", "split", "splits", "csv_files")
IMAGE_FOLDERS = ("images_224", "images", "CUB_200_2011/images")
CHEN_NAMES: dict[Part, str] = {"train": "base.json", "val": "val.json", "test": "novel.json"}

# File names by class.
FilesByClass = dict[str, list[str]]


def listed_images(root: Path) -> DataSource | None:
    """Find an images folder under root, with CSV or JSON files that divide it."""
    images = next((root / name for name in IMAGE_FOLDERS if (root / name).is_dir()), None)
    if images is None:
        return None
    locate = partial(_locate, images)
    if lists := csv_lists(root):
        return DataSource(
            f"CSV lists of {images.name}/",
            {part: listed_subset(read_csv_list(path), locate) for part, path in lists.items()},
        )
    lists = {part: root / name for part, name in CHEN_NAMES.items() if (root / name).is_file()}
    if lists:
        return DataSource(
            "Chen's JSON lists",
            {part: listed_subset(_read_chen_list(path), locate) for part, path in lists.items()},
        )
    return None


def csv_lists(root: Path) -> dict[Part, Path]:
    for folder in LIST_FOLDERS:
        if lists := {part: path for part in PARTS if (path := root / folder / f"{part}.csv").is_file()}:
            return lists
    return {}


def listed_subset(listed: FilesByClass, locate: Callable[[str, list[str]], list[Path]]) -> Subset:
    def read(wanted: Collection[str] | None) -> Classes:
        found = {
            name: lazy_paths(locate(name, files)) for name, files in select_classes(listed, wanted).items()
        }
        return {name: images for name, images in found.items() if images}

    return Subset(read, listed.keys())


def read_csv_list(path: Path) -> FilesByClass:
    table = read_table(path)
    rows = {
        row.line: (row.cell(table.path_column).strip(), row.cell(table.label_column).strip())
        for row in table.rows
    }
    if partial_rows := [line for line, cells in rows.items() if not all(cells)]:
        raise FewsightError(f"{path} lacks a file name or a label on lines: {listing(partial_rows)}.")
    return _by_class(rows.values())


def _read_chen_list(path: Path) -> FilesByClass:
    """Read one of Chen's JSON lists.

    Its paths are absolute and often another machine's, so only the class folder and file name count.
    """
    try:
        paths = [PureWindowsPath(name) for name in json.loads(path.read_bytes())["image_names"]]
    except (ValueError, KeyError, TypeError) as error:
        raise FewsightError(f"{path} should be JSON with a list of paths under 'image_names'.") from error
    return _by_class((path.name, path.parent.name) for path in paths)


def _by_class(rows: Iterable[tuple[str, str]]) -> FilesByClass:
    # Sorted and without repeats: one image must never be both an example and a query.
    files: dict[str, set[str]] = {}
    for file, name in rows:
        files.setdefault(name, set()).add(file)
    return {name: sorted(names) for name, names in files.items()}


def _locate(images: Path, name: str, files: list[str]) -> list[Path]:
    """Find a class's files in the images folder, which is flat or holds class folders."""
    folder = images / name if (images / name / files[0]).is_file() else images
    paths = [folder / file for file in files]
    if missing := [file for file, path in zip(files, paths, strict=True) if not path.is_file()]:
        raise FewsightError(
            f"{images} lacks {len(missing)} listed images of class {name}: {listing(missing, 3)}."
        )
    return paths
