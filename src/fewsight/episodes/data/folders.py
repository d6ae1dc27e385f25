"""Class folders, alone or inside train, val and test folders."""

from collections.abc import Collection
from pathlib import Path

from fewsight.episodes.data.source import Classes, DataSource, Subset, lazy_paths
from fewsight.episodes.data.splits import FROM_CIFAR, PARTS, Part, every_class, normalised_name
from fewsight.errors import FewsightError
from fewsight.images import class_folders, find_images
from fewsight.images.finding import Finder

PART_SPELLINGS: dict[Part, tuple[str, ...]] = {
    "train": ("train", "metatrain", "training", "base"),
    "val": ("val", "metaval", "validation", "metavalidation", "valid"),
    "test": ("test", "metatest", "testing", "novel"),
}


def subfolders(folder: Path) -> dict[str, Path]:
    return {path.name: path for path, is_folder in Finder().entries(folder) if is_folder}


def holds_images(folder: Path) -> bool:
    return any(not is_folder for _, is_folder in Finder().entries(folder))


def part_folders(root: Path) -> dict[Part, Path]:
    """Find the folders under root that are named for a part and hold class folders."""
    found: dict[Part, Path] = {}
    others = []
    for name, folder in subfolders(root).items():
        part = next((part for part in PARTS if normalised_name(name) in PART_SPELLINGS[part]), None)
        if part is None:
            others.append(folder)
        elif subfolders(folder):
            if part in found:
                raise FewsightError(f"Both {found[part]} and {folder} could be the {part} set. Keep one.")
            found[part] = folder
    # Beside other classes, "train" is the vehicle.
    if len(found) == 1 and any(map(holds_images, others)):
        return {}
    return {part: found[part] for part in PARTS if part in found}


def chosen_folders(names: Collection[str], *parents: Path) -> Subset:
    """Make a subset of these class folders, each of which is listed only when it is asked for."""

    def read(wanted: Collection[str] | None) -> Classes:
        listed = {
            name: lazy_paths(find_images([parent / name for parent in parents]))
            for name in names
            if wanted is None or name in wanted
        }
        return {name: images for name, images in listed.items() if images}

    return Subset(read, names)


def folder_of_classes(folder: Path) -> Subset:
    chosen = chosen_folders(subfolders(folder).keys(), folder)

    def read(wanted: Collection[str] | None) -> Classes:
        if wanted is not None:
            return chosen.read(wanted)
        return {name: lazy_paths(paths) for name, paths in class_folders(folder).items()}

    return Subset(read, chosen.names)


def undivided_folders(root: Path) -> DataSource:
    return DataSource("class folders", {None: folder_of_classes(root)})


def divided_folders(root: Path, split: str | None) -> DataSource | None:
    """Find class folders inside train, val and test folders."""
    parts = part_folders(root)
    if not parts:
        return None
    subsets: dict[Part | None, Subset] = {part: folder_of_classes(path) for part, path in parts.items()}
    if split in (*FROM_CIFAR, "cub") and all(
        subfolders(path).keys() >= every_class(split) for path in parts.values()
    ):
        # The data set's own division of each class's images, which the benchmarks undo.
        return DataSource(
            "class folders, merged", {None: chosen_folders(every_class(split), *parts.values())}
        )
    return DataSource("class folders", subsets)


def bertinetto_folders(root: Path) -> DataSource | None:
    """Find class folders in data/, divided by text files of class names."""
    lists = {
        part: path for part in PARTS if (path := root / "splits" / "bertinetto" / f"{part}.txt").is_file()
    }
    if not lists or not (root / "data").is_dir():
        return None
    folders = subfolders(root / "data")
    return DataSource(
        "class folders with Bertinetto's lists",
        {
            part: chosen_folders(folders.keys() & path.read_text(encoding="utf-8-sig").split(), root / "data")
            for part, path in lists.items()
        },
    )
