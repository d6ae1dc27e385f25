"""Edits to a folder as lists of moves, so that each is undone by moving back and nothing is ever deleted."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from fewsight.errors import FewsightError
from fewsight.storage import atomic_write
from fewsight.storage.partial_files import WORK_FILE, remove_leftovers
from fewsight.workspace.names import INBOX, free_path

RECORD = "edit.json"


class Edit:
    """One change to the served folder, as moves that can be undone.

    New things are first made in the edit's part of the trash, which is where undoing puts them.
    """

    def __init__(self, root: Path, trash: Path) -> None:
        self._root, self._trash = root, trash
        self._taken: set[Path] = set()
        self.moves: list[tuple[Path, Path]] = []
        self.subject: str | None = None  # the id of the one picture that it is about

    def move(self, path: Path, target: Path) -> None:
        self.moves.append((path, _destination(path, target, self._taken)))

    def discard(self, path: Path) -> None:
        self.move(path, self._in_trash(path))

    def write(self, target: Path, content: bytes) -> None:
        staged = free_path(self._in_trash(target), self._taken)
        with atomic_write(staged) as partial:
            partial.write_bytes(content)
        self.move(staged, target)

    def make_folder(self, target: Path) -> None:
        staged = self._trash / "new folder"
        staged.mkdir(parents=True)
        self.move(staged, target)

    def _in_trash(self, path: Path) -> Path:
        return self._trash / "files" / path.relative_to(self._root)


class History:
    def __init__(self, root: Path, trash: Path) -> None:
        self._root, self._trash = root, trash
        # A killed server may have been writing in either, in a folder that nothing writes to again.
        for folder, _, names in chain(os.walk(trash), os.walk(root / INBOX)):
            if any(map(WORK_FILE.fullmatch, names)):
                remove_leftovers(Path(folder))

    @contextmanager
    def edit(self, description: str) -> Iterator[Edit]:
        """Record an edit and then make its moves, so that an edit that was cut short can be undone too."""
        place = self._new_place()
        yield (edit := Edit(self._root, place))
        if edit.moves:
            moves = [[path.relative_to(self._root).as_posix() for path in move] for move in edit.moves]
            record = {"description": description, "subject": edit.subject, "moves": moves}
            with atomic_write(place / RECORD) as partial:
                partial.write_text(json.dumps(record))
            for path, target in edit.moves:
                _move(path, target)

    @property
    def last(self) -> str | None:
        """Describe what undoing would take back."""
        record = self._last_record()
        return json.loads(record.read_text())["description"] if record else None

    def undo(self) -> str | None:
        """Undo the last edit, and return its subject."""
        if not (record := self._last_record()):
            raise FewsightError("There is nothing to undo.")
        edit = json.loads(record.read_text())
        for names in reversed(edit["moves"]):
            origin, now = map(self._inside, names)
            if os.path.lexists(now):
                _move(now, _destination(now, origin, set()))
        record.unlink()
        return edit.get("subject")

    def _inside(self, name: str) -> Path:
        """Resolve a recorded name, refusing one outside the folder: a record may come from elsewhere."""
        if not (path := Path(os.path.normpath(self._root / name))).is_relative_to(self._root):
            raise FewsightError(f"The record of the last edit in {self._trash} leads out of the folder.")
        return path

    def _last_record(self) -> Path | None:
        records = (place / RECORD for place in sorted(self._trash.glob("*"), reverse=True))
        return next(filter(Path.is_file, records), None)

    def _new_place(self) -> Path:
        """Name a folder in the trash: numbered, since clocks can go back, and dated for whoever looks."""
        number = 1 + max((int(place.name[:6]) for place in self._trash.glob("[0-9]" * 6 + "*")), default=0)
        return self._trash / f"{number:06} {datetime.now(UTC):%Y-%m-%d}"


def _destination(path: Path, target: Path, taken: set[Path]) -> Path:
    """Choose a free path for a move. On a disk that ignores case, a respelt name counts as free."""
    is_respelt = str(path).casefold() == str(target).casefold() and target.exists() and path.samefile(target)
    return target if is_respelt else free_path(target, taken)


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target)  # a rename, unless a class folder is a link to another disk
