"""Benchmark records as tables or as JSON."""

import json
from collections.abc import Sequence
from pathlib import Path

from fewsight.benchmark.published import CITATIONS, PRETRAINING, published
from fewsight.benchmark.run import Record
from fewsight.benchmark.typesetting import STYLES, Section, Table, plain
from fewsight.episodes.evaluation import EPISODES_FOR_INTERVAL, Estimate
from fewsight.errors import FewsightError
from fewsight.storage import atomic_write

FORMATS = (*STYLES, "json")


def render(records: Sequence[Record], style: str) -> str:
    if style == "json":
        return json.dumps(records, indent=2)
    shots = list(dict.fromkeys(record["shots"] for record in records))
    return STYLES[style]([_measured(records, shots), *_published(records, shots)])


def sweep_table(records: Sequence[Record], title: str) -> str:
    """Format a table of records that hold only a label, shots, accuracy and ci95."""
    shots = list(dict.fromkeys(record["shots"] for record in records))
    cells = {(record["label"], record["shots"]): _accuracy(record) for record in records}
    rows = [[label, *(cells.get((label, k), "") for k in shots)] for label in dict(cells.keys())]
    return plain([Section("", [Table(title, [["Run", *(f"{k}-shot" for k in shots)], *rows])])])


def describe_episodes(record: Record) -> str:
    """Say what a record's figures are, and on which episodes they were measured."""
    interval = "with its 95% interval"
    if record["ci95"] is None:
        interval = f"(an interval needs {EPISODES_FOR_INTERVAL} episodes)"
    return (
        f"accuracy in % {interval}, over {record['episodes']} episodes of {record['ways']} ways and "
        f"{record['queries']} queries a class, seed {record['seed']}"
    )


def check_records_path(path: Path) -> None:
    """Refuse to overwrite anything but earlier records: class lists and model configs are JSON too."""
    if path.is_dir() or (path.is_file() and path.stat().st_size and b'"ci95"' not in path.read_bytes()):
        raise FewsightError(f"{path} exists and does not hold benchmark records, so it is left as it is.")


def write_records(records: Sequence[Record], path: Path) -> None:
    """Write the records as JSON. Different ones that are at the path are copied aside."""
    with atomic_write(path, keep_earlier=True) as partial:
        partial.write_text(render(records, "json") + "\n", encoding="utf-8")


def _accuracy(record: Record) -> str:
    return f"{Estimate(record['accuracy'], record['ci95'])}"


def _measured(records: Sequence[Record], shots: list[int]) -> Section:
    """Make one table of our rows for each kind of pretraining."""
    first = records[0]
    ours = [records[start : start + len(shots)] for start in range(0, len(records), len(shots))]
    tables = []
    for pretraining in dict.fromkeys(record["pretraining"] for record in records):
        group = [row for row in ours if row[0]["pretraining"] == pretraining]
        rows = [[row[0]["description"], *map(_accuracy, row)] for row in group]
        header = ["Method", *(f"{k}-shot" for k in shots)]
        if len(group) > 1:
            baseline = group[0][0]["label"]
            header += [f"{k}-shot, minus first row" for k in shots]
            rows[0] += [""] * len(shots)
            for cells, row in zip(rows[1:], group[1:], strict=True):
                pairs = (next(pair for pair in r["paired"] if pair["against"] == baseline) for r in row)
                cells += [f"{Estimate(pair['difference'], pair['ci95']):+}" for pair in pairs]
        tables.append(Table(PRETRAINING[pretraining], [header, *rows]))

    def listed(key: str) -> str:
        return ", ".join(dict.fromkeys(record[key] for record in records))

    data = " ".join(filter(None, [first["split"], first["part"]])) or "all classes"
    caption = (
        f"{data}: {describe_episodes(first)}. {listed('backbone')}, {listed('precision')}, "
        f"transform {listed('transform')}, images stored at {first['stored_size']}."
    )
    notes = [_describe_run(record) for record in records if record["training"]]
    notes += [warning for record in records for warning in record["warnings"]]
    return Section(caption, tables, list(dict.fromkeys(notes)))


def _describe_run(record: Record) -> str:
    run = record["training"]
    start = run["started_from"] or "random weights"
    recipe = f" by the recipe {run['recipe']}" if run["recipe"] else ""
    kept = f"the weights after {run['kept_after']}" if run["kept_after"] else "its starting weights"
    return (
        f"{record['backbone']} is a {record['architecture']}, from {start}. "
        f"It had {run['length']} {run['unit']} of {run['method']}{recipe}, and kept {kept}."
    )


def _published(records: Sequence[Record], shots: list[int]) -> list[Section]:
    """Make the papers' figures a section of their own, as nothing in our caption holds for them."""
    first = records[0]
    if not (first["split"] and first["part"] == "test" and first["ways"] == 5):
        return []
    swept = {name for record in records for name in record["swept"] or ()}
    papers = [paper for paper in published(first["split"], swept) if any(map(paper.accuracy.get, shots))]
    header = ["Method", *(f"{k}-shot" for k in shots)]
    tables = []
    for pretraining, title in PRETRAINING.items():
        if rows := [
            [f"{paper.method} (published: {paper.source})", *(paper.accuracy.get(k, "") for k in shots)]
            for paper in papers
            if paper.pretraining == pretraining
        ]:
            tables.append(Table(title, [header, *rows]))
    sources = " ".join(
        f"{source}: {CITATIONS[source]}." for source in dict.fromkeys(p.source for p in papers)
    )
    caption = (
        f"Published 5-way accuracy in % on the test classes of {first['split']}, not measured here. {sources}"
    )
    return [Section(caption, tables)] if tables else []
