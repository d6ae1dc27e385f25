"""Simulated audits of 100 checks on real tasks, at 5 shots: do the intervals hold, and how wide are they?

A folder is made by resampling a task's held-out predictions, each audit a new one. The plain interval is
Wilson's with the finite-population correction, from a simple random sample of as many images.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from processes import print_table
from suite import DRAWS, Task, model_of, read_tasks

from fewsight import Audit, Prediction
from fewsight.classifier.analysis.measures import wilson
from fewsight.classifier.classifier import UNKNOWN_ABOVE
from fewsight.progress import track

IMAGES, CHECKS, RATE = 2000, 100, 0.95
RARE = 0.03  # a class with less of the folder than this

Answers = tuple[list[Prediction], np.ndarray]  # with the true classes


class Folder(NamedTuple):
    shares: Callable[[int], np.ndarray]  # for a number of classes
    reversed_confidence: bool = False


FOLDERS = {
    "Even": Folder(np.ones),
    "Long tail": Folder(lambda classes: np.geomspace(20, 1, classes)),
    "One class 90%": Folder(lambda classes: np.array([9 * (classes - 1), *[1] * (classes - 1)])),
    "Even, confidence reversed": Folder(np.ones, reversed_confidence=True),
}


class Outcome(NamedTuple):
    """One audit. The arrays have an entry for each class."""

    accuracy_held: bool
    accuracy_width: float
    rate_met: bool  # true if nothing is accepted
    accepted: float
    held: np.ndarray
    is_rare: np.ndarray
    width: np.ndarray
    plain_width: np.ndarray


def held_out_answers(task: Task) -> Iterator[Answers]:
    model = model_of("balanced")
    for support, queries in task.draws(5):
        probabilities, novelty = task.answers(model, task.fit(model, support, quick=False), queries)
        predictions = [
            Prediction(path=None, label=int(row.argmax()), confidence=float(row.max()), unknown=bool(flag))
            for row, flag in zip(probabilities, novelty > UNKNOWN_ABOVE, strict=True)
        ]
        yield predictions, task.labels[queries]


def simulate(answers: Answers, folder: Folder, random: np.random.Generator) -> Outcome:
    pool, classes = answers
    sizes = np.bincount(classes)
    chances = (random.permutation(folder.shares(len(sizes))) / sizes)[classes]
    rows = random.choice(len(pool), IMAGES, p=chances / chances.sum())
    if folder.reversed_confidence:
        pool = [Prediction(**vars(each) | {"confidence": 1 - each.confidence}) for each in pool]
    audit, truth = Audit(pool[row] for row in rows), classes[rows]
    result = audit.estimate({position: truth[position] for position in audit.sample(CHECKS)}, accept=RATE)

    labels, confidence, unknown = np.array([(p.label, p.confidence, p.unknown) for p in pool])[rows].T
    right, threshold = labels == truth, result.accept.threshold
    accepted = (confidence.round(6) >= (np.inf if threshold is None else threshold)) & (unknown == 0)
    counts = np.bincount(truth, minlength=len(sizes))
    # A class that was neither predicted nor found has no row. It is scored as having a count of exactly 0.
    _, low, high = np.array([result.counts.get(label, (0, 0, 0)) for label in range(len(sizes))]).T
    worth = CHECKS * (IMAGES - 1) / (IMAGES - CHECKS)
    plain = [wilson(found / CHECKS, worth) for found in random.multivariate_hypergeometric(counts, CHECKS)]
    return Outcome(
        accuracy_held=result.accuracy.low <= right.mean() <= result.accuracy.high,
        accuracy_width=result.accuracy.high - result.accuracy.low,
        rate_met=right[accepted].sum() >= RATE * accepted.sum(),
        accepted=accepted.mean(),
        held=(low <= counts) & (counts <= high),
        is_rare=counts < RARE * IMAGES,
        width=(high - low) / IMAGES,
        plain_width=np.array([each.high - each.low for each in plain]),
    )


def measures(outcomes: list[Outcome]) -> dict[str, float]:
    """Sum up one task's audits, as shares. A measure of rare classes is left out if there are none."""
    every = Outcome(*map(np.array, zip(*outcomes, strict=True)))
    rare = every.is_rare
    shares = {
        "Accuracy is in its interval": every.accuracy_held.mean(),
        "A count is in its interval": every.held.mean(),
        "Accepted labels meet the rate": every.rate_met.mean(),
        "Count intervals are narrower by": 1 - every.width.mean() / every.plain_width.mean(),
        "Width of accuracy's interval": every.accuracy_width.mean(),
        "Images accepted": every.accepted.mean(),
    }
    if rare.any():
        shares["Rare classes: in the interval"] = every.held[rare].mean()
        shares["Rare classes: narrower by"] = 1 - every.width[rare].mean() / every.plain_width[rare].mean()
    return shares


def cell(values: list[float]) -> str:
    return f"{100 * np.mean(values):.1f} ({100 * min(values):.1f})" if values else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, metavar="TASKS")
    parser.add_argument("--audits", type=int, default=500, help="for each task and kind of folder")
    arguments = parser.parse_args()
    tasks = read_tasks(arguments.tasks)
    results: dict[str, list[dict[str, float]]] = {name: [] for name in FOLDERS}
    for number, task in enumerate(track(tasks, "Auditing", len(tasks))):
        draws, random = list(held_out_answers(task)), np.random.default_rng(number)
        for name, folder in FOLDERS.items():
            outcomes = [simulate(draws[audit % DRAWS], folder, random) for audit in range(arguments.audits)]
            results[name].append(measures(outcomes))
    names = dict.fromkeys(name for by_task in results.values() for each in by_task for name in each)
    rows = [
        [name, *(cell([each[name] for each in by_task if name in each]) for by_task in results.values())]
        for name in names
    ]
    print_table("Mean over the tasks (lowest task), in %", [["", *FOLDERS], *rows])
    gains = [
        [task.name, *(f"{100 * each['Count intervals are narrower by']:.0f}" for each in by_folder)]
        for task, *by_folder in zip(tasks, *results.values(), strict=True)
    ]
    print_table("Count intervals are narrower by, in %", [["Task", *FOLDERS], *gains])


if __name__ == "__main__":
    main()
