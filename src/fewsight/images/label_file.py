"""Labelled images from a CSV of paths and labels."""

import glob
import os
import unicodedata
from functools import cache
from pathlib import Path

from fewsight.errors import FewsightError, listing, warn
from fewsight.images import formats
from fewsight.images.cells import unescape_cell
from fewsight.images.checked_rows import GUESS, checked_rows, holds_predictions
from fewsight.images.class_names import (
    NONE_OF_THESE,
    check_tags,
    class_key,
    means_no_class,
    refuse_tags,
    warn_of_respelling,
)
from fewsight.images.finding import real_path
from fewsight.images.table import Table, read_table, swallows_rows
from fewsight.progress import say


def read_label_file(file: Path, *, as_test_set: bool = False) -> list[tuple[Path, str]]:
    """Read each path and its label. Of fewsight's own output, only the rows that a person checked count.

    An image of "none of these" classes is no example, but in a test set it shows what is called unknown.
    """
    table = read_table(file)
    are_predictions = holds_predictions(table.headings)
    check_cells(table, file, are_predictions)
    rows = checked_rows(table, file, as_test_set=as_test_set) if are_predictions else table.rows
    guesses, has_no_class = _guesses(table), cache(means_no_class)
    names, labels, incomplete, classless = [], [], [], 0
    for row in rows:
        name, label = row.cell(table.path_column), row.cell(table.label_column)
        if not (name.strip() and label.strip()):
            incomplete.append(row.line)
        elif has_no_class(label) and not as_test_set:
            classless += 1
        else:
            names.append(name)
            text = unescape_cell(label if label in guesses else label.strip())
            labels.append(NONE_OF_THESE if has_no_class(label) else text)
    if not names:
        other = f" other than '{NONE_OF_THESE}'" if classless else ""
        raise FewsightError(
            f"{file} has no row with both a path and a label{other}. Fill in the label column."
        )
    if classless:
        say(f"Skipped the rows of {file} that say '{NONE_OF_THESE}': {classless}.")
    labels = _checked_labels(table, file, labels, set(map(unescape_cell, guesses)))
    paths = _locate_all(names, file, is_ours=are_predictions or GUESS in table.headings)
    if incomplete:
        warn(f"Skipped rows of {file} that lack a path or a label, on lines: {listing(incomplete)}.")
    return list(zip(paths, labels, strict=True))


def holds_picked_rows(source: Path) -> bool:
    """Tell whether a source is a CSV that fewsight wrote, whose labelled rows are then no random choice."""
    if not source.is_file():
        return False
    headings = read_table(source).headings
    return GUESS in headings or holds_predictions(headings)


def dismissed_in(source: Path) -> list[Path]:
    """List the images of which a CSV says "none of these"."""
    if not source.is_file():
        return []
    table = read_table(source)
    names = [
        row.cell(table.path_column) for row in table.rows if means_no_class(row.cell(table.label_column))
    ]
    return _locate_all(names, source, is_ours=GUESS in table.headings) if names else []


def check_cells(table: Table, file: Path, are_predictions: bool) -> None:
    """Stop at a row that a stray quote or separator has spoilt."""
    for row in table.rows:
        # A file's name may hold a line break, which fewsight quotes as it should.
        if any(map(swallows_rows, row.cells[table.path_column + 1 :] if are_predictions else row.cells)):
            raise FewsightError(f"{file}, line {row.line}: a quote is opened and swallows the next rows.")
        if row.filled()[-1] >= table.width:
            raise FewsightError(
                f"{file}, line {row.line}: too many cells. Quote any text that holds a separator."
            )


def _guesses(table: Table) -> set[str]:
    """Collect the class names that fewsight wrote. They are exact, unless an editor has padded the cells."""
    if GUESS not in table.headings:
        return set()
    cells = {row.cell(table.headings.index(GUESS)) for row in table.rows} - {""}
    return {cell.strip() for cell in cells} if all(cell != cell.strip() for cell in cells) else cells


def _checked_labels(table: Table, file: Path, labels: list[str], guesses: set[str]) -> list[str]:
    """Spell the labels that a person typed as the guesses are spelt, and stop at several tags in a cell."""
    classes = {class_key(guess): guess for guess in sorted(guesses)}
    spelt = {label: classes.get(class_key(label), label) for label in set(labels) - guesses}
    warn_of_respelling(sorted(spelt.items()), file)
    typed = sorted(set(spelt.values()) - guesses)
    is_tags = bool(table.headings) and table.headings[table.label_column] == "tags"
    if is_tags and (several := [label for label in typed if len(label.split()) > 1]):
        refuse_tags(several, file)
    check_tags(typed, {*typed, *guesses}, file, in_table=True)
    return [spelt.get(label, label) for label in labels]


def _locate_all(names: list[str], file: Path, *, is_ours: bool) -> list[Path]:
    """Find the files from the one folder that has most of them. A missing file keeps its place.

    fewsight writes paths from its working directory, which is most often at or above the CSV's folder.
    """
    here, above = Path(), real_path(file.parent).parents
    starts = [here, file.parent, *above] if is_ours else [file.parent, here]
    is_first_sure = not is_ours or Path.cwd() in (real_path(file.parent), *above)
    best: list[Path | None] = []
    best_start, rival, most = here, None, 0
    for start in starts:
        found = [_locate(name, start) for name in names]
        count = len(names) - found.count(None)
        if count > most:
            best, best_start, rival, most = found, start, None, count
        elif count == most > 0 and not (is_first_sure and best_start == starts[0]):
            rival = rival or (start if _real_paths(found) != _real_paths(best) else None)
        if count == len(names) and is_first_sure and start == starts[0]:
            break
    if not most:
        raise FewsightError(_why_none_found(names[0].strip(), file, starts))
    if rival:
        raise FewsightError(
            f"The paths in {file}, such as {names[0]}, fit both {real_path(best_start)} and "
            f"{real_path(rival)}. Run fewsight in the folder where the file was made, with the file in it."
        )
    return [path or best_start / unescape_cell(name.strip()) for path, name in zip(best, names, strict=True)]


def _locate(cell: str, start: Path) -> Path | None:
    """Find the file as written, or as a spreadsheet, Windows or macOS would have meant it."""
    for name in dict.fromkeys((unescape_cell(cell), unescape_cell(cell.strip()), cell.strip())):
        slashed = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111 (Path.expanduser can raise)
        for spelling in (name, slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))):
            if os.path.lexists(path := start / spelling):
                return path
    return None


def _real_paths(paths: list[Path | None]) -> list[Path]:
    return [real_path(path) for path in paths if path]


def _why_none_found(name: str, file: Path, starts: list[Path]) -> str:
    cure = "Paths must be absolute, or start from the CSV's folder or the working directory."
    if not formats.has_readable_suffix(name):
        longer = (match for start in starts for match in glob.iglob(f"{glob.escape(str(start / name))}.*"))  # noqa: PTH207
        suffix = next((Path(match).suffix for match in longer if formats.has_readable_suffix(match)), None)
        lack = f"The names lack a suffix such as {suffix or '.jpg'}: add it to each."
        cure = lack if suffix else f"{lack} {cure}"
    return f"None of the images in {file} was found, such as {name}. {cure}"
