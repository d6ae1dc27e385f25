"""Where cached files live, and how any file is written so that it is never seen half done."""

import filecmp
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from fewsight.errors import FewsightError
from fewsight.progress import say
from fewsight.storage.file_names import first_free, numbered_paths, with_tag
from fewsight.storage.locks import holding, lock_for
from fewsight.storage.partial_files import partial_file, remove_leftovers

DEFAULT_CACHE_GB = 20.0  # the cap on stored tokens
PRIVATE = 0o600


def cache_root() -> Path:
    """Return the folder that is meant to hold the cache. It may be missing or read-only."""
    if root := os.environ.get("FEWSIGHT_CACHE"):
        return Path(root)
    from platformdirs import user_cache_dir

    return Path(user_cache_dir("fewsight", appauthor=False))


def cache_folder(section: str) -> Path:
    """Return the folder for one section of the cache, such as "graphs" or "tokens".

    Where the cache cannot be written, as in a read-only home, it is in the system's temporary folder.
    If that fails too, writing to the folder will fail.
    """
    for root in (cache_root, _temporary_cache_root):
        with suppress(OSError):
            (folder := root() / section).mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK | os.X_OK):
                remove_leftovers(folder)
                return folder
    return cache_root() / section


def _temporary_cache_root() -> Path:
    """Make this user's private folder in the system's temporary one. Later runs find it again."""
    user = 0 if sys.platform == "win32" else os.getuid()  # Windows gives each user a temporary folder
    root = Path(tempfile.gettempdir()) / f"fewsight-cache-{user}"
    with suppress(FileExistsError):
        root.mkdir(0o700)
        say(f"Cannot write to {cache_root()}, so the cache is in {root}. Set FEWSIGHT_CACHE to move it.")
    if root.lstat().st_uid != user:
        raise PermissionError(f"{root} belongs to another user.")
    return root


@contextmanager
def atomic_write(
    path: Path, *, durable: bool = True, keep_earlier: bool = False, check: Callable[[], None] | None = None
) -> Iterator[Path]:
    """Yield a hidden path to write, which takes the place of `path` only if the block finishes.

    A file that is replaced passes on its permissions, and a symbolic link is written through.
    durable: flush to the disk first, so that a power cut cannot leave an empty file either.
    keep_earlier: a different file that is at `path` may hold the user's own work, so copy it aside.
    check: called last, while no other run can replace the file. It refuses by raising.
    """
    if path.exists() and not path.is_file():  # a device or a pipe must never be replaced
        yield path
        return
    path = link_target(path)
    with partial_file(path) as partial:
        partial.touch(PRIVATE if path.exists() else 0o666)
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        with holding(lock_for(path)) if keep_earlier or check else nullcontext():
            if check:
                check()
            if keep_earlier:
                _keep_earlier(path, partial)
            copy_permissions(path, partial)
            partial.replace(path)


def copy_new(source: Path, target: Path) -> bool:
    """Copy a file with its times and permissions, unless the target's name is taken. Returns whether it did.

    Runs take turns by a lock on the name, since not every file system has hard links to claim it with.
    """
    with partial_file(target, lock_for(target)) as partial:
        if os.path.lexists(target):
            return False
        partial.touch(PRIVATE)
        shutil.copyfile(source, partial)
        copy_permissions(source, partial)
        status = source.stat()
        with suppress(PermissionError):  # some network disks keep their own times
            os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
        partial.replace(target)
    return True


def link_target(path: Path) -> Path:
    """Return the file that a symbolic link leads to, or else the path as it was given."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def copy_permissions(source: Path, target: Path) -> None:
    """Let the same people read the target as may read the source, or else fewer."""
    with suppress(OSError):  # no source, or a disk without permissions
        status = source.stat()
        mode = stat.S_IMODE(status.st_mode)
        if sys.platform != "win32":
            try:
                os.chown(target, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
            except OSError:  # the group's rights would go to another group, which gets only everyone's
                target.chmod(mode & (~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3))
                return
        shutil.copystat(source, target)  # on Linux this brings the access control list too
        os.utime(target)


def _keep_earlier(path: Path, new: Path) -> None:
    if path.is_file() and path.stat().st_size and not filecmp.cmp(path, new, shallow=False):
        names = numbered_paths(path, lambda path, number: with_tag(path, f".earlier-{number}"))
        while not copy_new(path, kept := first_free(names)):
            pass
        say(f"The earlier {path.name} is kept as {kept}")


def check_free_space(folder: Path, needed: int, purpose: str) -> None:
    """Refuse work that would fill the disk."""
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise FewsightError(
            f"{purpose} needs {needed / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free. "
            "Free some space, run `fewsight cache clear`, or set FEWSIGHT_CACHE to a folder on another disk."
        )
