"""Telling which rows of fewsight's own output a person has checked. The rest are only guesses."""

import re
from collections.abc import Sequence
from pathlib import Path

from fewsight.errors import FewsightError, listing, warn
from fewsight.images.class_names import class_key, value_of
from fewsight.images.table import Table, TableRow
from fewsight.progress import say

# The last columns of a CSV of predictions: a copy of the label, and a place for a person's mark.
GUESS, CONFIRMED = "guess", "confirmed"

_SCORES = ("confidence", "novelty", "unknown")
_YES = {"x", "yes", "y", "true", "ok", "1", "1.0", "✓", "✔"}
_NO = {"", "no", "n", "false", "0", "0.0"}


def holds_predictions(headings: Sequence[str]) -> bool:
    """Tell whether fewsight filled in the labels, even if some columns have been deleted since."""
    ours = [name for name in headings if name in (*_SCORES, "error", GUESS, CONFIRMED)]
    if "benefit" in headings:
        return False  # `suggest` leaves the labels for a person to give
    if GUESS in ours and not {"unknown", "error", CONFIRMED} & set(ours):
        return ours[0] != GUESS  # it comes first beside an empty label, and last beside a predicted one
    return len(ours) > 1


def checked_rows(table: Table, file: Path, *, as_test_set: bool) -> list[TableRow]:
    """Pick the rows whose label a person gave, changed or confirmed, and say how many they are."""
    rows = [row for row in table.rows if row.cell(table.label_column).strip()]
    if not rows:
        return []
    marks = {table.cell(row, "unknown").lower() for row in rows}
    given = {row.line for row in rows if _is_given(table, row)}
    confirmed = {row.line for row in rows if _is_confirmed(table, row, file, "false" in marks)}
    checked = [row for row in rows if row.line in given or row.line in confirmed]
    cure = _cure(table)
    if not checked:
        raise FewsightError(f"{file} holds fewsight's own guesses, and no row shows as checked. {cure}")
    if as_test_set and confirmed <= given:
        raise FewsightError(
            f"{file} cannot be a test set: its only checked rows are corrections, on which the accuracy "
            f"would be about 0. Confirm the right guesses among the rows that you checked, too. {cure}"
        )
    count = f"Using {len(checked)} of the {len(rows)} labels in {file}: those that were changed or confirmed."
    if len(checked) == len(rows):
        say(count)
        return checked
    remarks = [count, f"The others count as unchecked guesses. {cure}"]
    if as_test_set:
        remarks.append("The results hold only if the checked rows were picked at random.")
    elif lacking := _lacking(_labels(table, rows), _labels(table, checked)):
        remarks.append(f"It gives no example of {listing(sorted(lacking))}.")
    warn(" ".join(remarks))
    return checked


def _is_given(table: Table, row: TableRow) -> bool:
    label = value_of(row.cell(table.label_column))
    if guess := table.cell(row, GUESS):
        return label != value_of(guess)
    # With no guess to compare, a row is a person's if it has no scores, or has a runner-up as its label.
    scores = [table.cell(row, name) for name in _SCORES if name in table.headings]
    runners_up = (table.cell(row, name) for name in table.headings if re.fullmatch(r"label\d+", name))
    return (bool(scores) and not any(scores)) or label in map(value_of, runners_up)


def _is_confirmed(table: Table, row: TableRow, file: Path, has_unknown_marks: bool) -> bool:
    mark = table.cell(row, CONFIRMED)
    if mark.lower() not in _YES | _NO:
        raise FewsightError(
            f"{file}, line {row.line}: cannot tell if '{mark}' under {CONFIRMED} means yes. "
            "Write x or yes, or leave the cell empty."
        )
    # Clearing a row's `unknown` cell accepts its nearest class.
    return mark.lower() in _YES or (has_unknown_marks and not table.cell(row, "unknown"))


def _cure(table: Table) -> str:
    column = f"the column {CONFIRMED}" if CONFIRMED in table.headings else f"a new column named {CONFIRMED}"
    if GUESS in table.headings:
        return f"Change a wrong label, or put x in {column} beside a right one."
    return (
        f"The file has no column {GUESS}, so a corrected label cannot be told from a guess. "
        f"Put x in {column} on each row that you corrected or checked."
    )


def _labels(table: Table, rows: list[TableRow]) -> set[str]:
    return {row.cell(table.label_column).strip() for row in rows}


def _lacking(labels: set[str], given: set[str]) -> set[str]:
    keys = set(map(class_key, given))
    return {label for label in labels if class_key(label) not in keys}
