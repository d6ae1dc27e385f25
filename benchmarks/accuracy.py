"""Balanced accuracy beside the rival's, on paired draws. TASKS is a folder of folders of class folders."""

from itertools import product

import numpy as np
from processes import chosen_parts, print_table
from tasks import DRAWS, Task, cells, paired_gain, read_tasks

from fewsight import Classifier
from fewsight.features.presets import PRESETS
from fewsight.methods import auto, build_method

SHOTS = {"1": 1, "5": 5, "10": 10, "1, 3 and 15 in turn": [1, 3, 15]}
ADAPTED_DRAWS = 10
OBJECT, SCENE, DETAIL = auto.Tuning().views


def ours(task: Task, shots: int | list[int], draws: int = DRAWS, **settings: object) -> list[float]:
    return [
        task.accuracy(q, task.answers(task.fit(s, **settings), q)[0]) for s, q in task.draws(shots, draws)
    ]


def rivals(task: Task, shots: int | list[int], draws: int = DRAWS) -> list[float]:
    return [task.accuracy(q, task.rival_probabilities(s, q)) for s, q in task.draws(shots, draws)]


def presets(tasks: list[Task]) -> None:
    rows: list[list[object]] = [["Shots", "", *(task.name for task in tasks), "Mean", "Paired gain"]]
    for name, shots in SHOTS.items():
        theirs = [rivals(task, shots) for task in tasks]
        rows.append([name, "The rival", *cells(theirs), ""])
        for preset in PRESETS:
            results = [ours(task, shots, preset=preset) for task in tasks]
            rows.append([name, preset, *cells(results), paired_gain(results, theirs)])
    print_table(f"Balanced accuracy in %, mean of {DRAWS} paired draws", rows)


def constants(tasks: list[Task]) -> None:
    objects = [(1, 0, 0, 0, 0, 0, weight, 0) for weight in (0.15, 0.3, 0.6)]
    scenes = [(weight, 1, 1, 1, 1, 0, 0, 0) for weight in (0.5, 1)]
    left_out(tasks, "constants", list(product(objects, scenes, [DETAIL])))


def descriptors(tasks: list[Task]) -> None:
    """A harsher test: the other tasks may drop descriptors that only the one left out has a use for."""
    scenes = [SCENE, (1, 1, 0, 0, 0, 0, 0, 0)]
    details = [DETAIL, (0, 0, 0, 0, 0, 0, 1, 0), (1, 0, 0, 0, 0, 0.5, 1, 1)]
    left_out(tasks, "descriptors", list(product([OBJECT], scenes, details)))


def left_out(tasks: list[Task], title: str, views: list[tuple[tuple[float, ...], ...]]) -> None:
    """Choose `auto`'s settings on the other tasks, and test them on the one that is left out."""
    grid = [auto.Tuning(*settings) for settings in product([0.1, 0.3], [15, 30], views)]
    theirs = [rivals(task, 5) for task in tasks]
    rows: list[list[object]] = [["", *(task.name for task in tasks), "Mean", "Paired gain"]]
    for preset in ("balanced", "best"):
        results = np.zeros((len(tasks), len(grid), DRAWS))
        for number, task in enumerate(tasks):
            everything = np.arange(len(task.labels))
            embedded = task.embedded(task.fit(everything[:2], preset=preset), everything)
            features = np.stack([image.features[0] for image in embedded])
            values = auto.comparable(features[:, 0])
            for choice, tuning in enumerate(grid):
                for draw, (support, queries) in enumerate(task.draws(5)):
                    blend = auto.Blend(features[support], task.labels[support], tuning)
                    weights = (
                        blend.ridge.weights.reshape(*blend.centre.shape, -1) * blend.scales[:, None, None]
                    )
                    scores = np.tensordot(values, weights, 2) - np.tensordot(blend.centre, weights, 2)
                    results[number, choice, draw] = task.accuracy(queries, scores[queries])
        chosen = [np.delete(results, number, 0).mean((0, 2)).argmax() for number in range(len(tasks))]
        held_out = [results[number, choice] for number, choice in enumerate(chosen)]
        rows.append([preset, *cells(held_out), paired_gain(held_out, theirs)])
    print_table(f"5 shots, with the best of {len(grid)} choices of {title} on the other tasks", rows)


def precision(tasks: list[Task]) -> None:
    """Each preset at this machine's precision, against the same in float32 throughout."""
    rows: list[list[object]] = [
        ["", "Accuracy over float32", "Other label", "Mean difference", "99th percentile"]
    ]
    rows[0] += ["Largest", "Over 0.02"]
    for preset in ("balanced", "fast"):
        accuracies, gaps, changed = np.zeros((2, len(tasks), DRAWS)), [], []
        for number, task in enumerate(tasks):
            for draw, (support, queries) in enumerate(task.draws(5)):
                fits = (task.fit(support, preset=preset, precision=each) for each in ("auto", "float32"))
                usual, exact = (task.answers(fit, queries)[0] for fit in fits)
                accuracies[:, number, draw] = task.accuracy(queries, usual), task.accuracy(queries, exact)
                gaps += list(np.abs(usual - exact).max(1))
                changed += list(usual.argmax(1) != exact.argmax(1))
        sizes = (f"{value:.3f}" for value in (np.mean(gaps), np.quantile(gaps, 0.99), max(gaps)))
        rows.append([preset, paired_gain(*accuracies), f"{np.mean(changed):.1%}", *sizes])
        rows[-1].append(f"{np.mean(np.array(gaps) > 0.02):.1%}")
    print_table("5 shots: how far an image's probabilities differ from float32", rows)


def adapted(tasks: list[Task]) -> None:
    def unadapted(task: Task, name: str, published: bool) -> list[float]:
        results = []
        for support, queries in task.draws(5, ADAPTED_DRAWS):
            options = {"block": "last"} if published and name == "imaformer" else {}
            if not results:
                classifier = Classifier(name, options=options).fit(task.paths[:1].tolist(), [0])
                model, everything = classifier.judge().model, np.arange(len(task.labels))
                features = np.stack(
                    [image.features[-1][0] for image in task.embedded(classifier, everything)]
                )
                method = model.method
                if published:
                    method = build_method(name, {}, model.backbone, model.preprocessing.size, model.hardware)
            scorer = method.fit(features[support], task.labels[support])
            scores = [scorer(features[rows]) for rows in np.array_split(queries, 16)]
            results.append(task.accuracy(queries, np.concatenate(scores)))
        return results

    rows: list[list[object]] = [["", *(task.name for task in tasks), "Mean"]]
    rows.append(["The rival", *cells([rivals(task, 5, ADAPTED_DRAWS) for task in tasks])])
    errors: list[list[object]] = [["", *(task.name for task in tasks), "Mean"]]
    for name in ("imaformer", "cpes", "cpea"):
        if name != "cpea":
            rows.append([f"{name}, as published", *cells([unadapted(task, name, True) for task in tasks])])
        rows.append([f"{name}, neutral head", *cells([unadapted(task, name, False) for task in tasks])])
        answers = [
            [(q, task.answers(task.fit(s, method=name), q)[0]) for s, q in task.draws(5, ADAPTED_DRAWS)]
            for task in tasks
        ]
        pairs = list(zip(tasks, answers, strict=True))
        rows.append([f"{name}, adapted", *cells([[task.accuracy(*a) for a in each] for task, each in pairs])])
        errors.append([name, *cells([[task.calibration_error(each)] for task, each in pairs], 3)])
    print_table(f"5 shots, {ADAPTED_DRAWS} draws: balanced accuracy in %", rows)
    print_table("Calibration error of the adapted methods", errors)


if __name__ == "__main__":
    folder, parts = chosen_parts(__doc__, presets, constants, descriptors, precision, adapted)
    for part in parts:
        part(read_tasks(folder))
