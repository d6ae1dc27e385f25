"""A folder of classes, the images to label, and the classifier that follows them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import RLock
from typing import Any

from fewsight.classifier import Classifier
from fewsight.errors import FewsightError
from fewsight.images import Preprocessing
from fewsight.images.finding import is_junk
from fewsight.storage.partial_files import WORK_FILE, remove_leftovers
from fewsight.workspace.background import Background
from fewsight.workspace.browsing import Sorter
from fewsight.workspace.checks import Checks
from fewsight.workspace.contents import Contents
from fewsight.workspace.filing import Filing
from fewsight.workspace.folder import ClassFolders, File, Files, list_classes, list_in_place, list_inbox
from fewsight.workspace.history import Edit, History, Outdated, Record
from fewsight.workspace.identity import ContentHashes, ExampleIndex
from fewsight.workspace.labeller import Labeller
from fewsight.workspace.learner import Learner, Learnt
from fewsight.workspace.marks import MarkFiles, Marks
from fewsight.workspace.names import HIDDEN, INBOX
from fewsight.workspace.trash import Trash


class NotReady(FewsightError):
    pass


@dataclass
class Change:
    """An edit while it is planned, and then what to tell the user of it."""

    edit: Edit
    filing: Filing
    mark_files: MarkFiles
    remarks: list[str] = field(default_factory=list)

    def describe(self, description: str, subject: File | None = None) -> None:
        self.edit.description, self.edit.subject = description, subject.id if subject else None

    def mark(self, changes: Marks) -> None:
        self.mark_files.add(self.edit, changes)

    def empty_into(self, folders: Iterable[Path], target: Path) -> None:
        """Move all that some class folders hold into another, and remove them."""
        for folder in folders:
            # A link is moved as a subfolder, since what it leads to is not the served folder's to change.
            paths = [folder] if folder.is_symlink() else [p for p in folder.iterdir() if not is_junk(p.name)]
            for path in sorted(paths):
                self.edit.move(path, target / path.name)
            if not folder.is_symlink():
                self.edit.discard(folder)


class Workspace:
    """What the page edits. Edits take turns, and everything else reads `contents` without waiting."""

    def __init__(
        self,
        root: Path,
        settings: Mapping[str, Any],
        *,
        images: Path | None = None,
        fixed: Classifier | None = None,
        title: str = "",
    ) -> None:
        """Read the folder and fit its examples.

        images: a folder to label where it lies. fixed: a classifier to serve as it is, with a scratch root.
        """
        self.root, self.images_folder, self.title = root.resolve(), images and images.resolve(), title
        self.is_editable = fixed is None
        self._fixed_classes = ClassFolders({str(label): [] for label in fixed.classes_} if fixed else {})
        # A killed server may have been writing in a folder that nothing writes to again.
        for folder, _, names in os.walk(self.root / HIDDEN):
            if any(map(WORK_FILE.fullmatch, names)):
                remove_leftovers(Path(folder))
        self.hashes, self._lock = ContentHashes(), RLock()
        self._history, self._mark_files = History(self.root), MarkFiles(self.root)
        self.trash, self.checks, self.sorter = Trash(self.root, self.hashes), Checks(self.hashes), Sorter()
        self._inbox, self._in_place = list_inbox(self.root), self._list_in_place()
        self.contents = self._listed()
        self.background = Background(
            self.contents, self.hashes, _as_learnt(fixed) if fixed else Learner(settings)
        )

    @property
    def labeller(self) -> Labeller:
        if labeller := (learnt := self.background.learnt).labeller:
            return labeller
        raise NotReady(learnt.problem or "There are no examples yet. Add some on the page.")

    @property
    def preprocessing(self) -> Preprocessing:
        return self.background.learnt.embedder.preprocessing

    def rescan(self) -> None:
        """Look at the disk again, since the user may have changed files by hand."""
        in_place = self._list_in_place()  # outside the lock, as a large folder takes a while
        with self._lock:
            self._in_place = in_place
            self._refresh(with_inbox=True)
            self.hashes.keep_only({*self._inbox, *in_place, *self.contents.examples})

    @contextmanager
    def edit(self, *, fills_trash: bool = False) -> Iterator[Change]:
        """Yield a change to plan, and make it as one edit that can be undone."""
        with self._lock:
            self._refresh()
            if fills_trash:
                self.trash.check_room()
            index = ExampleIndex(self.contents.examples.values(), self.hashes, self.background.learnt.digests)
            with_inbox = True
            try:
                with self._history.edit() as edit:
                    yield Change(
                        edit, Filing(edit, self.root, self.contents.classes, index), self._mark_files
                    )
                with_inbox = _touches_inbox(self._history.to_undo)
            finally:
                self._refresh(with_inbox)
            if expired := self._history.expired():
                self.trash.empty(expired, keep=self.trash.only_copies(self.contents.files, expired))
                self._refresh()

    def undo(self, edit_id: str | None) -> tuple[Record, list[str]]:
        """Undo the last edit, if it is this one. Also name the classes that stay for files added by hand."""
        with self._lock, self._changing(_touches_inbox(self._history.to_undo)):
            return self._history.undo(edit_id)

    def redo(self, edit_id: str | None) -> Record:
        with self._lock, self._changing(_touches_inbox(self._history.to_redo)):
            return self._history.redo(edit_id)

    def skip(self, edit_id: str) -> None:
        with self._changing():
            self._history.skip(edit_id)

    def only_copies(self) -> list[Path]:
        """List the files in the trash of which the page knows no other copy."""
        with self._lock:
            return self.trash.only_copies([*self.contents.files, *self._in_place.values()])

    def empty_trash(self, agreed: int | None) -> None:
        """Empty the trash. agreed: how many only copies the user said to delete. None keeps them."""
        with self._changing():
            precious = self.only_copies()
            if agreed not in (None, len(precious)):
                raise Outdated("The trash has changed since you looked, so nothing is deleted. Look again.")
            self.trash.empty(keep=precious if agreed is None else ())

    @contextmanager
    def _changing(self, with_inbox: bool = False) -> Iterator[None]:
        with self._lock:
            try:
                yield
            finally:
                self._refresh(with_inbox)

    def _refresh(self, with_inbox: bool = False) -> None:
        if with_inbox:
            self._inbox = list_inbox(self.root)
        if (contents := self._listed()) != self.contents:
            self.contents = contents
            self.background.follow(contents)

    def _listed(self) -> Contents:
        classes, examples = list_classes(self.root) if self.is_editable else (self._fixed_classes, Files())
        marks, history = self._mark_files.read(), self._history
        images = {key: file for key, file in self._in_place.items() if key not in marks.removed} | self._inbox
        return Contents(classes, examples, images, marks, history.to_undo, history.to_redo, self.trash.size())

    def _list_in_place(self) -> Files:
        return list_in_place(self.images_folder, self.root) if self.images_folder else Files()


def _as_learnt(classifier: Classifier) -> Learnt:
    fitted = classifier.fitted()
    return Learnt(fitted.model.embedder, Labeller(fitted, fitted.quick()))


def _touches_inbox(record: Record | None) -> bool:
    return bool(record and any(name.startswith(INBOX.as_posix()) for move in record.moves for name in move))
