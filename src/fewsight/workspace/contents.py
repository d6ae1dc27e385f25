"""A served folder as it was at one moment. It never changes, so any thread may read it without a lock."""

from dataclasses import dataclass
from functools import cached_property

from fewsight.errors import FewsightError
from fewsight.workspace.folder import ClassFolders, File, Files
from fewsight.workspace.history import Record
from fewsight.workspace.marks import Marks


class NotFound(FewsightError):
    pass


@dataclass(frozen=True)
class Contents:
    classes: ClassFolders
    examples: Files
    images: Files  # to label, by name
    marks: Marks
    to_undo: Record | None
    to_redo: Record | None
    trash_bytes: int

    @cached_property
    def shuffled(self) -> list[File]:
        """List the images in a fixed order that is as good as random, so that any start is a fair sample."""
        return [self.images[key] for key in sorted(self.images)]

    @property
    def files(self) -> list[File]:
        return [*self.images.values(), *self.examples.values()]

    def file(self, file_id: str) -> File:
        if file := self.images.get(file_id) or self.examples.get(file_id):
            return file
        raise NotFound("That image is no longer there.")

    def check_class(self, name: str) -> None:
        if name not in self.classes:
            raise NotFound(f"There is no class '{name}'.")
