"""Plan where pictures and classes go in one edit, so that each picture ends up in one class."""

from collections.abc import Callable, Collection
from pathlib import Path

from fewsight.errors import FewsightError
from fewsight.workspace.folder import ClassFolders, File
from fewsight.workspace.history import Edit
from fewsight.workspace.identity import ExampleIndex
from fewsight.workspace.names import check_class_name, known_class, name_on_any_disk


class Filing:
    """The classes and examples as they will be once an edit is made."""

    def __init__(self, edit: Edit, root: Path, classes: ClassFolders, index: ExampleIndex) -> None:
        self._edit, self._root, self._index = edit, root, index
        self._folders = {label: folders[0] for label, folders in classes.items() if folders}
        self._filed: set[object] = set()
        self.moved: list[str] = []  # "a.jpg from egret to heron"

    def class_named(self, name: str) -> str:
        """Give the class that has this name in some spelling, making it if there is none."""
        if label := known_class(name, self._folders):
            return label
        self._edit.make_folder(folder := self.free_folder(name))
        self._folders[name] = folder
        return name

    def free_folder(self, name: str, instead_of: Collection[Path] = ()) -> Path:
        """Give the path for a new class, refusing a name that would clash on a disk that ignores case."""
        check_class_name(name)
        for other in {*self._root.glob("*"), *self._folders.values()}.difference(instead_of):
            if name_on_any_disk(other.name) == name_on_any_disk(name):
                raise FewsightError(
                    f"There is already a {'file' if other.is_file() else 'class'} '{other.name}'."
                )
        return self._root / name

    def put(
        self, path: Path, content: str, digest: str | None, label: str, add: Callable[[Path, Path], None]
    ) -> bool:
        """Make a picture an example of this class alone, and tell whether that adds or moves anything.

        add: how to bring the file in, if it is no example yet.
        """
        target = self._folders[label] / path.name
        if self._filed & (keys := {content, digest} - {None}):
            return False
        self._filed |= keys
        if not (copies := self._index.showing(content, digest)):
            add(path, target)
            return True
        strays = self._unplanned([copy for copy in copies if copy.label != label])
        if strays:
            self.moved.append(f"{path.name} from {strays[0].label} to {label}")
        is_moved = len(strays) == len(copies)
        if is_moved:
            self._edit.move(strays[0].path, target.with_name(strays[0].path.name))
        for stray in strays[is_moved:]:
            self._edit.discard(stray.path)
        return bool(strays)

    def take_out(self, content: str, digest: str | None, *, unless_in: str) -> None:
        """Remove a picture from the examples of every class but one."""
        for copy in self._unplanned(self._index.showing(content, digest)):
            if copy.label != unless_in:
                self._edit.discard(copy.path)

    def _unplanned(self, files: list[File]) -> list[File]:
        new = [file for file in files if file not in self._filed]
        self._filed.update(new)
        return new
