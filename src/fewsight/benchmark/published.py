"""The papers' 5-way test figures, for display beside ours."""

import csv
from collections.abc import Collection
from importlib.resources import files
from typing import NamedTuple

# Results are comparable only within one of these groups.
PRETRAINING = {
    "outside data": "Pretrained on outside data",
    "training classes": "Pretrained on the training classes alone",
    "not stated": "Pretraining data not stated",
}


class Published(NamedTuple):
    method: str
    source: str
    pretraining: str
    accuracy: dict[int, str]  # by shots, as printed


def published(split: str, swept: Collection[str]) -> list[Published]:
    """Return the main results on a benchmark, and the ablations of whatever is swept."""
    lines = files(__package__).joinpath("published.csv").read_text(encoding="utf-8").splitlines()
    return [
        Published(row["method"], row["source"], row["pretraining"], {1: row["one_shot"], 5: row["five_shot"]})
        for row in csv.DictReader(lines)
        if row["split"] == split and (not row["ablation"] or set(row["ablation"].split()) & set(swept))
    ]
