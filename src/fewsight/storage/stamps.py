"""Tell whether a file has changed, without reading it."""

import os
from typing import NamedTuple


class Stamp(NamedTuple):
    """A file's metadata. Two stamps of one path are equal if the file has stayed as it was."""

    size: int
    modified: int
    changed: int  # it catches an edit that keeps the size and puts the old modification time back
    inode: int

    @property
    def across_runs(self) -> tuple[int, int, int]:
        """Give the part to store: some network file systems number their inodes afresh at each mount."""
        return self.size, self.modified, self.changed

    @property
    def across_moves(self) -> tuple[int, int]:
        """Give the part that also survives moving the file away and back."""
        return self.size, self.modified


def file_stamp(path: str | os.PathLike[str]) -> Stamp | None:
    """Return the file's stamp, or None if there is no file to be reached at the path."""
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path would take longer than the call)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
