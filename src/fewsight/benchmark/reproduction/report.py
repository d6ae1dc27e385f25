"""A reproduced table on one data set: its saved form, and its typesetting alone or with others."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from fewsight.benchmark.typesetting import STYLES, Section, Table
from fewsight.episodes.evaluation import Estimate
from fewsight.errors import FewsightError
from fewsight.storage import atomic_write

SUFFIXES = {"markdown": ".md", "latex": ".tex", "json": ".json"}


class Result(BaseModel):
    """One row's test at one number of shots."""

    accuracy: Estimate
    difference: Estimate | None = None  # paired, from the baseline row
    validation_by_scale: dict[int, float] = {}  # the accuracies by which the best scale was chosen
    record: dict[str, Any]  # as `fewsight benchmark` writes it


class ReportRow(BaseModel):
    label: str
    is_baseline: bool
    results: dict[int, Result]  # by shots; empty if the budget left the row out
    published: dict[int, str] = {}  # by shots, as printed
    published_on: str | None = None  # the benchmark


class Report(BaseModel):
    format_version: Literal[1] = 1
    table: str
    title: str
    citation: str
    data: str  # the benchmark, or the name of the user's folder
    budget: str
    protocol: str
    rows: list[ReportRow]
    differences: list[str]  # from the paper's setting


_REPORTS = TypeAdapter(list[Report])


def read_reports(paths: Sequence[Path]) -> list[Report]:
    """Read saved reports. Copies of one count once, and two that disagree on a data set are refused."""
    found: dict[tuple[str, str, str], tuple[Report, Path]] = {}
    for path in paths:
        try:
            reports = _REPORTS.validate_json(path.read_bytes())
        except ValidationError:
            reports = []
        if not reports:
            raise FewsightError(
                f"{path} is not a .json file that this version of `fewsight reproduce` wrote."
            )
        for report in reports:
            first, place = found.setdefault((report.table, report.data, report.budget), (report, path))
            if first != report:
                raise FewsightError(
                    f"{place} and {path} hold different results for {report.table} on {report.data}. "
                    "Give only one of them."
                )
    return [report for report, _ in found.values()]


def write_reports(reports: Sequence[Report], folder: Path, name: str) -> None:
    """Write the reports in every format. Different files that have these names are copied aside."""
    folder.mkdir(parents=True, exist_ok=True)
    for style, suffix in SUFFIXES.items():
        with atomic_write(folder / f"{name}{suffix}", keep_earlier=True) as partial:
            partial.write_text(render_reports(reports, style) + "\n", encoding="utf-8")


def render_reports(reports: Sequence[Report], style: str) -> str:
    """Typeset the reports, with those of the same table as one table across their data sets."""
    if style == "json":
        return _REPORTS.dump_json(list(reports), indent=2).decode()
    tables = dict.fromkeys(report.table for report in reports)
    return STYLES[style]([_section([r for r in reports if r.table == table]) for table in tables])


def _section(reports: Sequence[Report]) -> Section:
    shots = sorted({k for report in reports for row in report.rows for k in row.results})
    is_one_budget = len({report.budget for report in reports}) == 1
    names = [report.data if is_one_budget else f"{report.data} ({report.budget})" for report in reports]
    rows = [
        ["Data", "Method", *(f"{kind}{k}-shot" for kind in ("", "Change, ", "Published, ") for k in shots)]
    ]
    for name, report in zip(names, reports, strict=True):
        for row in report.rows:
            rows.append([name if row is report.rows[0] else "", row.label, *_cells(row, report.data, shots)])

    def merged(sentences: Sequence[Sequence[str]]) -> list[str]:
        """Say once what holds for every report, and give the rest the names of those that it holds for."""
        owners: dict[str, list[str]] = {}
        for name, own in zip(names, sentences, strict=True):
            for sentence in own:
                owners.setdefault(sentence, []).append(name)
        return [s if len(who) == len(names) else f"On {', '.join(who)}: {s}" for s, who in owners.items()]

    caption = [
        *merged([[report.protocol] for report in reports]),
        "A change is the paired difference from the nearest baseline above.",
        f"The published columns were not measured here, and are from {reports[0].citation}.",
    ]
    elsewhere = {
        row.published_on for r in reports for row in r.rows if row.published_on not in (None, r.data)
    }
    notes = [
        f"† Published for {benchmark}, not for this data set." for benchmark in sorted(map(str, elsewhere))
    ]
    notes += merged([report.differences for report in reports])
    return Section(" ".join(caption), [Table(reports[0].title, rows, text_columns=2)], notes)


def _cells(row: ReportRow, data: str, shots: Sequence[int]) -> list[str]:
    results, mark = [row.results.get(k) for k in shots], "" if row.published_on == data else "†"
    changes = [f"{result.difference:+}" if result and result.difference else "" for result in results]
    return [
        *(f"{result.accuracy}" if result else "not run" for result in results),
        *(["baseline"] * len(shots) if row.is_baseline else changes),
        *(row.published[k] + mark if row.published.get(k) else "" for k in shots),
    ]
