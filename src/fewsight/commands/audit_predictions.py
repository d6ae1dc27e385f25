"""Reading an output of `fewsight predict` back, row by row."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fewsight.classifier.prediction import Prediction
from fewsight.errors import FewsightError, check_extra
from fewsight.images import unescape_cell
from fewsight.images.checked_rows import GUESS
from fewsight.images.table import opened_text, stream_table

Rows = Iterator[tuple[int, Mapping[str, Any]]]  # each with its line or row number

NEEDED = ("path", "label", "confidence", "unknown")
_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False, "": False}


def read_predictions(file: Path) -> Iterator[Prediction]:
    """Yield what the classifier said, with labels as text. In a corrected CSV, that is the column `guess`."""
    reader = {".jsonl": _json_rows, ".parquet": _parquet_rows}.get(file.suffix.lower(), _csv_rows)
    for line, row in reader(file):
        if missing := [name for name in NEEDED if name not in row]:
            raise FewsightError(
                f"{file} lacks the column {missing[0]}. Give the whole output of `fewsight predict` first, "
                "and any checked samples after it."
            )
        yield _prediction(row, f"{file}, line {line}")


def _prediction(row: Mapping[str, Any], where: str) -> Prediction:
    path, label, confidence, unknown = ("" if row[name] is None else str(row[name]) for name in NEEDED)
    if not path:
        raise FewsightError(f"{where}: the path is missing.")
    if not confidence and (row.get("error") or not label):
        return Prediction(path=path, error=row.get("error"))
    try:
        number = float(confidence.replace(",", "."))
    except ValueError:
        number = -1
    if not 0 <= number <= 1:
        raise FewsightError(f"{where}: the confidence must be a number from 0 to 1, not '{confidence}'.")
    if unknown.lower() not in _FLAGS:
        raise FewsightError(f"{where}: unknown must be true or false, not '{unknown}'.")
    if not label:
        raise FewsightError(f"{where}: the label is missing.")
    return Prediction(path=path, label=label, confidence=number, unknown=_FLAGS[unknown.lower()])


def _csv_rows(file: Path) -> Rows:
    table, rows = stream_table(file)
    columns = {name: table.headings.index(name) for name in (*NEEDED, "error") if name in table.headings}
    label_column = table.headings.index(GUESS) if GUESS in table.headings else table.label_column
    for row in rows:
        cells = {name: row.cell(column).strip() for name, column in columns.items()}
        path, label = row.cell(table.path_column), row.cell(label_column).strip()
        yield row.line, cells | {"path": unescape_cell(path), "label": unescape_cell(label)}


def _json_rows(file: Path) -> Rows:
    with opened_text(file) as lines:
        for line, text in enumerate(lines, 1):
            try:
                if text.strip():
                    yield line, dict(json.loads(text))
            except (ValueError, TypeError):
                raise FewsightError(f"{file}, line {line}: not a JSON object.") from None


def _parquet_rows(file: Path) -> Rows:
    check_extra("Reading Parquet", "cluster", "pyarrow")
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        with file.open("rb") as stream:
            batches = ParquetFile(stream).iter_batches()
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except ArrowException as error:
        raise FewsightError(f"Cannot read {file} as Parquet: {error}") from None
