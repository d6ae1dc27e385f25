"""The places in a served folder, and names from a client made safe to put there."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path, PurePath

from fewsight.commands.sorting import folder_name
from fewsight.errors import FewsightError
from fewsight.images.class_names import means_no_class, one_spelling
from fewsight.images.finding import is_junk
from fewsight.storage.file_names import first_free, numbered_paths, with_number

MOST_BYTES = 200  # file systems allow 255, and a name may yet gain a number and a suffix
MOST_LEVELS = 50  # of a dropped file's path, well within what folders are searched to
HIDDEN = Path(".fewsight")
INBOX, MARKS, TRASH, UPLOADS = (HIDDEN / name for name in ("inbox", "marks", "trash", "uploads"))
NAMESAKES = re.compile(r"\.\d+")  # folders in the inbox. No name from a client starts with a dot.


def check_class_name(name: str) -> None:
    """Refuse a class name that would need escaping, since the folder's name is the label."""
    if not name.strip() or len(name.encode(errors="replace")) > MOST_BYTES:
        raise FewsightError(f"A class needs a name, of at most {MOST_BYTES} bytes.")
    if means_no_class(name):
        raise FewsightError(f"'{name}' is the answer for images of no class, so no class can have that name.")
    if _safe_part(name) != name or is_junk(name):
        raise FewsightError(
            f"'{name}' cannot be a folder's name. Leave out / \\ : * ? \" < > |, dots at either end, "
            "and names that the system keeps for itself."
        )


def known_class(name: str, classes: Collection[str]) -> str | None:
    """Find the class that this name is a spelling of, by the rules that the commands use."""
    if name in classes:
        return name
    usual = one_spelling([*classes, name], "the class names")
    return next((known for known in classes if usual[known] == usual[name]), None)


def name_on_any_disk(name: str) -> str:
    """Give a key that is equal for names which some disk takes for the same."""
    return unicodedata.normalize("NFC", name).casefold()


def path_parts(sent: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", sent) if part.strip(". ")]


def safe_path(sent: str) -> PurePath:
    """Turn a client's path into a relative one that cannot leave its folder."""
    return PurePath(*[_safe_part(part) for part in path_parts(sent)[-MOST_LEVELS:]] or ["image"])


def numbered(path: Path, number: int) -> Path:
    """Number a name. A dropped image gets a numbered folder, as the labels must name the user's own file."""
    inbox = next((folder for folder in path.parents if folder.parts[-2:] == INBOX.parts), None)
    if inbox is None or number == 1:
        return with_number(path, number)
    return inbox / f".{number}" / shown_name(path, inbox)


def shown_name(path: Path, folder: Path) -> str:
    return "/".join(part for part in path.parts[len(folder.parts) :] if not NAMESAKES.fullmatch(part))


def free_path(path: Path, taken: set[Path]) -> Path:
    """Take the first of a.jpg, a-2.jpg and so on that is neither on the disk nor taken already."""
    free = first_free(each for each in numbered_paths(path, numbered) if each not in taken)
    taken.add(free)
    return free


def _safe_part(part: str) -> str:
    # The end is kept, because the suffix is there. Cutting may lay bare a dot, hence the second pass.
    return folder_name(folder_name(part).encode(errors="replace")[-MOST_BYTES:].decode(errors="ignore"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
