"""Refit the constants of src/fewsight/classifier/tuning.py on a folder of tasks.

One after another, each constant is tried a third smaller and a half larger, on draws that no other script
reports. The tasks fall into three folds. For each fold, the other two choose every constant's best value:
`accuracy.py --held-out FILE` then reports each task with the values that were chosen without it. The table
shows what all the tasks choose, which is what to write into the source. Repeat until it stops changing.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from processes import print_table
from sklearn.metrics import roc_auc_score
from suite import SPREADS, Rows, Task, model_of, read_tasks, tuning_of

from fewsight.classifier import tuning as shipped
from fewsight.classifier.fit import Fit
from fewsight.classifier.fitting import teach
from fewsight.classifier.model import Model
from fewsight.classifier.near_copies import point_of
from fewsight.classifier.tuning import Tuning
from fewsight.images import load_picture
from fewsight.progress import track

FOLDS = 3
FACTORS = (1, 2 / 3, 3 / 2)
SEEDS = range(100, 102)
MORE_SEEDS = range(100, 112)  # for constants of confidence, which a few lucky draws would push too high
SHARES = (
    "bare_share",
    "chance_of_none",
    "second_share",
    "most_margin",
    "reach",
    "spread_share",
)  # their odds are scaled
# These are budgets for speed, and no error would bound them. `compare.py` shows what they cost.
BUDGETS = ("quick.most_margin", "quick.share_passed_on", "quick.enough_per_class")
# The share of known images that should be called unknown. Rare classes' labels may be too sure by as much.
FALSE_ALARMS = 0.05

Constants = dict[str, float]  # by path, such as "blend.penalty"
Loss = Callable[[Task, Model, Tuning], Any]  # a number, or that and a share that should be FALSE_ALARMS


def constants_of(value: Any, path: str = "") -> Constants:
    if isinstance(value, int | float):
        return {path: value}
    parts = {f.name: getattr(value, f.name) for f in fields(value)} if is_dataclass(value) else value
    return {
        k: v
        for name, part in parts.items()
        for k, v in constants_of(part, f"{path}.{name}".lstrip(".")).items()
    }


def starting_constants(model: Model) -> Constants:
    constants = constants_of(tuning_of(model))
    if len(model.embedder.extractors) == 1:
        return constants
    own = constants_of({"second_share": shipped.SECOND_SHARE, "second_view": shipped.SECOND_VIEW})
    return {path: value for path, value in constants.items() if not path.startswith("blend.views")} | own


def tuning_with(model: Model, constants: Constants) -> Tuning:
    def changed(value: Any, path: str) -> Any:
        if is_dataclass(value):
            return replace(value, **changed({f.name: getattr(value, f.name) for f in fields(value)}, path))
        if isinstance(value, Mapping):
            return {name: changed(part, f"{path}.{name}".lstrip(".")) for name, part in value.items()}
        return constants.get(path, value)

    tuning = changed(tuning_of(model), "")
    if "second_share" not in constants:
        return tuning
    views = shipped.two_backbone_views(changed(shipped.SECOND_VIEW, "second_view"), constants["second_share"])
    return replace(tuning, blend=replace(tuning.blend, views=views))


def brier_score(task: Task, queries: Rows, probabilities: np.ndarray) -> float:
    """Give the mean squared error of the probabilities, which rewards both accuracy and calibration."""
    return float(
        np.square(probabilities - np.eye(probabilities.shape[1])[task.labels[queries]]).sum(1).mean()
    )


def mean_over(
    task: Task, shots: list[Any], loss: Callable[[int, Rows, Rows], Any], seeds: range = SEEDS
) -> Any:
    draws = (pair for count in shots for pair in task.draws(count, seeds))
    return np.mean(
        [loss(number, support, queries[:250]) for number, (support, queries) in enumerate(draws)], 0
    )


def from_examples(*shots: Any, kinds: tuple[str, ...] = ("true",), seeds: range = SEEDS) -> Loss:
    def loss(task: Task, model: Model, tuning: Tuning) -> float:
        def one(_: int, support: Rows, queries: Rows) -> float:
            fits = (task.fit(model, support, names=kind, tuning=tuning, quick=False) for kind in kinds)
            return np.mean(
                [brier_score(task, queries, task.answers(model, each, queries)[0]) for each in fits]
            )

        return mean_over(task, list(shots), one, seeds)

    return loss


def from_names(task: Task, model: Model, tuning: Tuning) -> float:
    everything = np.arange(len(task.labels))
    fitted = task.fit(model, everything[:0], named=range(len(task.class_names)), tuning=tuning)
    return brier_score(task, everything, task.answers(model, fitted, everything)[0])


def from_both(task: Task, model: Model, tuning: Tuning) -> float:
    def one(number: int, support: Rows, queries: Rows) -> float:
        shown = support[task.half_of_the_classes(number)[support]]
        fitted = task.fit(model, shown, named=range(len(task.class_names)), tuning=tuning)
        return brier_score(task, queries, task.answers(model, fitted, queries)[0])

    return mean_over(task, [1, 5], one)


def taught(task: Task, model: Model, tuning: Tuning) -> float:
    def one(_: int, support: Rows, queries: Rows) -> float:
        unlabelled, unseen = np.array_split(queries, 2)
        return brier_score(
            task, unseen, task.answers(model, task.fit(model, support, unlabelled, tuning=tuning), unseen)[0]
        )

    return mean_over(task, [5], one)


@cache
def careful_fit(task: Task, model: Model, support: tuple[int, ...]) -> Fit:
    return task.fit(model, np.array(support), quick=False)


def with_shares(task: Task, model: Model, tuning: Tuning) -> Any:
    """Give the squared error of the confidence, and how far it is too high for rare classes' labels."""
    squares, excess = [], []
    for number, (support, queries) in enumerate(task.draws(5, MORE_SEEDS)):
        for spread in SPREADS:
            folder, untaught = task.folder(queries, spread, number), careful_fit(task, model, tuple(support))
            fitted = teach(untaught, task.evidence(model, support, folder), tuning, None)
            (labels, confidence), truth = task.confidence(model, fitted, folder), task.labels[folder]
            errors = confidence - (labels == truth)
            squares.append(np.square(errors).mean())
            excess += errors[labels != np.bincount(truth).argmax()].tolist() * (spread == "one at 90%")
    return np.mean(squares), np.mean(excess or [0])


def from_suggestions(task: Task, model: Model, tuning: Tuning) -> float:
    def error(spread: str, seed: int) -> float:
        folder = task.folder(np.arange(len(task.labels)), spread, seed)
        *_, chosen = task.suggested(model, folder, 3, tuning)
        return 100 - task.accuracy_of(model, chosen, np.setdiff1d(folder, chosen), names="codes")

    return float(np.mean([error(spread, seed) for spread in ("even", "tail") for seed in SEEDS]))


def of_novelty(*shots: int, one_class: bool = False) -> Loss:
    def loss(task: Task, model: Model, tuning: Tuning) -> Any:
        def one(number: int, support: Rows, queries: Rows) -> Any:
            is_known = task.labels == number % 2 if one_class else task.half_of_the_classes(number)
            fitted = task.fit(model, support[is_known[support]], tuning=tuning, quick=False)
            novelty, known = task.answers(model, fitted, queries)[1], is_known[queries]
            return -roc_auc_score(~known, novelty), np.mean(novelty[known] > 1)

        return mean_over(task, list(shots), one)

    return loss


def total(losses: list[Any]) -> float:
    """Average the tasks' losses. False alarms count by how far their mean is from the aim."""
    loss, *false_alarms = np.atleast_1d(np.mean(losses, 0))
    return float(loss + sum(abs(share - FALSE_ALARMS) for share in false_alarms))


# A constant is judged by the loss of the longest prefix here that it has. None: it is refitted another way.
ONE_SHOT, NAMES = from_examples(1), from_examples(1, 2, kinds=("true", "codes"))
LOSSES: dict[str, Loss | None] = {
    "": from_examples(5),
    "blend.one_shot": ONE_SHOT,
    "blend.size_power": from_examples([1, 3, 15]),
    "blend.usual_spreads": None,
    "calibration": from_examples(1, 2),
    "calibration.adapted_power": None,
    "novelty": of_novelty(5),
    "novelty.lone": of_novelty(1),
    "novelty.single_variance": of_novelty(1, one_class=True),
    "names": NAMES,
    **dict.fromkeys(["names.bare_share", "names.inverse", "names.telling"], from_names),
    **dict.fromkeys(["names.usual_cosine", "names.lowest_cosine"]),
    "names.unshown": from_both,
    "names.claim": of_novelty(5),
    "calibration.separation": from_examples(5, seeds=MORE_SEEDS),
    "quick": taught,
    "shares": with_shares,
    "suggestions": from_suggestions,
    **dict.fromkeys(["copies", "defects"]),  # `trust.py` and `defects.py` show what these do
    **dict.fromkeys(BUDGETS),
}


def scaled(path: str, value: float, factor: float) -> float:
    return float(
        f"{factor * value / (1 - value + factor * value) if path.endswith(SHARES) else factor * value:.3g}"
    )


def search(tasks: list[Task], model: Model, only: list[str]) -> dict[str, Constants]:
    """Print what all the tasks choose, and give for each task what the other folds choose."""
    start, folds = starting_constants(model), np.arange(len(tasks)) % FOLDS
    unused = ("names",) * (not model.embedder.text_extractor) + ("quick",) * (not model.has_quick_head)
    losses = {path: LOSSES[max(filter(path.startswith, LOSSES), key=len)] for path in start}
    paths = [
        p for p, loss in losses.items() if loss and p.startswith(tuple(only)) and not p.startswith(unused)
    ]

    @cache
    def loss_of(loss: Loss, task: Task, constants: tuple[tuple[str, float], ...]) -> Any:
        return loss(task, model, tuning_with(model, dict(constants)))

    def best(choosers: list[Task], title: str) -> Constants:
        constants = start
        for path in track(paths, title, len(paths)):
            tried = [constants | {path: scaled(path, constants[path], factor)} for factor in FACTORS]
            constants = min(
                tried,
                key=lambda each: total([loss_of(losses[path], t, tuple(each.items())) for t in choosers]),
            )
        return constants

    by_fold = [
        best([t for t, own in zip(tasks, folds, strict=True) if own != fold], f"Fold {fold + 1}")
        for fold in range(FOLDS)
    ]
    overall = best(tasks, "All tasks")
    rows = [[path, start[path], overall[path], [each[path] for each in by_fold]] for path in paths]
    print_table("The constants that are searched for", [["Constant", "Now", "Best", "By fold"], *rows])
    return {
        task.name: {p: v for p, v in by_fold[fold].items() if p not in BUDGETS}
        for task, fold in zip(tasks, folds, strict=True)
    }


def measured(tasks: list[Task], model: Model) -> Iterator[list[object]]:
    """Yield the constants that are simply statistics of the features."""
    for name in tasks[0].values(model):
        spread = np.concatenate([task.values(model)[name][::5] for task in tasks]).var(0).sum()
        yield [f"blend.usual_spreads.{name}", f"{spread:.3g}"]
    if model.embedder.text_extractor:
        heads = [
            task.fit(model, np.arange(0), named=range(len(task.class_names))).cascade.careful
            for task in tasks
        ]
        best = np.concatenate(
            [head.cosines(t.values(model)).max(1) for head, t in zip(heads, tasks, strict=True)]
        )
        yield ["names.usual_cosine", f"{best.mean():.3g}"]
        yield ["names.lowest_cosine", f"{np.quantile(best, FALSE_ALARMS):.3g}"]
    originals = [task.paths[0] for task in tasks]
    pictures = (load_picture(path, model.preprocessing) for path in originals)
    copies = (picture.resize([side * 3 // 4 for side in picture.size]) for picture in pictures)
    pairs = zip(model.embedder.embed(originals), model.embedder.embed(copies), strict=True)
    distances = [np.square(point_of(a.features) - point_of(b.features)).sum() for a, b in pairs]
    yield ["evaluation.SAME_BELOW: 90% of resized copies are nearer", f"{np.quantile(distances, 0.9):.3g}"]
    draws = ((task, *pair) for task in tasks for pair in task.draws(5, SEEDS))
    novelty = np.concatenate(
        [task.answers(model, task.fit(model, s, quick=False), q)[1] for task, s, q in draws]
    )
    yield ["evaluation.STRAY_ABOVE: 99% of known images are below", f"{np.quantile(novelty, 0.99):.3g}"]


def adapted_power(tasks: list[Task]) -> float:
    """Find the power that calibrates adapted heads best. It encodes tokens, so it takes small tasks."""
    losses = dict.fromkeys([0.55, 0.7, 0.85, 1.0, 1.15], 0.0)
    for task in tasks:
        support, queries = next(task.draws(5, SEEDS))
        fitted = task.classifier(support, method="cpes").fitted()
        images, head = (
            list(fitted.embed(task.paths[queries[:60]].tolist())),
            fitted.fit.cascade.careful.scorer.head,
        )
        for power in losses:
            model = replace(
                fitted.model, scoring=replace(fitted.model.scoring, adapted_power=power, saved_head=head)
            )
            scored = replace(fitted, fit=model.fit(fitted.evidence)).score(images)
            losses[power] += brier_score(
                task, queries[:60], np.array([each.probabilities for each in scored])
            )
    return min(losses, key=losses.__getitem__)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path, metavar="TASKS")
    parser.add_argument("--preset", default="balanced")
    parser.add_argument("--backbone", action="append", default=[], help="in place of the preset's")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX", help="such as novelty or names")
    parser.add_argument("--json", type=Path, help="where to write each task's held-out constants")
    parser.add_argument("--adapted", action="store_true", help="also refit calibration.adapted_power")
    arguments = parser.parse_args()
    suite, tuned = read_tasks(arguments.tasks), model_of(arguments.preset, *arguments.backbone)
    held_out = search(suite, tuned, arguments.only)
    if arguments.json:
        arguments.json.write_text(json.dumps(held_out))
    statistics = list(measured(suite, tuned))
    statistics += [["calibration.adapted_power", adapted_power(suite[::FOLDS])]] if arguments.adapted else []
    print_table("The constants that are measured", [["Constant", "Value"], *statistics])
