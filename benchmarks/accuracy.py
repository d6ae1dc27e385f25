"""Balanced accuracy beside both rivals', on paired draws, from stored features. See suite.py for TASKS."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import rival
from processes import chosen_parts, print_table
from suite import DRAWS, Rows, Task, cells, model_of, paired_gain, read_tasks
from tune import tuning_with

from fewsight.classifier.fitting import Fit
from fewsight.classifier.heads import margin
from fewsight.classifier.model import Model, Placement, create_model
from fewsight.classifier.tuning import Tuning
from fewsight.encoder import DEFAULT_BACKBONE
from fewsight.methods import build_method

UNEVEN = (1, 3, 15)
ADAPTED_DRAWS = range(10)
HELD_OUT: dict[str, dict[str, float]] = {}  # by task, the constants that were chosen without it

Shots = int | tuple[int, ...]
Table = list[list[float]]  # by task and draw


def tuning(task: Task, model: Model) -> Tuning | None:
    is_tuned = HELD_OUT and len(model.embedder.extractors) > 1
    return tuning_with(model, HELD_OUT[task.name]) if is_tuned else None


def accuracies(tasks: list[Task], shots: Shots, scores: Callable[[Task, Rows, Rows], np.ndarray]) -> Table:
    return [[task.accuracy(q, scores(task, s, q)) for s, q in task.draws(shots)] for task in tasks]


def predict(tasks: list[Task], shots: Shots, model: Model, names: str = "true") -> Table:
    """Score as `fewsight predict` does, from examples, on all of a task's other images."""

    def scores(task: Task, support: Rows, queries: Rows) -> np.ndarray:
        fitted = task.fit_for_job(model, support, queries, names=names, tuning=tuning(task, model))
        return task.answers(model, fitted, queries)[0]

    return accuracies(tasks, shots, scores)


@cache
def rivals(tasks: tuple[Task, ...], shots: Shots, strong: bool = False) -> Table:
    return accuracies(list(tasks), shots, lambda task, s, q: task.rival_probabilities(s, q, strong))


def presets(tasks: list[Task]) -> None:
    models = {f"`{name}`": model_of(name) for name in ("fast", "balanced", "best")}
    rows: list[list[object]] = [["Shots", "", "Accuracy", "Over the rival", "Over the strong rival"]]
    for shots in (1, 5, 10, UNEVEN):
        weak, strong = (rivals(tuple(tasks), shots, strong) for strong in (False, True))
        results = {"The rival": weak, "The strong rival": strong}
        results |= {name: predict(tasks, shots, model) for name, model in models.items()}
        rows += [
            [shots, n, cells(r)[-1], paired_gain(r, weak), paired_gain(r, strong)] for n, r in results.items()
        ]
        if shots == 5:
            by_task = zip(
                [*(task.name for task in tasks), "Mean"], *map(cells, results.values()), strict=True
            )
            print_table("5 shots, by task", [["", *results], *map(list, by_task)])
    print_table(f"Balanced accuracy in %, mean of {DRAWS} paired draws", rows)


def names(tasks: list[Task]) -> None:
    model, rows = (
        model_of("balanced"),
        [["Shots", "Names replaced by codes", "Over the rival", "Names rotated"]],
    )
    for shots in (1, 2, 5):
        codes, rotated = (predict(tasks, shots, model, kind) for kind in ("codes", "rotated"))
        rows.append(
            [shots, cells(codes)[-1], paired_gain(codes, rivals(tuple(tasks), shots)), cells(rotated)[-1]]
        )
    print_table("`balanced` with names that do not help", rows)

    def answered(task: Task, support: Rows, queries: Rows) -> tuple[Rows, np.ndarray]:
        fitted = task.fit(model, support, named=range(len(task.class_names)), tuning=tuning(task, model))
        return queries, task.answers(model, fitted, queries)[0]

    def halves(task: Task) -> list[tuple[Rows, np.ndarray]]:
        return [
            answered(task, s[task.half_of_the_classes(d)[s]], q) for d, (s, q) in enumerate(task.draws(5))
        ]

    alone = [[answered(task, np.arange(0), np.arange(len(task.labels)))] for task in tasks]
    rows = [["", "Accuracy", "Calibration error: mean", "Worst task"]]
    for title, answers in (("Names alone", alone), ("Five examples of half the classes", map(halves, tasks))):
        pairs = list(zip(tasks, answers, strict=True))
        errors = [task.calibration_error(each) for task, each in pairs]
        accuracy = cells([[task.accuracy(*draw) for draw in each] for task, each in pairs])[-1]
        rows.append([title, accuracy, f"{np.mean(errors):.3f}", f"{max(errors):.3f}"])
    print_table("Classes without examples", rows)


def saved(tasks: list[Task]) -> None:
    """Test a saved classifier on a third of the other images. The rest are the unlabelled ones."""
    model = model_of("balanced")

    def passed_on(task: Task, fitted: Fit, rows: Rows) -> float:
        cascade, values = fitted.cascade, {name: v[rows] for name, v in task.values(model).items()}
        return float(np.mean(margin(cascade.quick.probabilities(values)) < cascade.pass_on_below))

    splits = [[(s, *np.split(q, [len(q) * 2 // 3])) for s, q in task.draws(5)] for task in tasks]
    theirs = [
        [t.accuracy(q, t.rival_probabilities(s, q)) for s, _, q in d]
        for t, d in zip(tasks, splits, strict=True)
    ]
    rows: list[list[object]] = [["", "Accuracy", "Over the rival", "Passed on", "Calibration error"]]
    for title, is_taught in (("Taught", True), ("Not taught", False)):
        ours, shares, errors = [], [], []
        for task, draws in zip(tasks, splits, strict=True):
            fits = [
                (q, task.fit(model, s, u if is_taught else None, tuning=tuning(task, model)))
                for s, u, q in draws
            ]
            answers = [(q, task.answers(model, fitted, q)[0]) for q, fitted in fits]
            ours.append([task.accuracy(*each) for each in answers])
            shares += [passed_on(task, fitted, q) for q, fitted in fits]
            errors.append(task.calibration_error(answers))
        rows.append(
            [
                title,
                cells(ours)[-1],
                paired_gain(ours, theirs),
                f"{np.mean(shares):.0%}",
                f"{np.mean(errors):.3f}",
            ]
        )
    print_table("A saved `balanced` classifier at 5 shots, on images that it has not seen", rows)


def stand_ins(tasks: list[Task]) -> None:
    """Check that the stored features stand for the rivals' own, on two images of each task."""
    rows: list[list[object]] = [["", "Mean cosine", "Lowest"]]
    for title, strong in (("The rival", False), ("The strong rival", True)):
        own = rival.features([Path(path) for task in tasks for path in task.paths[[0, -1]]], strong)
        stored = np.concatenate([task.rival_features(strong)[[0, -1]] for task in tasks])
        cosines = (own * stored).sum(1) / np.linalg.norm(own, axis=1) / np.linalg.norm(stored, axis=1)
        rows.append([title, f"{cosines.mean():.4f}", f"{cosines.min():.4f}"])
    print_table("Stored features against the rivals' own, in torch float32", rows)


def precision(tasks: list[Task]) -> None:
    """Compare each preset at this machine's precision with the same in float32 throughout."""
    rows: list[list[object]] = [
        ["", "Accuracy over float32", "Other label", "Mean difference", "99th percentile"]
    ]
    rows[0] += ["Largest", "Over 0.02"]
    for preset in ("balanced", "fast"):
        models = (
            model_of(preset),
            create_model(None, {}, preset, None, Placement((), "auto", "float32", True)),
        )
        results, gaps, changed = np.zeros((2, len(tasks), DRAWS)), [], []
        for number, task in enumerate(tasks):
            for draw, (support, queries) in enumerate(task.draws(5)):
                usual, exact = (task.answers(model, task.fit(model, support), queries)[0] for model in models)
                results[:, number, draw] = task.accuracy(queries, usual), task.accuracy(queries, exact)
                gaps += list(np.abs(usual - exact).max(1))
                changed += list(usual.argmax(1) != exact.argmax(1))
        sizes = (f"{value:.3f}" for value in (np.mean(gaps), np.quantile(gaps, 0.99), max(gaps)))
        rows.append([preset, paired_gain(*results), f"{np.mean(changed):.1%}", *sizes])
        rows[-1].append(f"{np.mean(np.array(gaps) > 0.02):.1%}")
    print_table("5 shots: how far an image's probabilities differ from float32", rows)


def adapted(tasks: list[Task]) -> None:
    """Compare the papers' methods as published, with a neutral head, and adapted to the examples."""
    rows: list[list[object]] = [["", *(task.name for task in tasks), "Mean"]]
    errors = [list(rows[0])]
    theirs = [
        [t.accuracy(q, t.rival_probabilities(s, q)) for s, q in t.draws(5, ADAPTED_DRAWS)] for t in tasks
    ]
    rows.append(["The rival", *cells(theirs)])
    for name in ("imaformer", "cpes", "cpea"):
        results: dict[str, Table] = {}
        calibration = []
        for task in tasks:
            forms, answers = {"neutral head": model_for(name)}, []
            if name != "cpea":
                first = forms["neutral head"].embedder.extractors[0]
                published = build_method(name, {}, first.backbone, first.size, first.hardware)
                forms["as published"] = replace(
                    forms["neutral head"],
                    method=published,
                    embedder=replace(
                        forms["neutral head"].embedder,
                        extractors=(replace(first, readouts=(published.readout,)),),
                    ),
                )
            for form, model in forms.items():
                tokens = task.features(model, 1)[model.method.readout.name][:, 0]
                scorers = (
                    (model.method.fit(tokens[s], task.labels[s]), q) for s, q in task.draws(5, ADAPTED_DRAWS)
                )
                results.setdefault(form, []).append(
                    [
                        task.accuracy(q, np.concatenate([score(tokens[r]) for r in np.array_split(q, 16)]))
                        for score, q in scorers
                    ]
                )
            for support, queries in task.draws(5, ADAPTED_DRAWS):
                answers.append(
                    (
                        queries,
                        task.classifier(support, method=name).predict_proba(task.paths[queries].tolist()),
                    )
                )
            results.setdefault("adapted", []).append([task.accuracy(*each) for each in answers])
            calibration.append([task.calibration_error(answers)])
        rows += [[f"{name}, {form}", *cells(table)] for form, table in results.items()]
        errors.append([name, *cells(calibration, 3)])
    print_table(f"5 shots, {len(ADAPTED_DRAWS)} draws: balanced accuracy in %", rows)
    print_table("Calibration error of the adapted methods", errors)


@cache
def model_for(method: str) -> Model:
    return create_model(method, {}, "balanced", None, Placement([DEFAULT_BACKBONE], "auto", "auto", True))


if __name__ == "__main__":
    arguments, parts = chosen_parts(
        __doc__,
        presets,
        names,
        saved,
        stand_ins,
        precision,
        adapted,
        held_out="constants from tune.py --json",
    )
    HELD_OUT |= json.loads(arguments.held_out.read_text()) if arguments.held_out else {}
    suite = read_tasks(arguments.tasks)
    for part in parts:
        part(suite)
