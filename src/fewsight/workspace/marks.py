"""What the user has said that no class folder holds, such as "none of these".

Each edit adds one file of changes, so marks are undone and redone by moving files, like everything else.
"""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from fewsight.errors import FewsightError
from fewsight.storage.stamps import Stamp, file_stamp
from fewsight.workspace.history import Edit
from fewsight.workspace.names import MARKS


@dataclass(frozen=True)
class Marks:
    """Tables of marks. In a file of changes, None takes a mark away."""

    answers: dict[str, Any] = field(default_factory=dict)  # by content hash: labels that teach nothing
    picked: dict[str, Any] = field(default_factory=dict)  # by content hash: examples not chosen at random
    removed: dict[str, Any] = field(default_factory=dict)  # by id: images in place that are left out
    skipped: dict[str, Any] = field(default_factory=dict)  # by id: images that a check could not decide
    check: dict[str, Any] = field(default_factory=dict)  # its "basis", "rows" and "size"
    settings: dict[str, Any] = field(default_factory=dict)  # "defects"


class MarkFiles:
    """The files of marks in one served folder."""

    def __init__(self, root: Path) -> None:
        self._folder = root / MARKS
        self._parsed: dict[tuple[Path, Stamp | None], Marks] = {}

    def read(self) -> Marks:
        """Apply every file's changes, in order."""
        keys = [(path, file_stamp(path)) for path in self._paths()]
        self._parsed = {key: self._parsed.get(key) or _parse(key[0]) for key in keys}
        tables = {}
        for name in (each.name for each in fields(Marks)):
            merged = {k: v for marks in self._parsed.values() for k, v in getattr(marks, name).items()}
            tables[name] = {key: value for key, value in merged.items() if value is not None}
        return Marks(**tables)

    def add(self, edit: Edit, changes: Marks) -> None:
        """Make these changes part of an edit."""
        if tables := {name: table for name, table in vars(changes).items() if table}:
            number = 1 + max((int(path.stem) for path in self._paths()), default=0)
            edit.write(self._folder / f"{number:08}.json", json.dumps({"format": 1, **tables}).encode())

    def _paths(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]" * 8 + ".json"))


def _parse(path: Path) -> Marks:
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("format") == 1:
            return Marks(**{name: dict(table) for name, table in stored.items()})
    except (ValueError, TypeError, KeyError, AttributeError):
        raise FewsightError(f"{path} is damaged. Delete it to go on without one edit's answers.") from None
    raise FewsightError(f"{path} was written by a newer fewsight. Upgrade to open this folder.")
