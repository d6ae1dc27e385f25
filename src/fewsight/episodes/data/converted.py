"""Pickles and archives, converted once into a file that is mapped into memory."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from filelock import FileLock

from fewsight.episodes.data.source import Classes, LazyImages
from fewsight.errors import FewsightError
from fewsight.progress import working
from fewsight.storage import atomic_write, cache_folder, check_free_space

# Raise this whenever a reader would now store other bytes or names for the same source.
FORMAT_VERSION = 1

# A class name with uint8 (H, W, 3) RGB pixels, or with the bytes of an encoded file.
LabelledImages = Iterable[tuple[str, np.ndarray | bytes]]


def converted(
    sources: Sequence[Path],
    read: Callable[[], LabelledImages],
    size: int,
    selection: Collection[str] = (),
) -> Classes:
    """The images that `read` yields from the source files, from the cache after the first time.

    size: about how many bytes they take. selection: the classes that `read` keeps, if not all.
    """
    folder = cache_folder("datasets")
    key = _key(sources, selection)
    images, index = folder / f"{key}.bin", folder / f"{key}.npz"
    with FileLock(folder / f"{key}.lock"):
        if not (images.is_file() and index.is_file()):
            check_free_space(folder, size, f"Converting {sources[0].name}")
            with working(f"Converting {sources[0].name}, once"):
                _write(read(), images, index)
        with np.load(index) as stored:
            names, counts, records = stored["names"], stored["counts"], stored["records"]
    by_class = np.split(records, np.cumsum(counts))[:-1]
    load = partial(_stored_image, images)
    return {str(name): LazyImages(rows, load) for name, rows in zip(names, by_class, strict=True)}


def check_pixels(images: object, name: object) -> None:
    """Refuse anything but uint8 (N, H, W, 3)."""
    dtype, shape = getattr(images, "dtype", None), getattr(images, "shape", ())
    if dtype != np.uint8 or len(shape) != 4 or shape[-1:] != (3,):
        found = type(images).__name__ if dtype is None else f"{dtype} of shape {shape}"
        raise FewsightError(f"The images in {name} should be uint8 of shape (N, H, W, 3), not {found}.")


def _key(sources: Sequence[Path], selection: Collection[str]) -> str:
    # The change time catches an edit that keeps the size and puts the old modification time back.
    stamps = [
        (str(path.resolve()), (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for path in sources
    ]
    return hashlib.sha256(json.dumps([FORMAT_VERSION, stamps, sorted(selection)]).encode()).hexdigest()[:32]


def _write(labelled: LabelledImages, images: Path, index: Path) -> None:
    # A record is start, stop, height, width. An encoded file has height 0.
    records: dict[str, list[tuple[int, int, int, int]]] = {}
    with atomic_write(images) as unfinished, unfinished.open("wb") as file:
        for name, image in labelled:
            start = file.tell()
            file.write(image if isinstance(image, bytes) else image.tobytes())
            height, width = (0, 0) if isinstance(image, bytes) else image.shape[:2]
            records.setdefault(name, []).append((start, file.tell(), height, width))
    with atomic_write(index) as unfinished, unfinished.open("wb") as file:
        np.savez(
            file,
            names=np.array(list(records), dtype=str),
            counts=np.array([len(rows) for rows in records.values()], dtype=np.int64),
            records=np.array([row for rows in records.values() for row in rows], dtype=np.int64),
        )


def _stored_image(path: Path, record: np.ndarray) -> np.ndarray | bytes:
    start, stop, height, width = record
    stored = _memory_map(path)[start:stop]
    return stored.reshape(height, width, 3) if height else stored.tobytes()


@cache
def _memory_map(path: Path) -> np.ndarray:
    """Opened by each process for itself, so a class is sent to a worker without its pixels."""
    return np.asarray(np.memmap(path, dtype=np.uint8, mode="r"))
