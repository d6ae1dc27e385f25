"""Confidence, estimates, novelty, flagged examples, explanations and suggestions on real tasks."""

import json
from copy import copy
from dataclasses import replace

import numpy as np
from copies import KINDS, near_copy
from processes import chosen_parts, print_table
from sklearn.metrics import roc_auc_score
from suite import SPREADS, Task, model_of, read_tasks
from tune import Constants, tuning_with

from fewsight.classifier.analysis.evaluation import evaluate_held_out
from fewsight.classifier.analysis.explanation import explain, greyed
from fewsight.classifier.analysis.measures import calibration_error, reliability
from fewsight.classifier.classifier import UNKNOWN_ABOVE
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.fitting import fit
from fewsight.classifier.learning import read_new_examples
from fewsight.classifier.tuning import Tuning
from fewsight.images import load_pixels

MODEL = model_of("balanced")
HELD_OUT: dict[str, Constants] = {}  # by task, the constants that were chosen without it
SUGGESTED_DRAWS = range(8)
Rows = list[list[object]]
EXPLAINED_DRAWS = range(1)  # each costs as much as labelling 70 images


def cells(by_task: object, digits: int = 1) -> list[str]:
    """Format the mean over the tasks, the lowest task and the highest."""
    means = [np.mean(draws) for draws in by_task]
    return [f"{value:.{digits}f}" for value in (np.mean(means), min(means), max(means))]


def held_out(task: Task) -> Tuning:
    return tuning_with(MODEL, HELD_OUT.get(task.name, {}))


def careful(task: Task, support: np.ndarray) -> Fitted:
    """Fit the default classifier as it answers for a small job."""
    evidence = task.evidence(MODEL, support)
    return Fitted(MODEL, evidence, fit(evidence, MODEL.scoring, held_out(task)), UNKNOWN_ABOVE)


def answers(task: Task, fitted: Fitted, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return task.answers(fitted.model, fitted.fit, rows)


def calibration(tasks: list[Task]) -> Rows:
    rows: Rows = []
    for shots in (1, 5):
        ours = [[(q, answers(task, careful(task, s), q)[0]) for s, q in task.draws(shots)] for task in tasks]
        theirs = [[(q, task.rival_probabilities(s, q)) for s, q in task.draws(shots)] for task in tasks]
        for name, results in (("", ours), (", the rival", theirs)):
            errors = [[task.calibration_error(each)] for task, each in zip(tasks, results, strict=True)]
            rows.append([f"Calibration error, {shots}-shot{name}", *cells(errors, 3)])
    return rows


def shares(tasks: list[Task]) -> Rows:
    def measured(task: Task, spread: str, is_told: bool) -> tuple[float, float]:
        """Give the calibration error, and by how many points the rarer classes' labels are too sure."""
        pooled = []
        for draw, (support, queries) in enumerate(task.draws(5)):
            folder = task.folder(queries, spread, draw)
            fitted = task.fit(MODEL, support, folder if is_told else None, quick=False, tuning=held_out(task))
            labels, confidence = task.confidence(MODEL, fitted, folder)
            truth = task.labels[folder]
            pooled.append([confidence, labels == truth, labels != np.bincount(truth).argmax()])
        confidence, right, is_rare = np.concatenate(pooled, 1)
        return calibration_error(reliability(confidence, right)), 100 * np.average(
            confidence - right, weights=is_rare
        )

    results = {spread: np.array([measured(task, spread, True) for task in tasks]) for spread in SPREADS}
    rows: Rows = [
        [f"Calibration error with the folder in view: {s}", *cells(r[:, 0], 3)] for s, r in results.items()
    ]
    untold = [measured(task, "one at 90%", False)[1] for task in tasks]
    return [
        *rows,
        ["One class at 90%: points too sure in the other labels", *cells(results["one at 90%"][:, 1])],
        ["The same, without unlabelled images", *cells(untold)],
    ]


def estimates(tasks: list[Task]) -> Rows:
    def holds(task: Task, support: np.ndarray, queries: np.ndarray) -> bool:
        fitted = careful(task, support)
        _, low, high = evaluate_held_out(fitted).accuracy
        return low <= task.accuracy(queries, answers(task, fitted, queries)[0]) / 100 <= high

    held = [[100 * holds(task, *pair) for pair in task.draws(5)] for task in tasks]
    return [["`evaluate`'s interval holds the truth, %", *cells(held)]]


def copies(tasks: list[Task]) -> Rows:
    """Give each example of one draw a near copy, since every copy has to be encoded."""

    def measured(task: Task, kinds: list[str]) -> list[float]:
        support, queries = next(task.draws(5))
        plain = careful(task, support)
        pairs = [
            (str(near_copy(task.paths[row], k)), int(task.labels[row])) for k in kinds for row in support
        ]
        more, _, _ = read_new_examples(MODEL, [], pairs, ())
        evidence = replace(plain.evidence, examples=[*plain.examples, *more])
        fitted = replace(plain, evidence=evidence, fit=fit(evidence, MODEL.scoring, held_out(task)))
        before, after = (evaluate_held_out(each).accuracy.value for each in (plain, fitted))
        found = 1 - (len(fitted.fit.near_copies) - len(plain.fit.near_copies)) / len(more)
        return [
            100 * found,
            100 * np.mean(answers(task, fitted, queries)[1] > UNKNOWN_ABOVE),
            100 * (after - before),
        ]

    rows: Rows = []
    for name, kinds in [*((kind, [kind]) for kind in KINDS), ("all seven", list(KINDS))]:
        found, unknown, moved = np.array([measured(task, kinds) for task in tasks]).T
        rows += [
            [f"{name}: copies found, %", *cells(found)],
            [f"{name}: known classes called unknown, %", *cells(unknown)],
            [f"{name}: points that the estimate moves", *cells(moved)],
        ]
    return rows


def novelty(tasks: list[Task]) -> Rows:
    def separation(task: Task, draw: int, support: np.ndarray, queries: np.ndarray) -> tuple[float, ...]:
        is_known = task.half_of_the_classes(draw)
        support = support[is_known[support]]
        scores = (
            answers(task, careful(task, support), queries)[1],
            -task.rival_probabilities(support, queries).max(1),
        )
        return tuple(roc_auc_score(~is_known[queries], score) for score in scores)

    def unknown(task: Task, support: np.ndarray, queries: np.ndarray) -> tuple[float, ...]:
        fitted = careful(task, support)
        others = [
            answers(other, fitted, np.arange(10) * len(other.labels) // 10)[1]
            for other in tasks
            if other is not task
        ]
        scores = answers(task, fitted, queries)[1], np.concatenate(others)
        return tuple(100 * np.mean(score > UNKNOWN_ABOVE) for score in scores)

    def one_class(task: Task, draw: int, *rows: np.ndarray) -> list[np.ndarray]:
        return [each[task.labels[each] == draw % (task.labels.max() + 1)] for each in rows]

    larger = [task for task in tasks if len(task.class_names) >= 4]
    areas = np.array([[separation(t, d, *pair) for d, pair in enumerate(t.draws(5))] for t in larger])
    rows: Rows = [["AUROC, half of four or more classes left out", *cells(areas[..., 0], 3)]]
    rows.append(["The same, the rival's top probability", *cells(areas[..., 1], 3)])
    for name, shots, alone in (
        ("", 5, False),
        (", 1-shot", 1, False),
        (", one class", 5, True),
        (", one example", 1, True),
    ):
        shares = np.array(
            [
                [
                    unknown(task, *(one_class(task, d, *pair) if alone else pair))
                    for d, pair in enumerate(task.draws(shots))
                ]
                for task in tasks
            ]
        )
        rows.append([f"Known classes called unknown{name}, %", *cells(shares[..., 0])])
        rows.append([f"Other tasks called unknown{name}, %", *cells(shares[..., 1])])
    return rows


def mislabelled(tasks: list[Task]) -> Rows:
    def is_found(task: Task, draw: int, support: np.ndarray) -> bool:
        random, labels, classes = np.random.default_rng([draw, 1]), task.labels.copy(), task.labels.max() + 1
        wrong = random.choice(support)
        labels[wrong] = (labels[wrong] + random.integers(1, classes)) % classes
        spoilt = copy(task)  # it shares the stored features
        spoilt.labels = labels
        suspects = evaluate_held_out(careful(spoilt, support)).suspects
        return str(wrong) in [answer.picture.name for answer in suspects[:3]]

    found = [[100 * is_found(task, d, s) for d, (s, _) in enumerate(task.draws(5))] for task in tasks]
    return [["A wrong label is among the first three flagged, %", *cells(found)]]


def explanations(tasks: list[Task]) -> Rows:
    def losses(task: Task, draw: int, support: np.ndarray, queries: np.ndarray) -> tuple[float, float]:
        """Measure the logit lost by greying the first tenth of the patches, and as many at random."""
        fitted, path = careful(task, support), str(task.paths[queries[0]])
        relevance, pixels = explain(fitted, path).relevance, load_pixels(path, fitted.model.preprocessing)
        random = np.random.default_rng([draw, 2])
        first = (-relevance.ravel()).argsort().argsort() < round(relevance.size / 10)
        masks = [np.zeros_like(first), first, *(random.permutation(first) for _ in range(5))]
        pictures = (greyed(pixels, mask.reshape(relevance.shape)) for mask in masks)
        scores = np.log([each.probabilities for each in fitted.score(fitted.embed(pictures))])
        scores -= scores.mean(1, keepdims=True)
        lost = (scores[0] - scores[1:])[:, scores[0].argmax()]
        return lost[0], lost[1:].mean()

    lost = np.array(
        [[losses(task, d, *pair) for d, pair in enumerate(task.draws(5, EXPLAINED_DRAWS))] for task in tasks]
    )
    return [
        ["Logit lost by greying the first tenth", *cells(lost[..., 0], 3)],
        ["The same, at random", *cells(lost[..., 1], 3)],
    ]


def from_no_labels(tasks: list[Task]) -> Rows:
    def measured(task: Task, spread: str, draw: int) -> list[float]:
        """Give our errors and the rival's at three labels a class, and the classes met at five, all in %."""
        folder, classes = task.folder(np.arange(len(task.labels)), spread, draw), len(task.class_names)
        rounds = list(task.suggested(MODEL, folder, 5, held_out(task)))
        ours = task.accuracy_of(
            MODEL, rounds[2], np.setdiff1d(folder, rounds[2]), names="codes", tuning=held_out(task)
        )
        theirs = []
        for seed in range(3):
            support, queries = np.split(
                np.random.default_rng([draw, seed]).permutation(folder), [3 * classes]
            )
            met, scores = np.unique(task.labels[support]), np.zeros((len(queries), classes))
            scores[:, met] = task.rival_probabilities(support, queries) if len(met) > 1 else 1
            theirs.append(task.accuracy(queries, scores))
        return [100 - ours, 100 - np.mean(theirs), 100 * len(set(task.labels[rounds[4]])) / classes]

    rows: Rows = []
    for spread in ("even", "tail"):
        ours, theirs, met = np.array(
            [[measured(t, spread, d) for d in SUGGESTED_DRAWS] for t in tasks]
        ).transpose(2, 0, 1)
        rows += [
            [
                f"{spread}: errors with three labels a class ({ours.mean() / theirs.mean():.1%} as many), %",
                *cells(ours),
            ],
            [f"{spread}: the rival's, with as many at random, %", *cells(theirs)],
            [f"{spread}: classes met with five labels a class, %", *cells(met)],
        ]
    return rows


if __name__ == "__main__":
    every = calibration, shares, estimates, copies, novelty, mislabelled, explanations, from_no_labels
    arguments, parts = chosen_parts(__doc__, *every, held_out="constants from tune.py --json")
    HELD_OUT.update(json.loads(arguments.held_out.read_text()) if arguments.held_out else {})
    chosen = read_tasks(arguments.tasks)
    for part in parts:
        title = part.__name__.capitalize().replace("_", " ")
        print_table(title, [["", "Mean", "Lowest task", "Highest"], *part(chosen)])
