"""Confidence, novelty, flagged examples, explanations and suggestions on real tasks, at 5 shots."""

from copy import copy

import numpy as np
from processes import chosen_parts, print_table
from sklearn.metrics import roc_auc_score
from suite import Task, model_of, paired_gain, read_tasks

from fewsight.classifier.analysis.evaluation import evaluate_held_out
from fewsight.classifier.analysis.explanation import explain, greyed
from fewsight.classifier.analysis.suggestion import suggest
from fewsight.classifier.classifier import UNKNOWN_ABOVE
from fewsight.classifier.fitted import Fitted
from fewsight.features import Embedded
from fewsight.images import load_pixels

Rows = list[list[object]]
EXPLAINED_DRAWS = range(1)  # each costs as much as labelling 70 images


def cells(by_task: object, digits: int = 1) -> list[str]:
    """Format the mean over the tasks, the lowest task and the highest."""
    means = [np.mean(draws) for draws in by_task]
    return [f"{value:.{digits}f}" for value in (np.mean(means), min(means), max(means))]


def careful(task: Task, support: np.ndarray) -> Fitted:
    """Fit the default classifier as it answers for a small job."""
    model = model_of("balanced")
    return Fitted(model, task.evidence(model, support), task.fit(model, support, quick=False), UNKNOWN_ABOVE)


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
        scores = np.log([shares for _, shares, _ in fitted.score(fitted.embed(pictures))])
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


def suggestions(tasks: list[Task]) -> Rows:
    def gains(task: Task, draw: int, support: np.ndarray, queries: np.ndarray) -> list[float]:
        """Two thirds of the other images may be labelled, and the rest test the result."""
        pool, test = np.split(np.random.default_rng([draw, 3]).permutation(queries), [len(queries) * 2 // 3])
        fitted, features = careful(task, support), task.features(model_of("balanced"), 1)
        images = (
            Embedded(str(row), str(row), {name: f[row] for name, f in features.items()}) for row in pool
        )
        ours = [int(pick.image) for pick in suggest(fitted, images, 20)]
        fits = (fitted, *(careful(task, np.concatenate([support, more])) for more in (ours, pool[:20])))
        before, *after = (task.accuracy(test, answers(task, each, test)[0]) for each in fits)
        return [accuracy - before for accuracy in after]

    ours, chance = np.array(
        [[gains(t, d, *pair) for d, pair in enumerate(t.draws(5))] for t in tasks]
    ).transpose(2, 0, 1)
    return [
        [f"Points from 20 suggested labels ({paired_gain(ours, chance)} over random)", *cells(ours)],
        ["The same, at random", *cells(chance)],
    ]


if __name__ == "__main__":
    arguments, parts = chosen_parts(__doc__, calibration, novelty, mislabelled, explanations, suggestions)
    chosen = read_tasks(arguments.tasks)
    for part in parts:
        print_table(part.__name__.capitalize(), [["", "Mean", "Lowest task", "Highest"], *part(chosen)])
