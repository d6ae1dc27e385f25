"""Hidden files for work in progress, and the removal of those that a killed run left.

`.NAME.partial` is in use for exactly as long as `.NAME.lock` is held. The lock is a file of its own, because
on Windows and SMB a locked file can be neither written through another handle nor renamed.
"""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fewsight.storage.locks import holding

WORK_FILE = re.compile(r"\.[0-9a-f]{16}\.(partial|lock)")
NAMES_LISTED_PER_WRITE = 100  # on average, so that filling a folder takes linear time

_writes_until_sweep: dict[Path, int] = {}  # only for large folders


@contextmanager
def partial_file(path: Path, lock_file: Path | None = None) -> Iterator[Path]:
    """Yield an unused hidden path beside `path`, and delete whatever is still there when the block ends.

    lock_file: a lock to hold meanwhile, from `lock_for`. By default it is one that nobody else waits for.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep_now_and_then(path.parent)
    lock_file = lock_file or path.with_name(f".{secrets.token_hex(8)}.lock")
    partial = lock_file.with_suffix(".partial")
    try:
        with holding(lock_file):
            try:
                remove(partial)  # a killed holder of the same lock may have left it
                yield partial
            finally:
                remove(partial)
    except OSError as error:
        if str(error.filename) in (str(partial), str(lock_file)):  # names that mean nothing to the user
            error.filename = str(path)
        raise


def remove_leftovers(folder: Path) -> int:
    """Delete the partial files and locks that no living run holds. Returns how many names the folder has."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a Path for each name would take several times as long)
    except OSError:
        return 0
    for lock_file in {(folder / name).with_suffix(".lock") for name in filter(WORK_FILE.fullmatch, names)}:
        with suppress(OSError), holding(lock_file, timeout=0):
            remove(lock_file.with_suffix(".partial"))
    return len(names)


def remove(path: Path) -> None:
    """Delete a file or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _sweep_now_and_then(folder: Path) -> None:
    writes = _writes_until_sweep.pop(folder, 0) or 1 + remove_leftovers(folder) // NAMES_LISTED_PER_WRITE
    if writes > 1:
        _writes_until_sweep[folder] = writes - 1
