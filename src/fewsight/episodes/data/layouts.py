"""Find the data under the path that the user gave, and tell which layout it is in."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from fewsight.episodes.data import folders
from fewsight.episodes.data.archives import CIFAR_ARCHIVE, CUB_ARCHIVE, cifar_archive, cub_archive
from fewsight.episodes.data.download import DOWNLOADS, download_archive
from fewsight.episodes.data.imagenet import imagenet_folder
from fewsight.episodes.data.lists import listed_images
from fewsight.episodes.data.pickles import pickled_sources
from fewsight.episodes.data.source import Source
from fewsight.episodes.data.splits import Part, every_class, plain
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


def find_source(data: Path, split: str | None, part: Part, download: bool) -> Source:
    if data.name in (CIFAR_ARCHIVE, CUB_ARCHIVE) and data.is_file():
        own = cifar_archive(data.parent) if data.name == CIFAR_ARCHIVE else cub_archive(data.parent)
        return _first_fit(data, [own] if own else [], split)
    if data.is_file():
        raise FewsightError(
            f"{data} is a file. Give the folder that holds the data, unpacked if it is an archive."
        )
    if download and not any(_fits(source, split) for source in _sources(data, split, part)):
        download_archive(split, data)
    if not data.exists():
        raise FewsightError(f"{data} does not exist.{_download_hint(split)}")
    return _first_fit(data, _sources(data, split, part), split)


def _first_fit(data: Path, sources: Iterable[Source], split: str | None) -> Source:
    others: list[str] = []
    for source in sources:
        if _fits(source, split):
            return source
        others += source.splits
    if others:
        raise FewsightError(f"{data} holds {' and '.join(dict.fromkeys(others))}, not {split}.")
    raise FewsightError(
        f"Found no {split or 'class folders or benchmark'} data in {data}, which holds "
        f"{listing(sorted(path.name for path in data.iterdir())) or 'nothing'}. Expected <class>/<image>, "
        f"{{train,val,test}}/<class>/<image>, or a benchmark's unpacked files for the part wanted.{_download_hint(split)}"
    )


def _fits(source: Source, split: str | None) -> bool:
    return split is None or not source.splits or split in source.splits


def _download_hint(split: str | None) -> str:
    return " Add --download to fetch it." if split in DOWNLOADS else ""


def _sources(data: Path, split: str | None, part: Part) -> Iterator[Source]:
    """Every reading of the data, the likeliest first."""
    if not data.is_dir():
        return
    for root in _roots(data, split):
        yield from filter(None, (recognise(root) for recognise in _recognisers(split)))
        yield from pickled_sources(root, part)
        if split is not None and _holds_classes_of(split, root):
            yield folders.undivided_folders(root)
    if split is None and folders.subfolders(root):
        yield folders.undivided_folders(root)


def _recognisers(split: str | None) -> tuple[Callable[[Path], Source | None], ...]:
    return (
        partial(imagenet_folder, split=split),
        listed_images,
        folders.bertinetto_folders,
        partial(folders.divided_folders, split=split),
        cifar_archive,
        cub_archive,
    )


def _holds_classes_of(split: str, root: Path) -> bool:
    # CIFAR-100's class "train" proves nothing.
    return not folders.subfolders(root).keys().isdisjoint(every_class(split) - {"train"})


def _roots(folder: Path, split: str | None, depth: int = 0) -> Iterator[Path]:
    """The folder, then each folder that it may only wrap, the likeliest first."""
    yield folder
    if depth == DEEPEST_WRAPPER:
        return
    children = folders.subfolders(folder)
    if len(children) == 1:
        inner = [child for child in children.values() if not folders.holds_images(child)]
    else:
        starts = () if split is None else WRAPPERS[split] + COMMON_WRAPPERS
        inner = [
            child for start in starts for name, child in children.items() if plain(name).startswith(start)
        ]
    for child in inner:
        yield from _roots(child, split, depth + 1)
