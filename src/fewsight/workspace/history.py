"""Edits to a folder as named lists of moves, each made, undone and redone whole or not at all.

Every edit has a folder in the trash. New things are first made there, and removed things go there, so no
edit ever deletes or replaces a file. The name of its record tells whether it is done.
"""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from fewsight.errors import FewsightError
from fewsight.images.finding import is_junk
from fewsight.storage import atomic_write, copy_new
from fewsight.storage.partial_files import remove
from fewsight.workspace.names import HIDDEN, TRASH, free_path

DONE, UNDONE, UNDER_WAY = RECORDS = "edit.json", "undone.json", "under-way.json"
NEW_FOLDER = "new folder"
MOST_EDITS = 200  # that can be undone


class Blocked(FewsightError):
    """A change by hand is in the way of an edit's moves."""


class Outdated(FewsightError):
    """The client asked about an edit that is no longer the next one."""


class Move(NamedTuple):
    source: Path
    target: Path
    size: int | None  # of a file, to tell it from another that is later put in its place

    def reversed(self) -> "Move":
        return Move(self.target, self.source, self.size)


class Record(NamedTuple):
    place: Path  # the edit's folder in the trash
    id: str
    description: str
    subject: str | None  # the id of the first picture that it is about
    moves: list[list[str]]  # from and to, relative to the served folder
    sizes: list[int | None]


class Edit:
    """One change to the served folder, while it is being planned."""

    def __init__(self, root: Path, place: Path) -> None:
        self._root, self._place = root, place
        self._taken: set[Path] = set()
        self.id, self.description = secrets.token_hex(8), ""
        self.subject: str | None = None
        self.moves: list[Move] = []

    def move(self, path: Path, target: Path) -> None:
        self.moves.append(Move(path, _destination(path, target, self._taken), _size(path)))

    def discard(self, path: Path) -> None:
        self.move(path, self._in_trash(path))

    def write(self, target: Path, content: bytes) -> None:
        with self._staged(target) as staged, atomic_write(staged) as partial:
            partial.write_bytes(content)

    def copy(self, path: Path, target: Path) -> None:
        with self._staged(target) as staged:
            copy_new(path, staged)
            os.utime(staged)  # or two files of one name, size and time would get one id

    def take(self, upload: Path, target: Path) -> None:
        """Use up a file that the server itself has just written."""
        with self._staged(target) as staged:
            _move(upload, staged)

    def make_folder(self, target: Path) -> None:
        (staged := free_path(self._place / NEW_FOLDER, self._taken)).mkdir(parents=True)
        self.move(staged, target)

    @contextmanager
    def _staged(self, target: Path) -> Iterator[Path]:
        yield (staged := free_path(self._in_trash(target), self._taken))
        self.move(staged, target)

    def _in_trash(self, path: Path) -> Path:
        return self._place / "files" / path.relative_to(self._root)


class History:
    """The edits of one served folder. All that it knows is on the disk."""

    def __init__(self, root: Path) -> None:
        """Take back any edit that a killed server left half made."""
        self._root, self._trash = root, root / TRASH
        for path in self._trash.glob(f"*/{UNDER_WAY}"):
            for source, target, _ in reversed(self._moves(_read(path))):
                if os.path.lexists(target) and not os.path.lexists(source) and not _is_kept(target, source):
                    _move(target, source)
            path.replace(path.with_name(UNDONE))

    @contextmanager
    def edit(self) -> Iterator[Edit]:
        """Yield an edit to plan, and make it when the block ends."""
        place = self._new_place()
        try:
            yield (edit := Edit(self._root, place))
            if edit.moves:
                record = Record(place, edit.id, edit.description, edit.subject, [], [])
                self._write(record, edit.moves, UNDONE)
                self._replay(record, edit.moves, forwards=True)
        finally:
            if not any((place / name).exists() for name in (DONE, UNDER_WAY)):
                remove(place)  # it holds only what the edit itself made

    @property
    def to_undo(self) -> Record | None:
        return next(map(_read, reversed(self._records(DONE))), None)

    @property
    def to_redo(self) -> Record | None:
        last = self._records(DONE)[-1:]
        return next((_read(path) for path in self._records(UNDONE) if [path] > last), None)

    def undo(self, edit_id: str | None) -> tuple[Record, list[str]]:
        """Undo the last edit. Also name the new folders that stay, as files were put in them by hand."""
        record = _expected(self.to_undo, edit_id, "undo")
        return record, self._replay(record, self._moves(record), forwards=False)

    def redo(self, edit_id: str | None) -> Record:
        record = _expected(self.to_redo, edit_id, "redo")
        self._replay(record, self._moves(record), forwards=True)
        return record

    def skip(self, edit_id: str) -> None:
        """Forget an edit that is blocked, so that the next can be reached. Its files stay in the trash."""
        for record in (self.to_undo, self.to_redo):
            if record and record.id == edit_id:
                forget(record.place)

    def expired(self) -> list[Path]:
        """List the folders of the edits that are too old to undo, or that a later edit has overtaken."""
        done = self._records(DONE)
        overtaken = [path for path in self._records(UNDONE) if [path] < done[-1:]]
        return [path.parent for path in done[:-MOST_EDITS] + overtaken]

    def _replay(self, record: Record, moves: list[Move], *, forwards: bool) -> list[str]:
        """Make all the moves, in one direction, or none of them."""
        before, after = (UNDONE, DONE) if forwards else (DONE, UNDONE)
        (record.place / before).replace(record.place / UNDER_WAY)
        made, outcome, kept = [], [], []
        try:
            for move in moves if forwards else [each.reversed() for each in reversed(moves)]:
                if _is_kept(move.source, move.target):
                    kept.append(move.source.name)
                elif self._is_needed(move):
                    move = move._replace(target=_destination(move.source, move.target, set()))
                    _move(move.source, move.target)
                    made.append(move)
                outcome.append(move)
        except BaseException:
            for move in reversed(made):
                _move(move.target, move.source)
            (record.place / UNDER_WAY).replace(record.place / before)
            raise
        outcome = outcome if forwards else [each.reversed() for each in reversed(outcome)]
        if outcome != moves:  # a file's place was taken, so it got a number
            self._write(record, outcome, UNDER_WAY)
        (record.place / UNDER_WAY).replace(record.place / after)
        return kept

    def _is_needed(self, move: Move) -> bool:
        """Tell whether a move has yet to be made, and refuse one that would not do what it says."""
        source, target = (path.relative_to(self._root) for path in (move.source, move.target))
        if not os.path.lexists(move.source):
            if os.path.lexists(move.target) and move.size in (None, _size(move.target)):
                return False
            raise Blocked(f"{source.as_posix()} is no longer there")
        if move.size not in (None, _size(move.source)):
            raise Blocked(f"{source.as_posix()} has been changed")
        if not target.is_relative_to(HIDDEN) and not (self._root / target.parts[0]).exists():
            if len(target.parts) > 1:
                raise Blocked(f"the folder {target.parts[0]} is no longer there")
        elif move.source.is_dir() and _destination(move.source, move.target, set()) != move.target:
            raise Blocked(f"there is another {target.as_posix()} now")
        return True

    def _moves(self, record: Record) -> list[Move]:
        pairs = zip(record.moves, record.sizes, strict=True)
        return [Move(self._inside(source), self._inside(target), size) for (source, target), size in pairs]

    def _write(self, record: Record, moves: list[Move], name: str) -> None:
        names = [[path.relative_to(self._root).as_posix() for path in move[:2]] for move in moves]
        stored = record._replace(moves=names, sizes=[move.size for move in moves])._asdict()
        with atomic_write(stored.pop("place") / name) as partial:
            partial.write_text(json.dumps(stored))

    def _inside(self, name: str) -> Path:
        """Resolve a recorded name, refusing one outside the folder: a record may come from elsewhere."""
        path = Path(os.path.normpath(self._root / name))
        if self._root not in path.parents:
            raise Blocked(f"its record in {TRASH.as_posix()} leads out of the folder")
        return path

    def _records(self, name: str) -> list[Path]:
        return sorted(self._trash.glob(f"*/{name}"))

    def _new_place(self) -> Path:
        """Name a folder in the trash: numbered, since clocks can go back, and dated for whoever looks."""
        number = 1 + max((int(place.name[:6]) for place in self._trash.glob("[0-9]" * 6 + "*")), default=0)
        return self._trash / f"{number:06} {datetime.now(UTC):%Y-%m-%d}"


def forget(place: Path) -> None:
    """Delete an edit's record, so that it can be neither undone nor redone."""
    for name in RECORDS:
        (place / name).unlink(missing_ok=True)


def _read(path: Path) -> Record:
    """Read a record. Those of the first release have no id and no sizes."""
    try:
        stored = json.loads(path.read_bytes())
        defaults = {"id": path.parent.name, "subject": None, "sizes": [None] * len(stored["moves"])}
        return Record(path.parent, **defaults | stored)
    except (ValueError, TypeError, KeyError):
        raise FewsightError(f"{path} is damaged. Delete it: its edit then cannot be undone.") from None


def _expected(record: Record | None, edit_id: str | None, verb: str) -> Record:
    if not record:
        raise Outdated(f"There is nothing to {verb}.")
    if edit_id not in (None, record.id):
        raise Outdated(
            f"Nothing was changed, as there have been other edits since. The next to {verb} is: "
            f"{record.description}."
        )
    return record


def _is_kept(folder: Path, target: Path) -> bool:
    """Tell whether this is a folder that an edit made, and that holds files which it did not put there."""
    is_new = target.name.startswith(NEW_FOLDER) and target.parent.parent.parts[-2:] == TRASH.parts
    return is_new and any(not is_junk(path.name) for path in folder.glob("*"))


def _size(path: Path) -> int | None:
    return None if path.is_dir() or path.is_symlink() else path.stat().st_size


def _destination(path: Path, target: Path, taken: set[Path]) -> Path:
    """Choose a free path for a move. On a disk that ignores case, a respelt name counts as free."""
    is_respelt = str(path).casefold() == str(target).casefold() and target.exists() and path.samefile(target)
    return target if is_respelt else free_path(target, taken)


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target)  # a rename, unless a class folder is a link to another disk
