"""Predictions as CSV, JSON Lines or a table, written as they come."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from fewsight.classifier.prediction import Prediction
from fewsight.errors import FewsightError
from fewsight.images import escape_cell
from fewsight.progress import printable, say
from fewsight.storage import atomic_write, free_name

Rows = Iterable[Mapping[str, object]]


def write_csv(rows: Rows, file: TextIO, columns: Sequence[str]) -> None:
    writer = csv.DictWriter(file, columns)
    writer.writeheader()
    for row in rows:
        writer.writerow({name: _cell(value) for name, value in rounded(row).items()})
        file.flush()


def write_json_lines(rows: Rows, file: TextIO, columns: Sequence[str]) -> None:
    for row in rows:
        file.write(json.dumps(dict.fromkeys(columns) | rounded(row)) + "\n")


WRITERS: dict[str, Callable[[Rows, TextIO, Sequence[str]], None]] = {
    ".csv": write_csv,
    ".jsonl": write_json_lines,
}


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if output.suffix.lower() not in WRITERS or output.is_dir():
        raise FewsightError(f"The output must be a .csv or .jsonl file, not {output}.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise FewsightError(f"{output} is also an input, so it is left as it is. Choose another output.")


def write_file(rows: Rows, output: Path, columns: Sequence[str]) -> None:
    """An earlier file stays until the job is done. If the job is stopped, its rows are kept beside it."""
    with atomic_write(output, keep_earlier=True) as partial:
        try:
            with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                WRITERS[output.suffix.lower()](rows, file, columns)
        except KeyboardInterrupt:
            kept = partial.rename(free_name(output, "stopped"))
            say(f"The rows so far are in {kept}")
            raise


def write_table(predictions: Iterable[Prediction], classes: Sequence[object]) -> None:
    """For a terminal. The path comes last, so that the columns line up without knowing the rows to come."""
    from rich.cells import cell_len, set_cell_size

    width = max(cell_len(printable(str(name))) for name in [*classes, "label"])
    sys.stdout.write(f"{'label':{width}}  confidence  novelty          path\n")
    for prediction in predictions:
        label = set_cell_size(printable("-" if prediction.error else str(prediction.label)), width)
        confidence = "unreadable" if prediction.error else f"{prediction.confidence:.2f}"
        novelty = (
            "" if prediction.error else f"{prediction.novelty:7.2f} {'unknown' * bool(prediction.unknown)}"
        )
        others = "".join(f"  (or {other}, {share:.2f})" for other, share in prediction.runners_up)
        sys.stdout.write(
            f"{label}  {confidence:>10}  {novelty:15}  {printable(f'{prediction.path}{others}')}\n"
        )


def rounded(row: Mapping[str, object]) -> dict[str, object]:
    """Labels stay as they are, even if they are numbers."""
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
