"""Benchmark records as a plain, Markdown or LaTeX table, or as JSON."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from fewsight.benchmark.published import PRETRAINING, published
from fewsight.benchmark.run import Record
from fewsight.errors import FewsightError
from fewsight.storage import atomic_write


class ResultTable(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the header


def render(records: Sequence[Record], style: str) -> str:
    if style == "json":
        return json.dumps(records, indent=2)
    first = records[0]
    data = " ".join(filter(None, [first["split"], first["part"]])) or "all classes"
    backbones = ", ".join(dict.fromkeys(record["backbone"] for record in records))
    heading = (
        f"{data}: accuracy in % with its 95% interval, over {first['episodes']} episodes of "
        f"{first['ways']} ways and {first['queries']} queries a class, seed {first['seed']}. {backbones}, "
        f"{first['precision']}, transform {first['transform']}, images stored at {first['stored_size']}."
    )
    return STYLES[style](heading, _tables(records))


def sweep_table(records: Sequence[Record], title: str) -> str:
    """Format a table of records that hold only a label, shots, accuracy and ci95."""
    shots = list(dict.fromkeys(record["shots"] for record in records))
    cells = {(record["label"], record["shots"]): _accuracy(record) for record in records}
    rows = [[label, *(cells.get((label, k), "") for k in shots)] for label in dict(cells.keys())]
    return _plain("", [ResultTable(title, [["Run", *(f"{k}-shot" for k in shots)], *rows])]).strip()


def _accuracy(record: Record) -> str:
    return f"{record['accuracy']:.2f} ± {record['ci95']:.2f}"


def check_records_path(path: Path) -> None:
    """Refuse to overwrite anything but earlier records: class lists and model configs are JSON too."""
    if path.is_dir() or (path.is_file() and path.stat().st_size and b'"ci95"' not in path.read_bytes()):
        raise FewsightError(f"{path} exists and does not hold benchmark records, so it is left as it is.")


def write_records(records: Sequence[Record], path: Path) -> None:
    """Write the records as JSON. Different ones that are at the path are copied aside."""
    with atomic_write(path, keep_earlier=True) as partial:
        partial.write_text(render(records, "json") + "\n", encoding="utf-8")


def _tables(records: Sequence[Record]) -> list[ResultTable]:
    """Make one table for each kind of pretraining, ours above the published rows."""
    first = records[0]
    shots = list(dict.fromkeys(record["shots"] for record in records))
    ours = [records[start : start + len(shots)] for start in range(0, len(records), len(shots))]
    standard = first["split"] and first["part"] == "test" and first["ways"] == 5
    swept = {name for record in records for name in record["swept"] or ()}
    papers = published(first["split"], swept) if standard else []

    tables = []
    for pretraining in dict.fromkeys([*(record["pretraining"] for record in records), *PRETRAINING]):
        group = [row for row in ours if row[0]["pretraining"] == pretraining]
        rows = [[row[0]["label"], *map(_accuracy, row)] for row in group]
        header = ["Method", *(f"{k}-shot" for k in shots)]
        if len(group) > 1:
            baseline = group[0][0]["label"]
            header += [f"{k}-shot, minus first row" for k in shots]
            for cells, row in zip(rows[1:], group[1:], strict=True):
                pairs = (next(pair for pair in r["paired"] if pair["against"] == baseline) for r in row)
                cells += [f"{pair['difference']:+.2f} ± {pair['ci95']:.2f}" for pair in pairs]
        for paper in papers:
            figures = [paper.accuracy.get(k, "") for k in shots]
            if paper.pretraining == pretraining and any(figures):
                rows.append([f"{paper.method} (published: {paper.source})", *figures])
        if rows:
            padded = [row + [""] * (len(header) - len(row)) for row in rows]
            tables.append(ResultTable(PRETRAINING[pretraining], [header, *padded]))
    return tables


def _plain(heading: str, tables: list[ResultTable]) -> str:
    lines = [heading]
    for title, rows in tables:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", title, *("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    return "\n".join(lines)


def _markdown(heading: str, tables: list[ResultTable]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\|*`<>\[\]]", r"\\\g<0>", text)

    lines = [escaped(heading)]
    for title, (header, *rows) in tables:
        ruled = [header, ["---"] * len(header), *rows]
        lines += ["", f"**{title}**", "", *(f"| {' | '.join(map(escaped, row))} |" for row in ruled)]
    return "\n".join(lines)


_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
)


def _latex(heading: str, tables: list[ResultTable]) -> str:
    lines = []
    for title, rows in tables:
        header, *body = (" & ".join(cell.translate(_LATEX_ESCAPES) for cell in row) + r" \\" for row in rows)
        lines += [
            r"\begin{table}",
            rf"\caption{{{f'{title}. {heading}'.translate(_LATEX_ESCAPES)}}}",
            rf"\begin{{tabular}}{{l{'c' * (len(rows[0]) - 1)}}}",
            *(r"\hline", header, r"\hline", *body, r"\hline"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(lines)


STYLES: dict[str, Callable[[str, list[ResultTable]], str]] = {
    "table": _plain,
    "markdown": _markdown,
    "latex": _latex,
}
FORMATS = (*STYLES, "json")
