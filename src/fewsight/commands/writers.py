"""Predictions as CSV, JSON Lines, Parquet or a table, written as they come."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from fewsight.classifier.prediction import COLUMNS, Prediction
from fewsight.errors import FewsightError, check_extra
from fewsight.images import escape_cell
from fewsight.images.checked_rows import CONFIRMED, GUESS
from fewsight.progress import printable
from fewsight.storage import atomic_write
from fewsight.streams import batched

Rows = Iterable[Mapping[str, object]]

ROWS_IN_PARQUET_GROUP = 50_000


def write_csv(rows: Rows, file: TextIO, columns: Sequence[str]) -> None:
    """Write rows as CSV. Predictions gain two columns, which later show the rows that a person checked."""
    are_predictions = set(COLUMNS) <= set(columns)
    writer = csv.DictWriter(file, [*columns, GUESS, CONFIRMED] if are_predictions else columns)
    writer.writeheader()
    for row in rows:
        cells = {name: _cell(value) for name, value in rounded(row).items()}
        writer.writerow(cells | {GUESS: cells["label"]} if are_predictions else cells)
        file.flush()


def write_json_lines(rows: Rows, file: TextIO, columns: Sequence[str]) -> None:
    for row in rows:
        file.write(json.dumps(dict.fromkeys(columns) | rounded(row)) + "\n")


def write_parquet(rows: Rows, path: Path, columns: Sequence[str]) -> None:
    """Write rows as Parquet. Labels are always text, so that the schema never depends on the rows."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    types = {
        "confidence": "double",
        "novelty": "double",
        "defect": "double",
        "benefit": "double",
        "unknown": "bool",
    }
    schema = pa.schema({name: types.get(name.partition("_")[0], "string") for name in columns})
    texts = {field.name for field in schema if field.type == pa.string()}
    with path.open("wb") as file, ParquetWriter(file, schema) as writer:
        for group in batched(map(rounded, rows), ROWS_IN_PARQUET_GROUP):
            cells = [{k: _utf8(v) if k in texts else v for k, v in row.items()} for row in group]
            writer.write_table(pa.Table.from_pylist(cells, schema))


TEXT_WRITERS: dict[str, Callable[[Rows, TextIO, Sequence[str]], None]] = {
    ".csv": write_csv,
    ".jsonl": write_json_lines,
}


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    suffix = output.suffix.lower()
    if suffix not in (*TEXT_WRITERS, ".parquet") or output.is_dir():
        raise FewsightError(f"The output must be a .csv, .jsonl or .parquet file, not {output}.")
    if suffix == ".parquet":
        check_extra("Writing Parquet", "cluster", "pyarrow")
    _check_is_no_input(output, inputs)


def check_json_output(output: Path, inputs: Iterable[Path]) -> None:
    if output.suffix.lower() != ".json" or output.is_dir():
        raise FewsightError(f"--json must name a .json file, not {output}.")
    _check_is_no_input(output, inputs)


def write_json(figures: Mapping[str, object], output: Path) -> None:
    with atomic_write(output, keep_earlier=True) as partial:
        partial.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")


def _check_is_no_input(output: Path, inputs: Iterable[Path]) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise FewsightError(f"{output} is also an input, so it is left as it is. Choose another output.")


def write_file(rows: Rows, output: Path, columns: Sequence[str]) -> None:
    """Write rows in the format that the suffix names. An earlier file stays until the last is written."""
    suffix = output.suffix.lower()
    with atomic_write(output, keep_earlier=True) as partial:
        if suffix == ".parquet":
            write_parquet(rows, partial, columns)
        else:
            with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                TEXT_WRITERS[suffix](rows, file, columns)


def write_table(predictions: Iterable[Prediction], classes: Sequence[object], defects: bool) -> None:
    """Print rows for a terminal. The path comes last, so that columns line up whatever rows follow."""
    from rich.cells import cell_len, set_cell_size

    width = max(cell_len(printable(str(name))) for name in [*classes, "label"])
    sys.stdout.write(f"{'label':{width}}  confidence  {'defect  ' * defects}novelty          path\n")
    for prediction in predictions:
        label = set_cell_size(printable("-" if prediction.error else str(prediction.label)), width)
        confidence = "unreadable" if prediction.error else f"{prediction.confidence:.2f}"
        novelty = (
            "" if prediction.error else f"{prediction.novelty:7.2f} {'unknown' * bool(prediction.unknown)}"
        )
        defect = "" if prediction.defect is None else f"{prediction.defect:.2f}"
        others = "".join(f"  (or {other}, {share:.2f})" for other, share in prediction.runners_up)
        sys.stdout.write(
            f"{label}  {confidence:>10}  {f'{defect:>6}  ' * defects}{novelty:15}  "
            f"{printable(f'{prediction.path}{others}')}\n"
        )


def rounded(row: Mapping[str, object]) -> dict[str, object]:
    """Round a row's floats to six places, except for labels."""
    return {
        name: round(value, 6)
        if isinstance(value, float) and not name.startswith(("label", "guess"))
        else value
        for name, value in row.items()
    }


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return escape_cell(value) if isinstance(value, str) else value


def _utf8(value: object) -> bytes | None:
    return None if value is None else str(value).encode(errors="backslashreplace")
