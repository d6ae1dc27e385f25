"""Copy labelled images into class folders, never overwriting a file."""

import filecmp
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from fewsight.errors import FewsightError
from fewsight.images import OUTPUT_MARKER

# What would leave the folder, hide it, or fail on Windows.
_UNSAFE = re.compile(
    r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.IGNORECASE
)


def folder_name(label: object) -> str:
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", str(label))


class Sorter:
    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        if folder.exists() and not folder.is_dir():
            raise FewsightError(f"Cannot sort into {folder}: it is a file.")
        if folder.exists() and any(path.exists() and folder.samefile(path) for path in inputs):
            raise FewsightError(f"Cannot sort into {folder}: the copies would mix with the input there.")
        self._folder = folder
        self._times_used: Counter[str] = Counter()  # so that many files of one name cost no search

    def copy(self, image: Path, label: object) -> None:
        if not self._folder.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            note = "fewsight sorted copies into this folder. It skips it when reading a folder above.\n"
            (self._folder / OUTPUT_MARKER).write_text(note, encoding="utf-8")
        first_choice = self._folder / folder_name(label) / image.name
        first_choice.parent.mkdir(exist_ok=True)
        while True:
            self._times_used[str(first_choice)] += 1
            count = self._times_used[str(first_choice)]
            target = first_choice if count == 1 else first_choice.with_stem(f"{image.stem}-{count}")
            if _copy_unless_taken(image, target):
                return


def _copy_unless_taken(image: Path, target: Path) -> bool:
    """Whether the target now holds the image. It may have done so since an earlier run."""
    try:
        copy = target.open("xb")
    except FileExistsError:
        return target.is_file() and filecmp.cmp(image, target, shallow=False)
    try:
        with copy, image.open("rb") as original:
            shutil.copyfileobj(original, copy)
    except BaseException:
        target.unlink()
        raise
    shutil.copystat(image, target)
    return True
