"""Which images to train on, and which to validate on."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewsight.episodes.data import ImageSet, open_images
from fewsight.episodes.sampling import EpisodeShape
from fewsight.errors import FewsightError, listing
from fewsight.images import content_hash


class Division(NamedTuple):
    training: ImageSet
    validation: ImageSet
    ways: int


def divide(data: Path, training: ImageSet, shape: EpisodeShape, say: Callable[[str], None]) -> Division:
    """Divided data has validation classes. Of an undivided folder, classes or images are held out."""
    if training.part is not None:
        return Division(training, open_images(data, training.split, "val"), shape.ways)

    classes, random = (
        training.classes,
        np.random.RandomState(0),
    )  # the same for every run, so that they compare
    if len(classes) < 2:
        raise FewsightError(
            f"Training needs at least 2 classes, but {data} has only {listing(list(classes))}."
        )
    if len(classes) >= 2 * shape.ways:
        names = list(classes)
        held = sorted(names[i] for i in random.permutation(len(names))[: max(shape.ways, len(names) // 5)])
        say(f"Validating on {len(held)} held-out classes: {listing(held)}.")
        kept = {name: images for name, images in classes.items() if name not in held}
        return Division(
            replace(training, classes=kept),
            replace(training, classes={n: classes[n] for n in held}),
            shape.ways,
        )

    # A copy of a picture must not be trained on and validated on too.
    classes = {name: list({content_hash(i): i for i in images}.values()) for name, images in classes.items()}
    each = shape.shots + shape.queries
    if small := [f"'{name}' has {len(images)}" for name, images in classes.items() if len(images) < 2 * each]:
        raise FewsightError(
            f"Each class needs {2 * each} different images ({shape.shots} shots and {shape.queries} "
            f"queries to train on, and as many to validate on), but {listing(small)}. "
            "Lower --shots or --queries."
        )
    ways = min(shape.ways, max(2, 3 * len(classes) // 4))  # so that episodes differ in their classes
    say(
        f"With only {len(classes)} classes, episodes have {ways} ways, and validation uses held-out images "
        "of the same classes. It says little about new classes."
    )
    parts: tuple[dict, dict] = ({}, {})
    for name, images in classes.items():
        for part, places in zip(
            parts, np.split(random.permutation(len(images)), [max(each, len(images) // 4)]), strict=True
        ):
            part[name] = [images[place] for place in sorted(places)]
    return Division(replace(training, classes=parts[1]), replace(training, classes=parts[0]), ways)
