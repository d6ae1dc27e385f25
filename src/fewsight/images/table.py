"""Finding the paths and labels in a CSV, as people, spreadsheets and fewsight itself write it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from fewsight.errors import FewsightError, listing
from fewsight.images import formats
from fewsight.images.sources import open_bytes

# Headings in order of preference, in lower case and with letters only.
_PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "imagename", "imagefile")
_LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "tag", "tags")
_ROW_NUMBER_HEADINGS = ("id", "imageid", "index", "unnamed0")
_DELIMITERS = ",;\t|"
_LINES_WITH_HEADER = 100  # a title may come first


class TableRow(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell.strip()]


class Table(NamedTuple):
    rows: list[TableRow]
    path_column: int
    label_column: int
    width: int
    headings: list[str]

    def cell(self, row: TableRow, heading: str) -> str:
        """Give the trimmed text under a heading, which is empty if there is no such column."""
        return row.cell(self.headings.index(heading)).strip() if heading in self.headings else ""


@contextmanager
def opened_text(file: Path) -> Iterator[TextIO]:
    """Open a text file, and name the cause if it cannot be read."""
    try:
        stream = open_bytes(file)
    except (OSError, FewsightError) as error:
        raise FewsightError(f"Cannot read {file}: {getattr(error, 'strerror', error)}.") from None
    try:
        with io.TextIOWrapper(stream, "utf-8-sig", newline="") as text:
            yield text
    except UnicodeDecodeError:
        raise FewsightError(
            f'{file} is not UTF-8 text. Give a folder of class folders, or save it as UTF-8 or "CSV UTF-8".'
        ) from None


def read_text(file: Path) -> str:
    with opened_text(file) as text:
        return text.read()


def stream_table(file: Path) -> tuple[Table, Iterator[TableRow]]:
    """Find the columns of a long file from its header, and give its rows one at a time."""
    with opened_text(file) as text:
        start = "".join(islice(text, _LINES_WITH_HEADER))
    for delimiter in _DELIMITERS:
        if table := _with_header(_split(start, delimiter, file)):
            break
    else:
        raise FewsightError(f"{file} has no header row that names the columns `path` and `label`.")

    def rows() -> Iterator[TableRow]:
        with opened_text(file) as text:
            every = _rows(text, delimiter, f'{delimiter} "' in start, file)
            header = next(row for row in every if _headings(row) == table.headings)
            yield from (row for row in every if row.cells != header.cells)

    return table, rows()


def read_table(file: Path) -> Table:
    text = read_text(file)
    readings = [_split(text, delimiter, file) for delimiter in _DELIMITERS]
    for interpret in (_with_header, _without_header):
        if tables := [table for rows in readings if (table := interpret(rows))]:
            return max(tables, key=lambda t: sum(_names_image(row.cell(t.path_column)) for row in t.rows))
    rows = max(readings, key=lambda rows: sum(len(row.cells) for row in rows))
    raise FewsightError(f"Cannot tell which columns of {file} to use. {_why_no_columns(rows)}")


def _why_no_columns(rows: list[TableRow]) -> str:
    advice = "Name two columns `path` and `label`."
    first = next((index for index, row in enumerate(rows) if any(map(_names_image, row.cells))), None)
    if first is None:
        return f"None holds file names with a suffix such as .jpg. {advice}"
    if first == 0:
        return f"It has no header row. {advice}"
    header = rows[first - 1]
    flags = [header.cells[column].strip() for column in header.filled() if _holds_flags(rows[first:], column)]
    if len(flags) > 1 and 2 * len(flags) >= len(header.filled()):
        return (
            f"It has a column of 0 and 1 for each class ({listing(flags)}), and such one-hot tables are not "
            "read. Add a column `label` that holds each image's class."
        )
    names = listing([header.cells[column].strip() for column in header.filled()], 20)
    return f"It has the columns {names}. Name the column of classes `label`, and that of files `path`."


def _holds_flags(rows: list[TableRow], column: int) -> bool:
    values = {row.cell(column).strip().lower() for row in rows}
    no = {"0", "0.0", "false", ""}
    return bool(values & no) and values != {""} and values <= no | {"1", "1.0", "true", "x"}


def _split(text: str, delimiter: str, file: Path) -> list[TableRow]:
    return list(_rows(io.StringIO(text, newline=""), delimiter, f'{delimiter} "' in text, file))


def _rows(lines: TextIO, delimiter: str, spaced_quotes: bool, file: Path) -> Iterator[TableRow]:
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced_quotes), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield TableRow(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise FewsightError(f"{file}, line {line}: not valid CSV ({error}).") from None


def _with_header(rows: list[TableRow]) -> Table | None:
    for index, header in enumerate(rows):
        headings = _headings(header)
        paths = [headings.index(name) for name in _PATH_HEADINGS if name in headings]
        labels = [headings.index(name) for name in _LABEL_HEADINGS if name in headings]
        if paths and labels:
            body = [row for row in rows[index:] if row.cells != header.cells]  # joined files repeat it
            return Table(body, paths[0], labels[0], len(headings), headings)
        if any(map(_names_image, header.cells)) and len(header.filled()) > 1:
            break  # the data has begun
    return None


def _without_header(rows: list[TableRow]) -> Table | None:
    """Find a table of two columns, one of them image names. Rows above it are a title or a header."""
    for index, row in enumerate(rows):
        paths = [column for column in row.filled() if _names_image(row.cells[column])]
        labels = [column for column in row.filled() if column not in paths]
        if paths:
            if len(paths) == len(labels) == 1:
                table = Table(rows[index:], paths[0], labels[0], max(paths + labels) + 1, [])
                return None if index and _has_no_labels(table, rows[index - 1]) else table
            if labels:
                break
    return None


def _has_no_labels(table: Table, header: TableRow) -> bool:
    """Tell whether the header shows that the second column holds row numbers, scores or one of many flags."""
    heading = dict(enumerate(_headings(header))).get(table.label_column)
    has_more_columns = len(header.filled()) > 2 and any(
        set(row.filled()) - {table.path_column, table.label_column} for row in table.rows
    )
    return has_more_columns or heading in (*_ROW_NUMBER_HEADINGS, "guess", "confidence", "novelty")


def _headings(header: TableRow) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in header.cells]


def _names_image(cell: str) -> bool:
    return formats.has_readable_suffix(cell.strip()) or formats.has_unsupported_suffix(cell.strip())


def swallows_rows(cell: str) -> bool:
    """Tell whether a quote that was never closed has pulled the next rows into this cell."""
    return "\n" in cell and holds_image_name(cell)


def holds_image_name(text: str) -> bool:
    return any(map(_names_image, re.split(f'[{_DELIMITERS}\n"]', text)))
