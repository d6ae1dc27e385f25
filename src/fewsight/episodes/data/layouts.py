"""Find the data under the path that the user gave, and tell which layout it is in."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from fewsight.episodes.data import folders
from fewsight.episodes.data.archives import CIFAR_ARCHIVE, CUB_ARCHIVE, cifar_archive, cub_archive
from fewsight.episodes.data.download import DOWNLOADS, download_archive
from fewsight.episodes.data.imagenet import imagenet_folder
from fewsight.episodes.data.lists import listed_images
from fewsight.episodes.data.pickles import pickled_sources
from fewsight.episodes.data.source import DataSource
from fewsight.episodes.data.splits import Part, every_class, normalised_name, split_classes
from fewsight.errors import FewsightError, listing

# How the folders that wrap a benchmark's data begin, without case and punctuation.
WRAPPERS = {
    "mini-imagenet": ("miniimagenet", "ilsvrc", "imagenet", "clsloc"),
    "tiered-imagenet": ("tieredimagenet", "ilsvrc", "imagenet", "clsloc"),
    "cifar-fs": ("cifarfs", "cifar100"),
    "fc100": ("fc100", "cifar100"),
    "cub": ("cub",),
}
COMMON_WRAPPERS = ("processed", "data", "images")
DEEPEST_WRAPPER = 4
ARCHIVES = {CIFAR_ARCHIVE: cifar_archive, CUB_ARCHIVE: cub_archive}


def find_source(data: Path, split: str | None, part: Part, download: bool) -> DataSource:
    """Recognise the layout of the data, after downloading it if asked to and if it is missing."""
    others: list[str] = []
    for source in _sources(data, split, part):
        if split is None or _may_hold(source, split):
            return source
        others += source.splits
    if download and not data.is_file():
        download_archive(split, data)
        return find_source(data, split, part, download=False)
    hint = " Add --download to fetch it." if split in DOWNLOADS and not data.is_file() else ""
    if others:
        raise FewsightError(f"{data} holds {' and '.join(dict.fromkeys(others))}, not {split}.{hint}")
    raise FewsightError(_nothing_found(data, split, part) + hint)


def _may_hold(source: DataSource, split: str) -> bool:
    if source.splits:
        return split in source.splits
    # A folder named like CIFAR-100's class "train" proves nothing.
    classes = every_class(split) - {"train"}
    return any(not classes.isdisjoint(subset.names or ()) for subset in source.subsets.values())


def _nothing_found(data: Path, split: str | None, part: Part) -> str:
    if not data.exists():
        return f"{data} does not exist."
    if not data.is_dir():
        return f"{data} is a file. Give the folder that holds the data, and unpack it if it is an archive."
    wanted = f"{part} classes of {split} ({listing(split_classes(split, part), 3)})" if split else "classes"
    held = listing(sorted(path.name for path in data.iterdir())) or "nothing"
    return (
        f"Found no {wanted} in {data}, which holds {held}. Expected <class>/<image>, "
        f"{part}/<class>/<image>, or a benchmark's unpacked files for its {part} set."
    )


def _sources(data: Path, split: str | None, part: Part) -> Iterator[DataSource]:
    """Yield every reading of the data, the likeliest first."""
    if data.is_file() and (archive := ARCHIVES.get(data.name)):
        yield from filter(None, [archive(data.parent)])
    if not data.is_dir():
        return
    for root in _roots(data, split):
        yield from filter(None, (recognise(root) for recognise in _recognisers(split)))
        yield from pickled_sources(root, part)
        # Without a benchmark's class names to look for, only the innermost folder can hold the classes.
        if split is not None:
            yield folders.undivided_folders(root)
    if split is None and folders.subfolders(root):
        yield folders.undivided_folders(root)


def _recognisers(split: str | None) -> tuple[Callable[[Path], DataSource | None], ...]:
    return (
        partial(imagenet_folder, split=split),
        listed_images,
        folders.bertinetto_folders,
        partial(folders.divided_folders, split=split),
        cifar_archive,
        cub_archive,
    )


def _roots(folder: Path, split: str | None, depth: int = 0) -> Iterator[Path]:
    """Yield the folder, then each folder that it may only wrap, the likeliest first."""
    yield folder
    if depth == DEEPEST_WRAPPER:
        return
    children = folders.subfolders(folder)
    if len(children) == 1:
        inner = [child for child in children.values() if not folders.holds_images(child)]
    else:
        starts = () if split is None else WRAPPERS[split] + COMMON_WRAPPERS
        inner = [
            child
            for start in starts
            for name, child in children.items()
            if normalised_name(name).startswith(start)
        ]
    for child in inner:
        yield from _roots(child, split, depth + 1)
