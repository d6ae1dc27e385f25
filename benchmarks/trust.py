"""Confidence, novelty, flagged examples, explanations and suggestions on real tasks, at 5 shots."""

import numpy as np
from fewsight.classifier.novelty import UNKNOWN_ABOVE
from processes import chosen_parts, print_table
from sklearn.metrics import roc_auc_score
from tasks import Task, cells, paired_gain, read_tasks

from fewsight.classifier.analysis.explanation import greyed
from fewsight.classifier.analysis.suggestion import suggest
from fewsight.classifier.model import stacked
from fewsight.images import load_pixels

Rows = list[list[object]]


def calibration(tasks: list[Task]) -> Rows:
    rows: Rows = []
    for shots in (1, 2, 5, 10):
        ours = [[(q, task.answers(task.fit(s), q)[0]) for s, q in task.draws(shots)] for task in tasks]
        theirs = [[(q, task.rival_probabilities(s, q)) for s, q in task.draws(shots)] for task in tasks]
        for name, answers in (("", ours), (", the rival", theirs)):
            errors = [[task.calibration_error(each)] for task, each in zip(tasks, answers, strict=True)]
            rows.append([f"Calibration error, {shots}-shot{name}", *cells(errors, 3)])
    return rows


def novelty(tasks: list[Task]) -> Rows:
    def separation(task: Task, draw: int, support: np.ndarray, queries: np.ndarray) -> tuple[float, float]:
        classes = task.labels.max() + 1
        is_known = np.isin(
            task.labels, np.random.default_rng(draw).permutation(classes)[: (classes + 1) // 2]
        )
        support = support[is_known[support]]
        scores = (
            task.answers(task.fit(support), queries)[1],
            -task.rival_probabilities(support, queries).max(1),
        )
        return tuple(roc_auc_score(~is_known[queries], score) for score in scores)

    def unknown(task: Task, support: np.ndarray, queries: np.ndarray) -> tuple[float, float]:
        classifier = task.fit(support)
        others = [t.answers(classifier, np.arange(0, len(t.labels), 3))[1] for t in tasks if t is not task]
        scores = task.answers(classifier, queries)[1], np.concatenate(others)
        return tuple(100 * np.mean(score > UNKNOWN_ABOVE) for score in scores)

    def one_class(task: Task, draw: int, *rows: np.ndarray) -> list[np.ndarray]:
        return [each[task.labels[each] == draw % (task.labels.max() + 1)] for each in rows]

    areas = np.array([[separation(task, d, *pair) for d, pair in enumerate(task.draws(5))] for task in tasks])
    rows: Rows = [["AUROC, half the classes left out", *cells(areas[..., 0], 3)]]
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
        suspects = Task(task.name, task.paths, labels).fit(support).evaluate().suspects
        return task.paths[wrong] in [answer.picture.name for answer in suspects[:3]]

    found = [[100 * is_found(task, d, s) for d, (s, _) in enumerate(task.draws(5))] for task in tasks]
    return [["A wrong label is among the first three flagged, %", *cells(found)]]


def explanations(tasks: list[Task]) -> Rows:
    def losses(task: Task, draw: int, support: np.ndarray, queries: np.ndarray) -> tuple[float, float]:
        """Of the label's score, by greying the first tenth of the patches, and as many at random."""
        random, classifier = np.random.default_rng([draw, 2]), task.fit(support)
        judge, path = classifier.judge(), str(task.paths[random.choice(queries)])
        relevance, pixels = classifier.explain(path).relevance, load_pixels(path, judge.model.preprocessing)
        first = (-relevance.ravel()).argsort().argsort() < round(relevance.size / 10)
        masks = [np.zeros_like(first), first, *(random.permutation(first) for _ in range(5))]
        pictures = (greyed(pixels, mask.reshape(relevance.shape)) for mask in masks)
        scores = judge.scorer(stacked(judge.model.encoder().run(pictures))[-1])
        lost = (scores[0] - scores[1:])[:, scores[0].argmax()]
        return lost[0], lost[1:].mean()

    lost = np.array([[losses(task, d, *pair) for d, pair in enumerate(task.draws(5))] for task in tasks])
    return [
        ["Score lost by greying the first tenth", *cells(lost[..., 0], 3)],
        ["The same, at random", *cells(lost[..., 1], 3)],
    ]


def suggestions(tasks: list[Task]) -> Rows:
    def gains(task: Task, draw: int, support: np.ndarray, queries: np.ndarray) -> list[float]:
        """Two thirds of the other images may be labelled, and the rest test the result."""
        pool, test = np.split(np.random.default_rng([draw, 3]).permutation(queries), [len(queries) * 2 // 3])
        classifier = task.fit(support)
        picks = suggest(classifier.judge(), task.embedded(classifier, pool), 20, UNKNOWN_ABOVE)
        ours = np.flatnonzero(np.isin(task.paths, [pick.image for pick in picks]))
        fits = (classifier, *(task.fit(np.concatenate([support, more])) for more in (ours, pool[:20])))
        before, *after = (task.accuracy(test, task.answers(fit, test)[0]) for fit in fits)
        return [accuracy - before for accuracy in after]

    ours, chance = np.array(
        [[gains(t, d, *pair) for d, pair in enumerate(t.draws(5))] for t in tasks]
    ).transpose(2, 0, 1)
    return [
        [f"Points from 20 suggested labels ({paired_gain(ours, chance)} over random)", *cells(ours)],
        ["The same, at random", *cells(chance)],
    ]


if __name__ == "__main__":
    folder, parts = chosen_parts(__doc__, calibration, novelty, mislabelled, explanations, suggestions)
    chosen = read_tasks(folder)
    for part in parts:
        print_table(
            part.__name__.capitalize(), [["", *(task.name for task in chosen), "Mean"], *part(chosen)]
        )
