"""Copy labelled images into class folders, never overwriting a file."""

import filecmp
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from fewsight.classifier.prediction import Prediction
from fewsight.errors import FewsightError
from fewsight.images import OUTPUT_MARKER, UNKNOWN_FOLDER, UnreadableImage, content_hash
from fewsight.images.finding import holds_only_output
from fewsight.storage import copy_new
from fewsight.storage.file_names import numbered_paths
from fewsight.storage.partial_files import WORK_FILE, remove_leftovers

# What would leave the folder, hide it, or fail on Windows.
_UNSAFE = re.compile(
    r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.IGNORECASE
)


def folder_name(label: object) -> str:
    """Turn a label into a safe folder name, never that of the folder for unknown images."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", str(label))
    return f"%5F{name[1:]}" if name.casefold() == UNKNOWN_FOLDER else name


class Sorter:
    """Copies images into one folder, which other runs may be filling at the same time."""

    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        if folder.exists() and not folder.is_dir():
            raise FewsightError(f"Cannot sort into {folder}: it is a file.")
        # Only a folder that holds nothing else can be marked as ours, and so be skipped by later runs.
        self._needs_marker = holds_only_output(folder)
        place, enclosing = folder.resolve(), [path.resolve() for path in inputs]
        if place in enclosing or (not self._needs_marker and any(map(place.is_relative_to, enclosing))):
            raise FewsightError(f"Cannot sort into {folder}: the copies would mix with the input there.")
        self._folder = folder
        self._untried: dict[Path, Iterator[Path]] = {}  # for names that clashed, so each is tried only once
        self._accounted_for: set[str] = set()  # files that were there at the start, and this run's copies
        self._earlier: dict[str, list[str]] = {}  # by content, the class folders that hold a copy already
        for class_folder in folder.glob("*/"):
            remove_leftovers(class_folder)
            if class_folder.resolve() not in enclosing:
                self._note_files_in(class_folder)
        self.left_elsewhere: list[Path] = []

    def copy(self, image: Path, prediction: Prediction) -> None:
        """Copy the image, unless another run has. That copy stays where it is: the user may have moved it."""
        name = UNKNOWN_FOLDER if prediction.unknown else folder_name(prediction.label)
        if self._earlier and (holders := self._earlier.get(content_hash(image))):
            if holders.pop() != name:
                self.left_elsewhere.append(image)
            return
        if self._needs_marker:  # before the first class folder, so that other runs never find that alone
            self._folder.mkdir(parents=True, exist_ok=True)
            note = "fewsight sorted copies into this folder. It skips it when reading a folder above.\n"
            (self._folder / OUTPUT_MARKER).write_text(note, encoding="utf-8")
            self._needs_marker = False
        first_choice = self._folder / name / image.name
        for target in (names := self._untried.get(first_choice) or numbered_paths(first_choice)):
            if str(target) not in self._accounted_for and (copy_new(image, target) or _same(image, target)):
                self._accounted_for.add(str(target))
                return
            self._untried[first_choice] = names

    def _note_files_in(self, class_folder: Path) -> None:
        for path in class_folder.glob("*"):
            if path.is_file() and not WORK_FILE.fullmatch(path.name):
                self._accounted_for.add(str(path))
                with suppress(UnreadableImage):
                    self._earlier.setdefault(content_hash(path), []).append(class_folder.name)


def _same(image: Path, target: Path) -> bool:
    """Tell whether a run that is going on beside this one has just copied the same picture there."""
    with suppress(OSError):
        return filecmp.cmp(image, target, shallow=False)
    return False
