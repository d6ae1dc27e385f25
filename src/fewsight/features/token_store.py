"""Tokens on disk: one float16 file for each image and readout, with a cap on the whole."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewsight.features.extractor import FeatureSpec
from fewsight.storage import DEFAULT_CACHE_GB, cache_folder
from fewsight.storage.cache_entries import CHECKSUM_BYTES, read_entry, write_entry
from fewsight.storage.partial_files import WORK_FILE, partial_file, remove, remove_leftovers

HEADER_BYTES = 128  # of a .npy file with few dimensions
BYTES_BESIDE_TOKENS = HEADER_BYTES + CHECKSUM_BYTES


class TokenStore(NamedTuple):
    root: Path
    cap: int  # bytes


@contextmanager
def open_store(cap_gb: float = DEFAULT_CACHE_GB, keep: bool = True) -> Iterator[TokenStore]:
    """Yield the shared store or, without `keep`, an empty one that goes when the block ends."""
    shared, cap = cache_folder("tokens"), int(cap_gb * 1e9)
    if keep:
        yield TokenStore(shared, cap)
        return
    # Beside the shared store, as the system's temporary folder may be small or in memory.
    with partial_file(shared / "temporary") as folder:
        folder.mkdir(0o700)
        yield TokenStore(folder, cap)


class TokenFolder(NamedTuple):
    """The entries of one readout, made with one backbone, preprocessing and precision."""

    folder: Path

    @classmethod
    def of(cls, store: TokenStore, spec: FeatureSpec, runtime: str) -> "TokenFolder":
        key = spec.key(runtime)[:16]
        # The rest of the name is for people, in `fewsight cache list`.
        label = f"{spec.backbone[:60]}_{spec.names[0]}_{spec.preprocessing.transform}_{spec.precision}"
        new = store.root / f"{re.sub(r'[^A-Za-z0-9_.-]', '-', label)}_{key}"
        return cls(min(store.root.glob(f"*_{key}"), default=new))

    def claim(self, digest: str) -> bool:
        """Tell whether the entry exists. If so it now counts as just used."""
        try:
            os.utime(self.path(digest))
        except OSError:
            return False
        return True

    def read(self, digest: str) -> np.ndarray | None:
        """Return an image's tokens, read-only, or None if they are missing. A damaged entry is dropped."""
        if (content := read_entry(self.path(digest))) is None:
            with suppress(OSError):
                remove(self.path(digest))
            return None
        shape, dtype = _parse_header(bytes(content[:HEADER_BYTES]))
        return np.frombuffer(content[HEADER_BYTES:], dtype).reshape(shape)

    def write(self, digest: str, tokens: np.ndarray) -> None:
        """Store an image's tokens as a .npy file, followed by its checksum."""
        np.save(file := io.BytesIO(), np.ascontiguousarray(tokens))
        write_entry(self.path(digest), file.getbuffer())

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest}.npy"


@lru_cache
def _parse_header(header: bytes) -> tuple[tuple[int, ...], np.dtype]:
    """Parse each header once. The time that this saves pays for the checksums."""
    np.lib.format.read_magic(file := io.BytesIO(header))
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    return shape, dtype


def make_room(store: TokenStore, wanted: int, keep: set[Path]) -> int:
    """Evict the least recently used entries until `wanted` more bytes fit. Returns the bytes that fit."""
    entries = []
    # The temporary store of another run has a cap of its own.
    for folder in (folder for folder in store.root.iterdir() if not WORK_FILE.fullmatch(folder.name)):
        remove_leftovers(folder)
        for path in folder.rglob("*.npy"):
            with suppress(FileNotFoundError):  # another run may be evicting too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
    room = store.cap - sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if room >= wanted:
            break
        if path not in keep:
            remove(path)
            room += size
    return max(0, min(room, wanted))
