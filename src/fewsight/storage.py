"""Where cached files live, and how any file is written so that it is never seen half done."""

import filecmp
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from fewsight.errors import FewsightError
from fewsight.progress import say

DEFAULT_CACHE_GB = 20.0  # the cap on stored tokens


def cache_root() -> Path:
    """Return the folder that is meant to hold the cache. It may be missing or read-only."""
    if root := os.environ.get("FEWSIGHT_CACHE"):
        return Path(root)
    from platformdirs import user_cache_dir

    return Path(user_cache_dir("fewsight", appauthor=False))


def cache_folder(section: str) -> Path:
    """Return a writable folder for one section of the cache, such as "graphs" or "tokens".

    Where the cache cannot be written, as in a read-only home, it is in the system's temporary folder.
    """
    folder = cache_root() / section
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK | os.X_OK):
            return folder
    folder = temporary_cache_root() / section
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def temporary_cache_root() -> Path:
    """Make this user's private folder in the system's temporary one. Later runs find it again."""
    user = 0 if sys.platform == "win32" else os.getuid()  # Windows gives each user a temporary folder
    root = Path(tempfile.gettempdir()) / f"fewsight-cache-{user}"
    with suppress(FileExistsError):
        root.mkdir(0o700)
        say(f"Cannot write to {cache_root()}, so the cache is in {root}. FEWSIGHT_CACHE moves it.")
    if root.lstat().st_uid != user:
        raise FewsightError(
            f"Cannot write to {cache_root()}, and {root} belongs to another user. "
            "Set FEWSIGHT_CACHE to a folder that you can write to."
        )
    return root


@contextmanager
def atomic_write(path: Path, *, durable: bool = True, keep_earlier: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write, which takes the place of `path` only if the block finishes.

    durable: flush to the disk first, so that a power cut cannot leave an empty file either.
    keep_earlier: a different file that is at `path` may hold the user's own work, so copy it aside.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        if keep_earlier:
            _keep_earlier(path, partial)
        partial.replace(path)
    except OSError as error:
        if error.filename == str(partial):  # a name that means nothing to the user
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def free_name(path: Path, tag: str) -> Path:
    """Such as labels.earlier-1.csv, with the first number that is not taken."""
    candidates = (path.with_stem(f"{path.stem}.{tag}-{number}") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def _keep_earlier(path: Path, new: Path) -> None:
    if path.is_file() and path.stat().st_size and not filecmp.cmp(path, new, shallow=False):
        say(f"The earlier {path.name} is kept as {shutil.copy2(path, free_name(path, 'earlier'))}")


def check_free_space(folder: Path, needed: int, purpose: str) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise FewsightError(
            f"{purpose} needs {needed / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free. "
            "Free some space, run `fewsight cache clear`, or set FEWSIGHT_CACHE to a folder on another disk."
        )
