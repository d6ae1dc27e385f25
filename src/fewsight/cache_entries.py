"""Files in the cache that end in a checksum, so that a damaged one counts as missing.

    path = cache_folder("graphs") / name
    if (content := read_entry(path, mapped=True)) is None:
        write_entry(path, content := make())

The checksum is CRC-32: it guards against accidents, and is several times faster than SHA-256.
"""

import mmap
import os
import zlib
from contextlib import suppress
from pathlib import Path

from fewsight.storage import atomic_write, cache_root

Bytes = bytes | bytearray | memoryview
CHECKSUM_BYTES = 4


def checksum(key: bytes, content: Bytes) -> bytes:
    """Sum the content together with its key, so that one entry cannot pass for another."""
    return zlib.crc32(content, zlib.crc32(key)).to_bytes(CHECKSUM_BYTES)


def verified(key: bytes, sealed: Bytes) -> memoryview | None:
    """Return what comes before the checksum at the end, or None if the two do not match."""
    content = memoryview(sealed)[:-CHECKSUM_BYTES]
    return content if checksum(key, content) == sealed[-CHECKSUM_BYTES:] else None


def write_entry(path: Path, content: Bytes) -> None:
    """Store the content if that is possible. An entry only saves time, so a full disk is no error."""
    with suppress(OSError), atomic_write(path, durable=False) as partial, partial.open("wb") as file:
        file.write(content)
        file.write(checksum(_key(path), content))


def read_entry(path: Path, *, mapped: bool = False) -> memoryview | None:
    """Return the content, or None if the entry is missing or damaged.

    mapped: map the file instead of copying it. The view is then writable (copy on write), starts on a page,
    and holds the file open for as long as it lives. A damaged file is let go at once.
    """
    # A cache that was filled and then made read-only, as in a container image, still serves.
    for candidate in dict.fromkeys([path, cache_root() / path.parent.name / path.name]):
        with suppress(OSError, ValueError), candidate.open("rb") as file:  # an empty file cannot be mapped
            sealed = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if mapped else file.read()
            content = verified(_key(path), memoryview(sealed))
            if content is not None:
                return content
    return None


def _key(path: Path) -> bytes:
    return os.fsencode(f"{path.parent.name}/{path.name}")
