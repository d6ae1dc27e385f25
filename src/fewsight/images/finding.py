"""Finding the image files in folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from fewsight.errors import FewsightError, listing, warn
from fewsight.images import formats
from fewsight.images.sources import open_bytes

# A file of this name marks a folder of fewsight's own copies, which must not be read back as new input.
OUTPUT_MARKER = ".fewsight-sorted"

MOST_LEVELS = 100  # of folders within folders

_SYSTEM_NAMES = {
    "__macosx",
    "__pycache__",
    "@eadir",
    "$recycle.bin",
    "system volume information",
    "lost+found",
}


def find_images(paths: Iterable[str | os.PathLike], exclude: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield the files named, and the images in and under the folders named, with paths as they were spelt.

    exclude: files and folders to pass over inside those folders.
    """
    named = [Path(path) for path in paths]
    if missing := [path for path in named if not os.path.exists(path)]:  # noqa: PTH110 (Path.exists can raise)
        raise FewsightError(f"No such file or folder: {listing(missing)}.")
    finder = Finder(exclude)

    def found() -> Iterator[Path]:
        finder.files.update(real_path(path) for path in named if not path.is_dir())
        for path in named:
            yield from finder.walk(path) if path.is_dir() else [path]
        for remark in finder.remarks():
            warn(remark)

    return found()


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, this does not raise at a loop


def holds_only_output(folder: Path) -> bool:
    """Tell whether a folder is marked as fewsight's, or is empty or new and so can be."""
    return (folder / OUTPUT_MARKER).exists() or not any(folder.glob("[!.]*"))


def is_junk(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


class Finder:
    """Walks folders, giving each file once. It remembers folders and the targets of links, not every file."""

    def __init__(self, exclude: Iterable[Path] = ()) -> None:
        self.excluded = {real_path(path) for path in exclude}
        self.folders: set[Path] = set()
        self.files: set[Path] = set()
        self.skipped: dict[str, list[Path]] = {}

    def forget(self) -> None:
        """Let the files seen so far be found again."""
        self.folders.clear()
        self.files.clear()

    def walk(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        """List the images in and under a folder. above: the real paths of the folders that led here."""
        if len(above) > MOST_LEVELS:
            raise FewsightError(
                f"Folders are nested more than {MOST_LEVELS} deep in {above[1]}, which is the limit. "
                "Move the images higher up, or move that folder away."
            )
        real = real_path(folder)
        if real in self.folders:
            return
        self.folders.add(real)
        for path, is_folder in self.entries(folder, above):
            yield from self.walk(path, (*above, real)) if is_folder else [path]

    def entries(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, bool]]:
        """Yield the images and subfolders directly in a folder, by name, each with whether it is a folder."""
        here = real_path(folder)
        try:
            with os.scandir(folder) as scan:
                entries = sorted((entry for entry in scan if not is_junk(entry.name)), key=lambda e: e.name)
        except OSError as error:
            self._skip(folder, f"folders that cannot be read ({error.strerror})")
            return
        for entry in entries:
            path = folder / entry.name
            is_link = entry.is_symlink()
            is_folder = os.path.isdir(path) if is_link else entry.is_dir()  # noqa: PTH112 (Path.is_dir can raise)
            real = real_path(path) if is_link or is_folder else here / entry.name
            if real in self.excluded or (is_link and self._leads_into_excluded(real, here)):
                continue
            if is_folder and os.path.exists(path / OUTPUT_MARKER):  # noqa: PTH110 (Path.exists can raise)
                self._skip(path, "folders of sorted copies (to read one, name it)")
            elif is_folder:
                # A link that leads back up would bring in all that is beside this folder: other classes.
                if not (is_link and any(place.is_relative_to(real) for place in (*above, here))):
                    yield path, True
            elif real not in self.files and self._is_image(path):
                if is_link and real.parent in self.folders and _is_listed(real):
                    continue  # the file itself is given, under its own name
                if is_link:
                    self.files.add(real)
                yield path, False

    def remarks(self) -> list[str]:
        """Describe what was skipped, for warnings."""
        return [f"Skipped {reason}: {listing(paths)}." for reason, paths in self.skipped.items()]

    def _leads_into_excluded(self, target: Path, here: Path) -> bool:
        return any(target.is_relative_to(place) and not here.is_relative_to(place) for place in self.excluded)

    def _is_image(self, path: Path) -> bool:
        if formats.has_readable_suffix(path.name):
            return True  # if it cannot be read, decoding says why
        if formats.has_unsupported_suffix(path.name):
            self._skip(path, f"pictures in unsupported formats ({formats.CONVERT_ADVICE})")
            return False
        try:
            with open_bytes(path) as file:
                return formats.format_of(file.read(formats.SIGNATURE_BYTES)) is not None
        except FewsightError:  # a pipe, socket or device
            return False
        except OSError:
            self._skip(path, "broken links and files that cannot be opened")
            return False

    def _skip(self, path: Path, reason: str) -> None:
        self.skipped.setdefault(reason, []).append(path)


def _is_listed(file: Path) -> bool:
    """Tell whether walking the file's folder is sure to give it."""
    return formats.has_readable_suffix(file.name) and not is_junk(file.name) and os.path.isfile(file)  # noqa: PTH113
