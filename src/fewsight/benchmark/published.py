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
CITATIONS = {
    "IMAformer paper": "Jiang, Liu and He, “Intra-task Mutual Attention based Vision Transformer for "
    "Few-Shot Learning”",
    "CPES paper": "“Class-relevant Patch Embedding Selection for Few-Shot Image Classification”",
}


class Published(NamedTuple):
    method: str
    source: str
    pretraining: str
    accuracy: dict[int, str]  # by shots, as printed
    ablation_of: set[str]  # the settings that it varies; none for a main result


def published(split: str, swept: Collection[str]) -> list[Published]:
    """Return the main results on a benchmark, and the ablations of whatever is swept."""
    return [row for row in every_figure(split) if not row.ablation_of or row.ablation_of & set(swept)]


def every_figure(split: str) -> list[Published]:
    lines = files(__package__).joinpath("published.csv").read_text(encoding="utf-8").splitlines()
    return [
        Published(
            row["method"],
            row["source"],
            row["pretraining"],
            {1: row["one_shot"], 5: row["five_shot"]},
            set(row["ablation"].split()),
        )
        for row in csv.DictReader(lines)
        if row["split"] == split
    ]
