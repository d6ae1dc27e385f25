"""Defects from good parts alone, beside anomalib's AnomalyDINO.

A SET has MVTec's layout, or two class folders given as FOLDER:GOOD. With --tasks, each class of those tasks
also stands in for good parts, to show the false alarms on pictures that no constant was chosen on.
"""

import argparse
import json
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from processes import print_table
from sklearn.metrics import roc_auc_score
from suite import read_tasks

from fewsight import Classifier
from fewsight.features.patches import PATCHES

SHOTS, DRAWS = (8, 4, 1), 5


class DefectSet(NamedTuple):
    name: str
    examples: list[str]
    tests: list[str]
    is_faulty: np.ndarray

    def draws(self) -> list[list[str]]:
        order = [np.random.default_rng(seed).permutation(self.examples).tolist() for seed in range(DRAWS)]
        return [examples[:shots] for shots in SHOTS for examples in order]


def read_set(text: str) -> DefectSet:
    def files(folder: Path, pattern: str) -> list[str]:
        return sorted(map(str, folder.glob(pattern)))

    name, _, good = text.partition(":")
    folder = Path(name)
    if good:  # half of the good parts are kept for testing
        examples = files(folder / good, "*")[::2]
        tests = [path for path in files(folder, "*/*") if path not in examples]
    else:
        examples, tests, good = files(folder, "train/good/*"), files(folder, "test/*/*"), "good"
    return DefectSet(folder.name, examples, tests, np.array([Path(p).parent.name != good for p in tests]))


def peak_is_on_defect(path: str, novelty: np.ndarray) -> float:
    image = Path(path)
    for file in (image.parents[2] / "ground_truth" / image.parent.name).glob(f"{image.stem}[._]*"):
        mask = Image.open(file).convert("L")
        enlarged = Image.fromarray(novelty.astype(np.float32)).resize(mask.size, Image.Resampling.BICUBIC)
        return np.asarray(mask).flat[np.argmax(enlarged)] > 127
    return np.nan


def ours(defects: DefectSet, preset: str) -> tuple[np.ndarray, float]:
    """Give each draw's AUROC, false alarms, recall and peaks on the defect, and the seconds for the tests."""
    results, embedded, seconds = [], [], 0.0
    for examples in defects.draws():
        fitted = Classifier(preset=preset).fit(examples, ["good"] * len(examples)).fitted()
        if not embedded:
            uncached = replace(
                fitted, model=replace(fitted.model, embedder=replace(fitted.model.embedder, caches=False))
            )
            list(uncached.classify(examples[:2]))  # to load the graphs, as the peer has its weights
            start = time.perf_counter()
            list(uncached.classify(defects.tests))
            seconds, embedded = time.perf_counter() - start, list(fitted.embed_as_needed(defects.tests))
        predictions = list(fitted.classify_embedded(embedded))
        is_flagged = np.array([prediction.unknown for prediction in predictions])
        peaks = [
            peak_is_on_defect(image.source, fitted.fit.defects.map_of(image.features[PATCHES][0]))
            for image, is_faulty in zip(embedded, defects.is_faulty, strict=True)
            if is_faulty
        ]
        area = roc_auc_score(defects.is_faulty, [prediction.novelty for prediction in predictions])
        results.append(
            [
                area,
                is_flagged[~defects.is_faulty].mean(),
                is_flagged[defects.is_faulty].mean(),
                np.mean(peaks),
            ]
        )
    return np.array(results), seconds


def theirs(defects: DefectSet, python: str) -> tuple[np.ndarray, float]:
    job = json.dumps({"draws": defects.draws(), "tests": defects.tests})
    command = [python, str(Path(__file__).with_name("anomaly_dino.py"))]
    output = subprocess.run(command, input=job, stdout=subprocess.PIPE, text=True, check=True).stdout
    result = json.loads(output.splitlines()[-1])
    return np.array([roc_auc_score(defects.is_faulty, scores) for scores in result["scores"]]), result[
        "seconds"
    ]


def false_alarms(tasks: Path, preset: str) -> list[list[object]]:
    """Flag 20 pictures of each task's first two classes, and two pictures of every other task."""
    suite, rows = read_tasks(tasks), []
    shares, strangers = {shots: [] for shots in SHOTS}, None
    for task in suite:
        for label in (0, 1):
            paths, own = np.random.default_rng(0).permutation(task.paths[task.labels == label]).tolist(), None
            for shots in SHOTS:
                fitted = Classifier(preset=preset).fit(paths[:shots], ["good"] * shots).fitted()
                own = own or list(fitted.embed_as_needed(paths[-20:]))
                strangers = strangers or {
                    t: list(fitted.embed_as_needed(t.paths[[0, -1]].tolist())) for t in suite
                }
                others = [image for other in suite if other is not task for image in strangers[other]]
                shares[shots].append(
                    [np.mean([p.unknown for p in fitted.classify_embedded(each)]) for each in (own, others)]
                )
    for shots, values in shares.items():
        known, foreign = 100 * np.array(values).T
        rows.append([shots, f"{known.mean():.1f}", f"{known.max():.0f}", f"{foreign.mean():.1f}"])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET")
    parser.add_argument("--peer", metavar="PYTHON", help="the Python of an environment that has anomalib")
    parser.add_argument("--preset", default="balanced")
    parser.add_argument("--tasks", type=Path)
    arguments, table = parser.parse_args(), []
    for each in map(read_set, arguments.sets):
        measured, our_seconds = ours(each, arguments.preset)
        areas, their_seconds = (
            theirs(each, arguments.peer) if arguments.peer else (measured[:, 0] * np.nan, np.nan)
        )
        for shots, own, peer in zip(
            SHOTS, np.split(measured, len(SHOTS)), np.split(areas, len(SHOTS)), strict=True
        ):
            area, *shares = own.mean(0)
            speed = (
                [f"{len(each.tests) / our_seconds:.1f}", f"{their_seconds / our_seconds:.1f}"]
                if shots == SHOTS[0]
                else ["", ""]
            )
            table.append(
                [each.name, shots, f"{area:.3f}", f"{peer.mean():.3f}", *(f"{s:.0%}" for s in shares), *speed]
            )
    heading = [
        "Set",
        "Examples",
        "AUROC",
        "The peer's",
        "Good flagged",
        "Faulty flagged",
        "Peak on the defect",
    ]
    print_table("Defects", [[*heading, "Images a second", "Times the peer's"], *table])
    if arguments.tasks:
        heading = ["Examples", "Own class flagged, %", "Highest class", "Other tasks flagged, %"]
        print_table(
            "Ordinary classes as good parts", [heading, *false_alarms(arguments.tasks, arguments.preset)]
        )
