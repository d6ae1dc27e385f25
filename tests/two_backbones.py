"""Saved classifiers on two miniature backbones, one for each arrangement of heads."""

import json
from itertools import compress
from pathlib import Path

import numpy as np
import pytest
from pictures import picture, write_classes

from fewsight import Classifier

HEADS = ("untaught", "taught", "names", "mixed")
NOISE = 70  # enough that the quick head is sure of some images, and passes others on
every_head = pytest.mark.parametrize("head", HEADS)


def write_classifiers(folder, settings):
    examples = write_classes(folder / "examples", ["cat", "dog", "good"], each=4, noise=NOISE)
    unlabelled = write_classes(folder / "unlabelled", ["cat", "dog", "good"], each=20, first=100, noise=NOISE)
    write_classes(folder / "queries", ["cat", "dog", "good", "bad"], each=5, first=50, noise=NOISE)
    classifiers = {
        "untaught": Classifier.from_folder(examples, **settings),
        "taught": Classifier.from_folder(examples, unlabelled=unlabelled, **settings),
        "names": Classifier.from_names({"cat": "a good cat", "dog": None, "bad": ""}, **settings),
        "mixed": Classifier.from_folder(examples, **settings).add_names(["bad", "elk"]),
    }
    # Whatever the constants are, three of the queries must be doubtful to the taught head.
    candidates = [picture(kind, number, NOISE) for kind in ("cat", "dog") for number in range(200, 300)]
    doubtful = compress(candidates, passed_on(classifiers["taught"], candidates))
    for path, candidate in zip(queries(folder)[:3], doubtful, strict=False):
        candidate.save(path)
    for head, classifier in classifiers.items():
        classifier.save(folder / f"{head}.fewsight")
    return folder


def load(folder, head, **settings):
    return Classifier.load(folder / f"{head}.fewsight", **settings)


def queries(folder):
    return sorted(map(str, folder.glob("queries/*/*.png")))


def rows_of(predictions, tolerance=1e-4):
    """Give what equals the rows of these predictions, up to rounding."""
    return [pytest.approx(prediction.as_dict(), abs=tolerance) for prediction in predictions]


def read_rows(path):
    return list(map(json.loads, Path(path).read_text(encoding="utf-8").splitlines()))


def passed_on(classifier, images):
    return np.array(classifier.fitted().fit.cascade.passes_on([e.features for e in classifier.embed(images)]))
