"""A folder, its classifier and its dropped images, kept in step."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from fewsight.classifier import Classifier
from fewsight.errors import FewsightError
from fewsight.images import Preprocessing
from fewsight.mps import mps_lock
from fewsight.workspace.folder import TRASH, File, list_folder
from fewsight.workspace.history import Edit, History
from fewsight.workspace.inbox import Inbox
from fewsight.workspace.labeller import Labeller
from fewsight.workspace.learner import Learner


class NotFound(FewsightError):
    pass


class NotReady(FewsightError):
    pass


class Workspace:
    def __init__(
        self, root: Path, title: str, settings: Mapping[str, Any], fixed: Classifier | None = None
    ) -> None:
        """Read the folder and fit its examples.

        fixed: a classifier to serve as it is. The root then holds only dropped images.
        """
        self.root, self.title, self.is_editable = root.resolve(), title, fixed is None
        self.history = History(self.root, self.root / TRASH)
        self.learner, self.inbox = Learner(settings, fixed), Inbox()
        self._lock = RLock()
        self._refresh()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Lock the workspace and bring it up to date, since the user may have moved files by hand."""
        with self._lock, mps_lock():
            self._refresh()
            yield

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Lock the workspace for a change to its files, and bring it up to date afterwards."""
        with self.current():
            try:
                yield
            finally:
                self._refresh()

    @contextmanager
    def edit(self, description: str) -> Iterator[Edit]:
        """Make a change that can be undone."""
        with self.changing(), self.history.edit(description) as edit:
            yield edit

    @property
    def labeller(self) -> Labeller:
        if labeller := self.learner.labeller:
            return labeller
        raise NotReady(self.learner.problem or "There are no examples yet. Add some on the page.")

    @property
    def preprocessing(self) -> Preprocessing:
        labeller = self.learner.labeller
        return labeller.fitted.model.preprocessing if labeller else Preprocessing()

    def file(self, file_id: str) -> File:
        if file := self.listing.images.get(file_id) or self.listing.examples.get(file_id):
            return file
        raise NotFound("That image is no longer there.")

    def class_folder(self, name: str) -> Path:
        if name not in self.listing.classes:
            raise NotFound(f"There is no class '{name}'.")
        return self.root / name

    def _refresh(self) -> None:
        self.listing = list_folder(self.root)
        self.learner.follow(self.listing.examples.values())
        self.inbox.follow(self.listing.images, self.learner.labeller)
