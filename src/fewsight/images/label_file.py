"""A CSV of paths and labels, as people, spreadsheets and fewsight itself write it."""

import csv
import io
import os
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from fewsight.errors import FewsightError, listing, warn
from fewsight.images import formats
from fewsight.images.cells import unescape_cell
from fewsight.images.sources import open_bytes

# Headings in order of preference, in lower case and with letters only.
_PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "imagename", "imagefile")
_LABEL_HEADINGS = ("label", "labels", "class", "classname", "category")
_DELIMITERS = ",;\t|"


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell.strip()]


class Table(NamedTuple):
    rows: list[Row]
    path_column: int
    label_column: int
    width: int
    headings: list[str]


def read_label_file(file: Path) -> list[tuple[Path, str]]:
    table = read_table(file)
    ours = {"confidence", "error"} <= set(table.headings)  # as `predict` writes it
    entries, unlabelled, unknown = [], [], []
    spellings: dict[str, str] = {}
    for row in table.rows:
        name, label = row.cell(table.path_column), row.cell(table.label_column)
        # Our own names are exact, unless an editor has padded the cells.
        if not ours or row.cell(table.headings.index("confidence")).startswith(" "):
            if any("\n" in cell and _holds_image_name(cell) for cell in row.cells):
                raise FewsightError(f"{file}, line {row.line}: a quote is opened and swallows the next rows.")
            # Stray spaces, no-break spaces and accents composed another way make no new class.
            name, label = name.strip(), label.strip()
            label = spellings.setdefault(unicodedata.normalize("NFC", " ".join(label.split())), label)
        if row.filled()[-1] >= table.width:
            raise FewsightError(
                f"{file}, line {row.line}: too many cells. Quote any text that holds a separator."
            )
        mark = row.cell(table.headings.index("unknown")) if ours and "unknown" in table.headings else ""
        if mark.strip().lower() == "true":
            unknown.append(row.line)  # its label is only the nearest class
        elif name and label:
            entries.append((unescape_cell(name), unescape_cell(label)))
        elif not (ours and row.cell(table.headings.index("error")).strip()):
            unlabelled.append(row.line)
    if unknown:
        warn(
            f"Skipped rows of {file} marked unknown, on lines: {listing(unknown)}. Clear the mark to use one."
        )
    if not entries:
        raise FewsightError(f"{file} has no row with both a path and a label.")
    # Our own output spells paths from the working directory. The start that finds more files serves all.
    starts = [Path(), file.parent] if ours or "benefit" in table.headings else [file.parent, Path()]
    paths = _locate_all([name for name, _ in entries], starts)
    if paths is None:
        raise FewsightError(
            f"None of the images in {file} was found, such as {entries[0][0]}. "
            "Paths must be absolute, or start from the CSV's folder or the working directory."
        )
    if unlabelled:
        warn(f"Skipped rows of {file} that lack a path or a label, on lines: {listing(unlabelled)}.")
    return list(dict.fromkeys(zip(paths, (label for _, label in entries), strict=True)))


def read_table(file: Path) -> Table:
    try:
        with open_bytes(file) as stream:
            text = stream.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise FewsightError(
            f'{file} is not UTF-8 text. Give a folder of class folders, or a table saved as "CSV UTF-8".'
        ) from None
    except (OSError, FewsightError) as error:
        raise FewsightError(f"Cannot read {file}: {getattr(error, 'strerror', error)}.") from None
    readings = [_split(text, delimiter, file) for delimiter in _DELIMITERS]
    for interpret in (_with_header, _without_header):
        if tables := [table for rows in readings if (table := interpret(rows))]:
            return max(tables, key=lambda t: sum(_names_image(row.cell(t.path_column)) for row in t.rows))
    raise FewsightError(f"Cannot tell which columns of {file} to use. Head two of them path and label.")


def _split(text: str, delimiter: str, file: Path) -> list[Row]:
    spaced_quotes = f'{delimiter} "' in text
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=spaced_quotes)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise FewsightError(f"{file}, line {line}: not valid CSV ({error}).") from None
    return [row for row in rows if row.filled()]


def _with_header(rows: list[Row]) -> Table | None:
    for index, header in enumerate(rows):
        headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in header.cells]
        paths = [headings.index(name) for name in _PATH_HEADINGS if name in headings]
        labels = [headings.index(name) for name in _LABEL_HEADINGS if name in headings]
        if paths and labels:
            body = [row for row in rows[index:] if row.cells != header.cells]  # joined files repeat it
            return Table(body, paths[0], labels[0], len(headings), headings)
        if any(map(_names_image, header.cells)) and len(header.filled()) > 1:
            break  # the data has begun
    return None


def _without_header(rows: list[Row]) -> Table | None:
    """Two columns, one of them image names. What stands above the first is a title or an unknown header."""
    for index, row in enumerate(rows):
        paths = [column for column in row.filled() if _names_image(row.cells[column])]
        labels = [column for column in row.filled() if column not in paths]
        if paths:
            if len(paths) == len(labels) == 1:
                return Table(rows[index:], paths[0], labels[0], max(paths + labels) + 1, [])
            if labels:
                break
    return None


def _names_image(cell: str) -> bool:
    return formats.has_readable_suffix(cell.strip()) or formats.has_unsupported_suffix(cell.strip())


def _holds_image_name(cell: str) -> bool:
    return any(map(_names_image, re.split(f"[{_DELIMITERS}\n]", cell)))


def _locate_all(names: list[str], starts: list[Path]) -> list[Path] | None:
    """Files that are missing keep their place, so that reading them names them. None if all are."""
    best, most = None, 0
    for start in starts:
        found = [_locate(name, start) for name in names]
        count = len(names) - found.count(None)
        if count > most:
            best, most = [path or start / name for path, name in zip(found, names, strict=True)], count
        if count == len(names):
            break
    return best


def _locate(name: str, start: Path) -> Path | None:
    """The name as written, or as Windows or macOS would have meant it."""
    slashed = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111 (Path.expanduser can raise)
    spellings = (name, slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
    return next((path for spelling in spellings if os.path.lexists(path := start / spelling)), None)
