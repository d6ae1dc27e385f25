"""Keep the trash small, and never delete the only copy of a file unless the user says so."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from fewsight.errors import FewsightError
from fewsight.images import UnreadableImage, content_hash
from fewsight.images.finding import real_path
from fewsight.storage.partial_files import WORK_FILE, remove
from fewsight.workspace.folder import File
from fewsight.workspace.history import RECORDS, forget
from fewsight.workspace.identity import ContentHashes
from fewsight.workspace.names import MARKS, TRASH

MOST_BYTES = 2_000_000_000


class TrashFull(FewsightError):
    pass


class Trash:
    """The folders that edits have left in the trash. `live` is the files that the page shows."""

    def __init__(self, root: Path, hashes: ContentHashes) -> None:
        self._folder, self._hashes = root / TRASH, hashes
        self._measured: dict[tuple[Path, int], int] = {}

    def size(self) -> int:
        """Add up the bytes of the user's files. An edit's folder is measured again if its record changed."""
        keys = [(place, place.stat().st_mtime_ns) for place in self._places()]
        self._measured = {
            key: self._measured[key]
            if key in self._measured
            else sum(path.lstat().st_size for path in _files_in(key[0]))
            for key in keys
        }
        return sum(self._measured.values())

    def check_room(self) -> None:
        if (size := self.size()) > MOST_BYTES:
            raise TrashFull(f"The trash holds {size / 1e9:.1f} GB, and is full. Empty it, then try again.")

    def only_copies(self, live: Iterable[File], places: Iterable[Path] | None = None) -> list[Path]:
        """List the files in the trash that no live file equals, byte for byte."""
        by_size = defaultdict(list)
        for file in live:
            by_size[file.size].append(file)
        by_hash = {self._hashes.known(file): file for files in by_size.values() for file in files}
        by_name = {(file.size, file.path.name): file for files in by_size.values() for file in files}

        def has_twin(path: Path) -> bool:
            with suppress(OSError, UnreadableImage):
                if (size := path.stat().st_size) in by_size:
                    twin = by_hash.get(content_hash(path)) or by_name.get((size, path.name))
                    if twin and not real_path(twin.path).is_relative_to(self._folder):
                        return filecmp.cmp(path, twin.path, shallow=False)
            return False

        chosen = self._places() if places is None else places
        return [path for place in chosen for path in _files_in(place) if not has_twin(path)]

    def empty(self, places: Iterable[Path] | None = None, keep: Iterable[Path] = ()) -> None:
        """Forget these edits, or all, and delete their files apart from those to keep."""
        kept = set(keep)
        for place in self._places() if places is None else places:
            forget(place)
            for folder, subfolders, names in os.walk(place, topdown=False):
                for path in (Path(folder, name) for name in (*names, *subfolders)):
                    if path not in kept and (path.is_symlink() or not path.is_dir()):
                        remove(path)
                with suppress(OSError):  # it holds a file that is kept
                    Path(folder).rmdir()
        self._measured = {}

    def _places(self) -> list[Path]:
        return [place for place in self._folder.glob("*") if place.is_dir() and not place.is_symlink()]


def _files_in(place: Path) -> Iterator[Path]:
    """Yield the user's files in an edit's folder: all but its record, its marks and half-written files."""
    for folder, _, names in os.walk(place):
        if Path(folder) != place / "files" / MARKS:
            own = RECORDS if Path(folder) == place else ()
            yield from (
                Path(folder, name) for name in names if not (name in own or WORK_FILE.fullmatch(name))
            )
