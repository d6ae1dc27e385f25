"""Which images to train on, and which to validate on."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewsight.episodes.data import ImageSet, open_images
from fewsight.episodes.data.source import Classes
from fewsight.episodes.sampling import EpisodeShape
from fewsight.errors import FewsightError, listing
from fewsight.images import content_hash


class Holdout(NamedTuple):
    """The images to train on, those to validate on, and the ways that they allow an episode."""

    training: ImageSet
    validation: ImageSet
    ways: int


def hold_out(data: Path, training: ImageSet, shape: EpisodeShape, say: Callable[[str], None]) -> Holdout:
    """Choose the validation images: the data's own val part, or else held-out classes or images."""
    if training.part is not None:
        return Holdout(training, open_images(data, training.split, "val"), shape.ways)

    if len(training.classes) < 2:
        raise FewsightError(
            f"Training needs at least 2 classes, but {data} has only {listing(training.names)}."
        )
    random = np.random.RandomState(0)  # the same for every run, so that runs compare
    if len(training.classes) >= 2 * shape.ways:
        kept, held = _hold_out_classes(training.classes, shape.ways, random)
        ways = shape.ways
        say(f"Validating on {len(held)} held-out classes: {listing(list(held))}.")
    else:
        kept, held = _hold_out_images(training.classes, shape, random)
        ways = min(shape.ways, max(2, 3 * len(kept) // 4))  # so that episodes differ in their classes
        say(
            f"With only {len(kept)} classes, episodes have {ways} ways, and validation uses held-out images "
            "of the same classes. It says little about new classes."
        )
    return Holdout(replace(training, classes=kept), replace(training, classes=held), ways)


def _hold_out_classes(classes: Classes, ways: int, random: np.random.RandomState) -> tuple[Classes, Classes]:
    chosen = set(random.permutation(list(classes))[: max(ways, len(classes) // 5)])
    kept = {name: images for name, images in classes.items() if name not in chosen}
    return kept, {name: images for name, images in classes.items() if name in chosen}


def _hold_out_images(
    classes: Classes, shape: EpisodeShape, random: np.random.RandomState
) -> tuple[Classes, Classes]:
    # A copy of a picture must not be trained on and validated on too.
    distinct = {name: list({content_hash(i): i for i in images}.values()) for name, images in classes.items()}
    each = shape.shots + shape.queries
    if small := [
        f"'{name}' has {len(images)}" for name, images in distinct.items() if len(images) < 2 * each
    ]:
        raise FewsightError(
            f"Each class needs {2 * each} different images ({shape.shots} shots and {shape.queries} "
            f"queries to train on, and as many to validate on), but {listing(small)}. "
            "Lower --shots or --queries."
        )
    kept, held = {}, {}
    for name, images in distinct.items():
        shuffled, count = (
            [images[place] for place in random.permutation(len(images))],
            max(each, len(images) // 4),
        )
        held[name], kept[name] = shuffled[:count], shuffled[count:]
    return kept, held
