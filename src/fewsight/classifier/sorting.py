"""Copy labelled images into class folders, never overwriting a file."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fewsight.classifier.prediction import Prediction
from fewsight.errors import FewsightError
from fewsight.images import OUTPUT_MARKER, UNKNOWN_FOLDER, content_hash
from fewsight.images.finding import holds_only_output
from fewsight.storage import atomic_write

# What would leave the folder, hide it, or fail on Windows.
_UNSAFE = re.compile(
    r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.IGNORECASE
)


def folder_name(label: object) -> str:
    """Never the same as the folder for unknown images."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", str(label))
    return f"%5F{name[1:]}" if name.casefold() == UNKNOWN_FOLDER else name


class Sorter:
    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        if folder.exists() and not folder.is_dir():
            raise FewsightError(f"Cannot sort into {folder}: it is a file.")
        # Only a folder that holds nothing else can be marked as ours, and so be skipped by later runs.
        self._is_ours = holds_only_output(folder)
        place, enclosing = folder.resolve(), [path.resolve() for path in inputs]
        if place in enclosing or (not self._is_ours and any(map(place.is_relative_to, enclosing))):
            raise FewsightError(f"Cannot sort into {folder}: the copies would mix with the input there.")
        self._folder = folder
        self._last_number: Counter[str] = Counter()  # so that many files of one name cost no search
        self._earlier: dict[str, list[str]] = {}  # by content, the class folders that hold a copy already
        for path in folder.glob("*/*"):
            if path.is_file() and path.parent.resolve() not in enclosing:
                self._earlier.setdefault(content_hash(path), []).append(path.parent.name)
        self.left_elsewhere: list[Path] = []

    def copy(self, image: Path, prediction: Prediction) -> None:
        """An image that an earlier run copied stays where it is now: the user may have moved it by hand."""
        name = UNKNOWN_FOLDER if prediction.unknown else folder_name(prediction.label)
        if self._earlier and (holders := self._earlier.get(content_hash(image))):
            if holders.pop() != name:
                self.left_elsewhere.append(image)
            return None
        (self._folder / name).mkdir(parents=True, exist_ok=True)
        if self._is_ours and not self._last_number:
            note = "fewsight sorted copies into this folder. It skips it when reading a folder above.\n"
            (self._folder / OUTPUT_MARKER).write_text(note, encoding="utf-8")
        first_choice = self._folder / name / image.name
        while True:
            self._last_number[str(first_choice)] += 1
            number = self._last_number[str(first_choice)]
            with suppress(FileExistsError):
                return _copy_new(image, first_choice.with_stem(image.stem + f"-{number}" * (number > 1)))


def _copy_new(image: Path, target: Path) -> None:
    if os.path.lexists(target):
        raise FileExistsError(target)
    with atomic_write(target, durable=False) as partial:  # so that a kill leaves no half of a picture
        shutil.copy2(image, partial)
