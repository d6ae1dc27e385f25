"""How well a classifier does: on labelled images, or on each of its own examples left out in turn."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewsight.classifier.analysis import measures
from fewsight.classifier.analysis.duplicates import count_copies, near_copies, point_of
from fewsight.classifier.examples import Example, Label
from fewsight.classifier.fitted import Fitted
from fewsight.errors import FewsightError, listing, warn
from fewsight.images import ImageInput, UnreadableImage, known_as, path_of
from fewsight.images.class_names import class_key
from fewsight.progress import track

SUSPECT_BELOW = 0.5  # of the probability that a guess would give the label
STRAY_ABOVE = 1.6  # a novelty that hardly any picture of a known class reaches
MOST_SUSPECTS = 20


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
    near_examples: int = 0  # of the pictures tested, those that look like copies of examples
    unreadable: list[UnreadableImage] = field(default_factory=list)

    @cached_property
    def accuracy(self) -> measures.Share | None:
        """Give the accuracy with every class counting the same, or None if nothing could be tested."""
        if not self.answers or len(self.classes) == 1:
            return None
        return measures.balanced_accuracy(self._right, np.array([a.picture.label for a in self.answers]))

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
        return [a for a in self.mistakes if a.support < SUSPECT_BELOW / len(self.classes)][:MOST_SUSPECTS]

    @property
    def strays(self) -> list[Answer]:
        """List pictures that are like none of the examples, the strangest first."""
        odd = (answer for answer in self.answers if answer.novelty > STRAY_ABOVE)
        return sorted(odd, key=lambda answer: -answer.novelty)[:MOST_SUSPECTS]

    @property
    def _right(self) -> np.ndarray:
        return np.array([answer.is_right for answer in self.answers])


def evaluate_held_out(fitted: Fitted) -> Evaluation:
    """Test the careful head on each example whose class is still known without it."""
    fit, labels = fitted.fit, fitted.evidence.numbered(fitted.fit.classes)
    pictures, sizes = [pictures_of(example) for example in fitted.examples], Counter(labels)
    answers = [
        _answer(each[0], fit.classes, probabilities, float(novelty), label, fitted.unknown_above)
        for each, label, probabilities, novelty in zip(
            pictures, labels, fit.held_out_probabilities, fit.held_out_novelty, strict=True
        )
        if sizes[label] > 1
    ]
    groups = near_copies([point_of(example.features) for example in fitted.examples])
    alike = (tuple(picture for row in group for picture in pictures[row]) for group in groups)
    return Evaluation(fitted.classes, answers, True, duplicates=[group for group in alike if len(group) > 1])


def evaluate_on(fitted: Fitted, pairs: Sequence[tuple[ImageInput, Label]]) -> Evaluation:
    """Test on labelled images. Labels are matched by name, so the folders "7" and "7.0" are the class 7."""
    classes = fitted.classes
    numbers = {key(label): number for key in (class_key, str) for number, label in enumerate(classes)}
    examples, seen, unreadable = {example.digest for example in fitted.examples}, 0, []
    tested: list[np.ndarray] = []
    answers: dict[bool, list[Answer]] = defaultdict(list)
    stream = track(fitted.score(fitted.embed_as_needed(image for image, _ in pairs)), "Labelling", len(pairs))
    for place, ((embedded, shares, novelty), (image, label)) in enumerate(zip(stream, pairs, strict=True)):
        if embedded.error:
            warn(str(embedded.error))
            unreadable.append(embedded.error)
        elif known_as(embedded.digest, examples) in examples:
            seen += 1
        else:
            number = numbers.get(str(label), numbers.get(class_key(label)))
            picture = Picture(
                path_of(image) or f"image {place}", image, label if number is None else classes[number]
            )
            answer = _answer(picture, classes, shares, novelty, number, fitted.unknown_above)
            answers[number is not None].append(answer)
            tested.append(point_of(embedded.features))
    if seen and not answers:
        raise FewsightError(
            "All of these images are examples. Evaluate without them, to leave each out in turn."
        )
    if not answers[True] and len(classes) > 1:
        theirs = sorted({str(label) for _, label in pairs})
        raise FewsightError(
            f"No image can be tested. Their classes are {listing(theirs)}; the classifier's are "
            f"{listing(classes)}."
        )
    near = count_copies(tested, [point_of(example.features) for example in fitted.examples])
    return Evaluation(classes, answers[True], False, answers[False], [], seen, near, unreadable)


def pictures_of(example: Example) -> list[Picture]:
    """List an example once for each file that holds it."""
    unplaced = [Picture(example.name or "an image in memory", None, example.label)]
    return [Picture(path, path, example.label) for path in example.paths] or unplaced


def _answer(
    picture: Picture,
    classes: list[Label],
    shares: np.ndarray,
    novelty: float,
    truth: int | None,
    threshold: float,
) -> Answer:
    support, predicted = 0.0 if truth is None else float(shares[truth]), classes[shares.argmax()]
    return Answer(picture, predicted, float(shares.max()), support, novelty, novelty > threshold)
