"""Tokens on disk: one float16 file for each image and readout, with a cap on the whole."""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from fewsight.encoder import Hardware, Readout
from fewsight.images import Preprocessing
from fewsight.storage import DEFAULT_CACHE_GB, atomic_write, cache_folder

STORE_VERSION = 1  # raise it when the same settings would give other pixels or tokens
HEADER_BYTES = 128


class Store(NamedTuple):
    root: Path
    cap: int  # bytes


@contextmanager
def open_store(cap_gb: float = DEFAULT_CACHE_GB, keep: bool = True) -> Iterator[Store]:
    """The shared store or, without `keep`, an empty one that goes when the block ends."""
    shared, cap = cache_folder("tokens"), int(cap_gb * 1e9)
    if keep:
        yield Store(shared, cap)
        return
    # Beside the shared store, as the system's temporary folder may be small or in memory.
    with TemporaryDirectory(prefix="temporary-", dir=shared, ignore_cleanup_errors=True) as folder:
        yield Store(Path(folder), cap)


class Shelf(NamedTuple):
    """The entries of one readout, made with one backbone, preprocessing and precision."""

    folder: Path

    @classmethod
    def of(
        cls,
        store: Store,
        name: str,
        sha256: str,
        preprocessing: Preprocessing,
        hardware: Hardware,
        readout: Readout,
    ) -> "Shelf":
        made_with = (sha256, preprocessing, hardware.precision, hardware.runtime, STORE_VERSION)
        key = hashlib.sha256(repr((made_with, readout.name)).encode()).hexdigest()[:16]
        # The rest of the name is for people, in `fewsight cache list`.
        label = f"{name[:60]}_{readout.name}_{preprocessing.transform}_{hardware.precision}"
        new = store.root / f"{re.sub(r'[^A-Za-z0-9_.-]', '-', label)}_{key}"
        return cls(min(store.root.glob(f"*_{key}"), default=new))

    def claim(self, digest: str) -> bool:
        """Whether the entry exists. If so it now counts as just used."""
        try:
            os.utime(self.path(digest))
        except FileNotFoundError:
            return False
        return True

    def read(self, digest: str) -> np.ndarray | None:
        try:
            return np.load(self.path(digest))
        except (FileNotFoundError, ValueError, EOFError):  # evicted, or cut short by a power failure
            self.path(digest).unlink(missing_ok=True)
            return None

    def write(self, digest: str, tokens: np.ndarray) -> None:
        with atomic_write(self.path(digest), durable=False) as partial, partial.open("wb") as file:
            np.save(file, tokens)

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest}.npy"


def make_room(store: Store, wanted: int, keep: set[Path]) -> int:
    """Evict the least recently used entries until `wanted` more bytes fit. Gives the bytes that fit."""
    entries = []
    for path in chain(store.root.rglob("*.npy"), store.root.rglob("*.partial")):
        with suppress(FileNotFoundError):  # another run may be evicting too
            status = path.stat()
            if path.suffix == ".npy" or status.st_mtime < time.time() - 3600:  # or it is being written
                entries.append((status.st_mtime_ns, status.st_size, path))
    room = store.cap - sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if room >= wanted:
            break
        if path not in keep:
            path.unlink(missing_ok=True)
            room += size
    return max(0, min(room, wanted))
