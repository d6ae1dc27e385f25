"""How well a classifier does: on labelled images, or on each of its own examples left out in turn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewsight.classifier.analysis import measures
from fewsight.classifier.analysis.detection import Detection, measure_detection
from fewsight.classifier.examples import Example, Label
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.near_copies import group_near_copies, linked, point_of, squared_distances
from fewsight.classifier.tuning import CopyTuning
from fewsight.errors import FewsightError, listing, warn
from fewsight.features.keypoints import KEYPOINTS, KeypointFinder
from fewsight.images import ImageInput, UnreadableImage, known_as, path_of
from fewsight.images.class_names import class_key
from fewsight.methods.groups import Groups
from fewsight.progress import track

SUSPECT_BELOW = 0.5  # of the probability that a guess would give the label
STRAY_ABOVE = 1.6  # a novelty that hardly any picture of a known class reaches
MOST_SUSPECTS = 20
# Examples that are left out in turn teach one another, so their errors come in pairs and count half.
HELD_OUT_WORTH = 0.5
SAME_BELOW = 0.04  # a squared distance between `point_of`s, where pictures of different things are 2 apart
ROWS_AT_ONCE = 512


class Picture(NamedTuple):
    name: str
    image: ImageInput | None  # None for an example whose file is not at hand
    label: Label


class Answer(NamedTuple):
    picture: Picture
    predicted: Label
    confidence: float
    support: float  # the probability of the picture's own label
    novelty: float
    unknown: bool
    defect: float | None = None
    is_picked: bool = False  # it is an example that was chosen for being hard

    @property
    def is_right(self) -> bool:
        return self.predicted == self.picture.label


@dataclass(frozen=True)
class Evaluation:
    classes: list[Label]
    answers: list[Answer]  # for pictures of the classifier's classes
    held_out: bool  # the pictures are the examples, each scored by a fit that lacks it
    foreign: list[Answer] = field(default_factory=list)  # for pictures of other classes
    duplicates: list[tuple[Picture, ...]] = field(default_factory=list)
    examples_passed_over: int = 0  # labelled pictures that are also examples
    near_examples: int = 0  # and those that are near copies of examples, which are left out too
    near_copies: int = 0  # pictures that are counted together with a near copy
    unreadable: list[UnreadableImage] = field(default_factory=list)
    good: Label | None = None  # the class of good parts, if the classifier looks for defects

    @property
    def picked(self) -> int:
        """Count the tested examples that were suggested or corrected. With any, no estimate would hold."""
        return sum(answer.is_picked for answer in self.answers)

    @cached_property
    def detection(self) -> Detection | None:
        """Measure how well defects are found, given both good and faulty parts to test on."""
        answers = [answer for answer in (*self.answers, *self.foreign) if answer.defect is not None]
        is_faulty = np.array([answer.picture.label != self.good for answer in answers])
        if len(set(is_faulty)) < 2:
            return None
        chances = np.array([answer.defect for answer in answers])
        is_known_fault = np.array([answer.predicted != self.good for answer in answers]) & (chances > 0.5)
        return measure_detection(chances, is_known_fault | [answer.unknown for answer in answers], is_faulty)

    @cached_property
    def accuracy(self) -> measures.Share | None:
        """Give the accuracy with every class counting the same, or None if no estimate would hold."""
        if not self.answers or self.picked or len(self.classes) == 1:
            return None
        labels = np.array([answer.picture.label for answer in self.answers])
        return measures.balanced_accuracy(self._right, labels, HELD_OUT_WORTH if self.held_out else 1)

    @cached_property
    def confusion(self) -> Counter[tuple[Label, Label]]:
        """Count the answers by true label and predicted label."""
        return Counter((answer.picture.label, answer.predicted) for answer in self.answers)

    @cached_property
    def by_class(self) -> dict[Label, tuple[int, int]]:
        """Count, for each class that was tested, how many were right and of how many."""
        sizes = Counter(answer.picture.label for answer in self.answers)
        return {label: (self.confusion[label, label], sizes[label]) for label in self.classes if sizes[label]}

    @property
    def untested(self) -> list[Label]:
        return [label for label in self.classes if label not in self.by_class]

    @property
    def confused(self) -> list[tuple[Label, Label, int]]:
        """List each true label, predicted label and count, the commonest mistake first."""
        return [(*pair, count) for pair, count in self.confusion.most_common() if pair[0] != pair[1]]

    @cached_property
    def reliability(self) -> list[measures.Bin]:
        return measures.reliability(np.array([answer.confidence for answer in self.answers]), self._right)

    @property
    def calibration_error(self) -> float | None:
        return measures.calibration_error(self.reliability) if self.accuracy else None

    @property
    def mistakes(self) -> list[Answer]:
        """List the wrong answers, the worst first."""
        return sorted((a for a in self.answers if not a.is_right), key=lambda answer: answer.support)

    @property
    def suspects(self) -> list[Answer]:
        """List the mistakes in which the picture's label looks more wrong than the classifier."""
        least = SUSPECT_BELOW / len(self.classes)
        return [a for a in self.mistakes if a.support < least and not a.is_picked][:MOST_SUSPECTS]

    @property
    def strays(self) -> list[Answer]:
        """List pictures that are like none of the examples, the strangest first."""
        odd = (answer for answer in self.answers if answer.novelty > STRAY_ABOVE and not answer.is_picked)
        return sorted(odd, key=lambda answer: -answer.novelty)[:MOST_SUSPECTS]

    def as_dict(self) -> dict[str, object]:
        """Give the figures as `fewsight evaluate --json` writes them."""
        accuracy, detection = self.accuracy, self.detection
        tested = self.by_class if accuracy else {}
        return {
            "tested_on": "examples" if self.held_out else "images",
            "tested": len(self.answers),
            "accuracy": accuracy and accuracy._asdict(),
            "calibration_error": self.calibration_error,
            "reliability": [each._asdict() for each in self.reliability] if accuracy else [],
            "by_class": [
                {"label": label, "right": right, "of": size} for label, (right, size) in tested.items()
            ],
            "confused": [
                {"label": truth, "taken_for": guess, "count": n} for truth, guess, n in self.confused
            ],
            "untested": self.untested,
            "unknown": sum(answer.unknown for answer in self.answers),
            "other_classes": {"images": len(self.foreign), "unknown": sum(a.unknown for a in self.foreign)},
            "defects": detection and detection.as_dict(),
            "picked": self.picked,
            "near_copies": self.near_copies,
            "left_out": {
                "examples": self.examples_passed_over,
                "near_examples": self.near_examples,
                "unreadable": len(self.unreadable),
            },
            "suspects": [answer.picture.name for answer in self.suspects],
            "duplicates": [[picture.name for picture in group] for group in self.duplicates],
        }

    @property
    def _right(self) -> np.ndarray:
        return np.array([answer.is_right for answer in self.answers])


def evaluate_held_out(fitted: Fitted) -> Evaluation:
    """Test the careful head on each example whose class is still known without it and its near copies."""
    fit, examples, labels = fitted.fit, fitted.examples, fitted.evidence.numbered(fitted.fit.classes)
    if not examples:
        return Evaluation(fitted.classes, [], True)
    pictures, sizes = [pictures_of(example) for example in examples], fit.near_copies.count_by(labels)
    answers = [
        _answer(
            pictures[row][0], fit.classes, shares, shares, float(novelty), labels[row], fitted.unknown_above
        )._replace(is_picked=examples[row].is_picked)
        for row, (shares, novelty) in enumerate(
            zip(fit.held_out_probabilities, fit.held_out_novelty, strict=True)
        )
    ]
    groups = [rows for rows in fit.near_copies.members() if sizes[labels[rows[0]]] > 1]
    alike = (tuple(picture for row in rows for picture in pictures[row]) for rows in _same_pictures(fitted))
    return Evaluation(
        fitted.classes,
        [_typical([answers[row] for row in rows]) for rows in groups],
        True,
        duplicates=[group for group in alike if len(group) > 1],
        near_copies=sum(map(len, groups)) - len(groups),
        good=fitted.good,
    )


def evaluate_on(fitted: Fitted, pairs: Sequence[tuple[ImageInput, Label]]) -> Evaluation:
    """Test on labelled images. Labels are matched by name, so the folders "7" and "7.0" are the class 7."""
    classes, examples = fitted.classes, fitted.examples
    numbers = {key(label): number for key in (class_key, str) for number, label in enumerate(classes)}
    digests, seen, unreadable, answers = {example.digest for example in examples}, 0, [], []
    keypoints, points = [e.keypoints for e in examples], [point_of(e.features) for e in examples]
    embedded = fitted.embed_as_needed(
        (i for i, _ in pairs), [KeypointFinder(fitted.model.preprocessing.size)]
    )
    stream = track(fitted.score(embedded), "Labelling", len(pairs))
    for place, ((image, shares, novelty, confidences, defect), (source, label)) in enumerate(
        zip(stream, pairs, strict=True)
    ):
        if image.error:
            warn(str(image.error))
            unreadable.append(image.error)
        elif known_as(image.digest, digests) in digests:
            seen += 1
        else:
            number = numbers.get(str(label), numbers.get(class_key(label)))
            picture = Picture(
                path_of(source) or f"image {place}", source, label if number is None else classes[number]
            )
            answer = _answer(picture, classes, shares, confidences, novelty, number, fitted.unknown_above)
            answers.append(answer._replace(defect=defect))
            keypoints.append(image.features[KEYPOINTS][0])
            points.append(point_of(image.features))

    labels = np.array([*(str(e.label) for e in examples), *(str(answer.picture.label) for answer in answers)])
    # Parts of one design all look like near copies, and telling them apart is what is being tested.
    is_inspection = fitted.good is not None
    groups = (
        Groups.of_one_each(len(labels))
        if is_inspection
        else group_near_copies(labels, keypoints, points, CopyTuning())
    ).members()
    fresh = [[answers[row - len(examples)] for row in rows] for rows in groups if rows[0] >= len(examples)]
    near_examples = len(answers) - sum(map(len, fresh))
    if not fresh and (seen or near_examples):
        raise FewsightError(
            "All of these images are examples, or near copies of them. Evaluate without them, to leave each "
            "example out in turn."
        )
    tested = list(map(_typical, fresh))
    known = [answer for answer in tested if answer.picture.label in classes]
    if not known and len(classes) > 1:
        theirs = sorted({str(label) for _, label in pairs})
        raise FewsightError(
            f"No image can be tested. Their classes are {listing(theirs)}; the classifier's are "
            f"{listing(classes)}."
        )
    return Evaluation(
        classes,
        known,
        False,
        [answer for answer in tested if answer.picture.label not in classes],
        examples_passed_over=seen,
        near_examples=near_examples,
        near_copies=sum(map(len, fresh)) - len(fresh),
        unreadable=unreadable,
        good=fitted.good,
    )


def pictures_of(example: Example) -> list[Picture]:
    """List an example once for each file that holds it."""
    unplaced = [Picture(example.name or "an image in memory", None, example.label)]
    return [Picture(path, path, example.label) for path in example.paths] or unplaced


def _answer(
    picture: Picture,
    classes: list[Label],
    probabilities: np.ndarray,
    confidences: np.ndarray,
    novelty: float,
    truth: int | None,
    threshold: float,
) -> Answer:
    support, best = 0.0 if truth is None else float(probabilities[truth]), probabilities.argmax()
    return Answer(picture, classes[best], float(confidences[best]), support, novelty, novelty > threshold)


def _typical(copies: list[Answer]) -> Answer:
    """Let one answer stand for a picture's near copies: the middle one in novelty, or the less novel of two.

    Turned or tilted copies are stranger than the images to come, so they should not speak for the picture.
    """
    return sorted(copies, key=lambda answer: answer.novelty)[(len(copies) - 1) // 2]


def _same_pictures(fitted: Fitted) -> list[np.ndarray]:
    """Group the examples that are near copies, and those that are one picture in different classes."""
    points, groups = (
        np.array([point_of(example.features) for example in fitted.examples]),
        fitted.fit.near_copies,
    )
    pairs = list(enumerate(groups.firsts[groups.numbers].tolist()))
    for start in range(0, len(points), ROWS_AT_ONCE):
        is_same = squared_distances(points[start : start + ROWS_AT_ONCE], points) < SAME_BELOW
        pairs += enumerate(is_same.argmax(1).tolist(), start)
    return linked(len(points), pairs).members()
