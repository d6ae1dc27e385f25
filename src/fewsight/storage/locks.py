"""Locks between processes. The system releases those of a process that is killed."""

import hashlib
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

POLL_SECONDS = 0.005


def lock_for(path: Path, purpose: str = "replace") -> Path:
    """Name the hidden lock file beside a path. Names that some disks take for the same one share it."""
    name = unicodedata.normalize("NFC", path.name).casefold()
    return path.with_name(f".{hashlib.sha256(os.fsencode(f'{purpose} {name}')).hexdigest()[:16]}.lock")


@contextmanager
def holding(lock_file: Path, timeout: float = -1) -> Iterator[None]:
    """Hold a lock, and leave no file behind. Raises TimeoutError; by default it waits as long as it takes."""
    from filelock import FileLock

    with FileLock(lock_file).acquire(timeout, poll_interval=POLL_SECONDS):
        try:
            yield
        finally:
            # Deleted while held, or it might be the next run's. Windows refuses, and deletes it on release.
            with suppress(OSError):
                lock_file.unlink()
