"""Files in the cache that end in a checksum, so that a damaged one counts as missing.

The checksum is CRC-32: it guards against accidents, and is several times faster than SHA-256.
"""

import mmap
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fewsight.storage import cache_root
from fewsight.storage.partial_files import partial_file, remove

Bytes = bytes | bytearray | memoryview
CHECKSUM_BYTES = 4


def checksum(key: bytes, content: Bytes) -> bytes:
    """Sum the content together with its key, so that one entry cannot pass for another."""
    return zlib.crc32(content, zlib.crc32(key)).to_bytes(CHECKSUM_BYTES)


def verified(key: bytes, sealed: Bytes) -> memoryview | None:
    """Return what comes before the checksum at the end, or None if the two do not match."""
    content = memoryview(sealed)[:-CHECKSUM_BYTES]
    return content if checksum(key, content) == sealed[-CHECKSUM_BYTES:] else None


@contextmanager
def writing_to_cache(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that then takes the place of whatever is at the path, permissions and all.

    It is not flushed to the disk, so its reader must verify it.
    """
    with partial_file(path) as partial:
        with partial.open("wb") as file:
            yield file
        if path.is_dir():
            remove(path)
        partial.replace(path)


def write_entry(path: Path, content: Bytes) -> None:
    """Store the content if that is possible. An entry only saves time, so a full disk is no error."""
    with suppress(OSError), writing_to_cache(path) as file:
        file.write(content)
        file.write(checksum(_key(path), content))


def read_entry(path: Path, *, mapped: bool = False) -> memoryview | None:
    """Return the content, or None if the entry is missing or damaged.

    mapped: map the file instead of copying it. The view is then writable (copy on write), starts on a page,
    and holds the file open for as long as it lives. A damaged file is let go at once.
    """
    content = _read(path, mapped)
    # A cache that was filled and then made read-only, as in a container image, still serves.
    if content is None and not path.is_relative_to(root := cache_root()):
        return _read(root / path.parent.name / path.name, mapped)
    return content


def _read(path: Path, mapped: bool) -> memoryview | None:
    with (
        suppress(OSError, ValueError),
        path.open("rb", buffering=0) as file,
    ):  # an empty file cannot be mapped
        sealed = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if mapped else file.read()
        return verified(_key(path), memoryview(sealed))
    return None


def _key(path: Path) -> bytes:
    return os.fsencode(f"{path.parent.name}/{path.name}")
