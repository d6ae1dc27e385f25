"""A text file of class names, one a line, each with an optional description after a colon."""

import re
from pathlib import Path

from fewsight.errors import FewsightError
from fewsight.images.class_names import INVISIBLE, one_spelling
from fewsight.images.table import holds_image_name, read_text

MOST_NAMES = 10_000
_LIST_MARK = re.compile(r"\s*([-*•]|\d+[.)])\s+")


def is_name_file(path: Path) -> bool:
    """Tell a list of names from a table of paths and labels, which may end in .txt too."""
    return path.suffix.lower() == ".txt" and path.is_file() and not holds_image_name(read_text(path))


def read_name_file(path: Path) -> dict[str, str]:
    """Read each class's name and its description, which may be empty."""
    pairs = []
    lines = re.sub(r"(?m)^#+ .*", "", INVISIBLE.sub("", read_text(path))).splitlines()  # without comments
    for number, line in enumerate(_without_list_marks(lines), 1):
        # A spreadsheet puts a tab between two columns, and quotes around text that has a comma.
        name, *rest = map(_unquoted, re.split(r"[:\uff1a\t]", line.lstrip(), maxsplit=1))
        if name:
            pairs.append((name, "".join(rest)))
        elif any(rest):
            raise FewsightError(f"{path}, line {number}: there is a description, but no name before it.")
    if not 1 <= len(pairs) <= MOST_NAMES:
        raise FewsightError(f"{path} must hold from 1 to {MOST_NAMES:,} class names, not {len(pairs):,}.")
    if len(pairs) == 1 and re.search("[,;]", pairs[0][0]):
        raise FewsightError(f"{path} has all its names on one line. Put each on a line of its own.")
    usual, descriptions = one_spelling((name for name, _ in pairs), path), dict[str, list[str]]()
    for name, text in pairs:
        descriptions.setdefault(usual[name], []).append(text)
    return {name: ", ".join(filter(None, dict.fromkeys(texts))) for name, texts in descriptions.items()}


def _without_list_marks(lines: list[str]) -> list[str]:
    """Drop the bullets or numbers of a list, if every line has one."""
    is_list = all(_LIST_MARK.match(line) for line in lines if line.strip())
    return [_LIST_MARK.sub("", line, count=1) for line in lines] if is_list else lines


def _unquoted(cell: str) -> str:
    return " ".join(cell.strip().strip('"').split())
