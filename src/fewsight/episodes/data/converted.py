"""Pickles and archives, converted once into a file that is mapped into memory."""

import hashlib
import io
import json
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewsight.episodes.data.source import Classes, LazyImages
from fewsight.errors import FewsightError
from fewsight.progress import working
from fewsight.storage import cache_folder, check_free_space
from fewsight.storage.cache_entries import read_entry, write_entry, writing_to_cache
from fewsight.storage.locks import holding, lock_for
from fewsight.storage.stamps import file_stamp

# Raise this whenever a reader would now store other bytes or names for the same source.
FORMAT_VERSION = 2

# A class name with uint8 (H, W, 3) RGB pixels, or with the bytes of an encoded file.
LabelledImages = Iterable[tuple[str, np.ndarray | bytes]]


class _Index(NamedTuple):
    names: np.ndarray  # (classes,)
    counts: np.ndarray  # (classes,)
    records: np.ndarray  # (images, 4): start, stop, height, width. An encoded file has height 0.
    checksum: np.ndarray  # (): the CRC-32 of the file of images


def converted(
    sources: Sequence[Path],
    read: Callable[[], LabelledImages],
    size: int,
    selection: Collection[str] = (),
) -> Classes:
    """Return the images that `read` yields from the source files, from the cache after the first time.

    size: about how many bytes they take. selection: the classes that `read` keeps, if not all.
    """
    folder = cache_folder("datasets")
    key = _key(sources, selection)
    images, index_path = folder / f"{key}.bin", folder / f"{key}.npz"
    with holding(lock_for(images)):
        if not (index := _verified_index(images, index_path)):
            check_free_space(folder, size, f"Converting {sources[0].name}")
            with working(f"Converting {sources[0].name}, once"):
                index = _write(read(), images, index_path)
    by_class = np.split(index.records, np.cumsum(index.counts))[:-1]
    load = partial(_stored_image, images)
    return {str(name): LazyImages(rows, load) for name, rows in zip(index.names, by_class, strict=True)}


def check_pixels(images: object, name: object) -> None:
    """Refuse anything but uint8 (N, H, W, 3)."""
    dtype, shape = getattr(images, "dtype", None), getattr(images, "shape", ())
    if dtype != np.uint8 or len(shape) != 4 or shape[-1:] != (3,):
        found = type(images).__name__ if dtype is None else f"{dtype} of shape {shape}"
        raise FewsightError(f"The images in {name} should be uint8 of shape (N, H, W, 3), not {found}.")


def _key(sources: Sequence[Path], selection: Collection[str]) -> str:
    stamps = [(str(path.resolve()), *stamp.across_runs) for path in sources if (stamp := file_stamp(path))]
    return hashlib.sha256(json.dumps([FORMAT_VERSION, stamps, sorted(selection)]).encode()).hexdigest()[:32]


def _verified_index(images: Path, index_path: Path) -> _Index | None:
    """Return the index if both it and the images are as they were written."""
    if (content := read_entry(index_path)) is None:
        return None
    with np.load(io.BytesIO(content)) as stored:
        index = _Index(**stored)
    with suppress(OSError), images.open("rb") as file:
        checksum = 0
        while piece := file.read(1 << 20):  # in pieces, as it may be larger than the memory
            checksum = zlib.crc32(piece, checksum)
        return index if checksum == index.checksum else None
    return None


def _write(labelled: LabelledImages, images: Path, index_path: Path) -> _Index:
    records: dict[str, list[tuple[int, int, int, int]]] = {}
    checksum = 0
    _memory_map.cache_clear()  # it may map the damaged file that this replaces
    with writing_to_cache(images) as file:
        for name, image in labelled:
            start, content = file.tell(), image if isinstance(image, bytes) else image.tobytes()
            file.write(content)
            checksum = zlib.crc32(content, checksum)
            height, width = (0, 0) if isinstance(image, bytes) else image.shape[:2]
            records.setdefault(name, []).append((start, file.tell(), height, width))
    index = _Index(
        names=np.array(list(records), dtype=str),
        counts=np.array([len(rows) for rows in records.values()], dtype=np.int64),
        records=np.array([row for rows in records.values() for row in rows], dtype=np.int64),
        checksum=np.array(checksum, dtype=np.int64),
    )
    np.savez(packed := io.BytesIO(), **index._asdict())
    write_entry(index_path, packed.getbuffer())
    return index


def _stored_image(path: Path, record: np.ndarray) -> np.ndarray | bytes:
    start, stop, height, width = record
    stored = _memory_map(path)[start:stop]
    return stored.reshape(height, width, 3) if height else stored.tobytes()


@cache
def _memory_map(path: Path) -> np.ndarray:
    """Map the file once per process, so that a class is sent to a worker without its pixels."""
    return np.asarray(np.memmap(path, dtype=np.uint8, mode="r"))
