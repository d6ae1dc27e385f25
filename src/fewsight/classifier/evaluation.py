"""How well a classifier does: on labelled images, or on each of its own examples left out in turn."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewsight.classifier import measures
from fewsight.classifier.arguments import path_of
from fewsight.classifier.duplicates import are_copies, near_copies
from fewsight.classifier.examples import Example, Label
from fewsight.classifier.judge import Judge, Verdict
from fewsight.classifier.model import Embedded
from fewsight.errors import FewsightError, listing, warn
from fewsight.images import ImageInput, UnreadableImage, known_as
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
        """Balanced: every class counts the same. None if nothing could be tested."""
        if not self.answers or len(self.classes) == 1:
            return None
        return measures.balanced_accuracy(self._right, np.array([a.picture.label for a in self.answers]))

    @cached_property
    def confusion(self) -> Counter[tuple[Label, Label]]:
        """By true label and predicted label."""
        return Counter((answer.picture.label, answer.predicted) for answer in self.answers)

    @cached_property
    def by_class(self) -> dict[Label, tuple[int, int]]:
        """For each class that was tested, how many were right and of how many."""
        sizes = Counter(answer.picture.label for answer in self.answers)
        return {label: (self.confusion[label, label], sizes[label]) for label in self.classes if sizes[label]}

    @property
    def untested(self) -> list[Label]:
        return [label for label in self.classes if label not in self.by_class]

    @property
    def confused(self) -> list[tuple[Label, Label, int]]:
        """True label, predicted label and count, the commonest mistake first."""
        return [(*pair, count) for pair, count in self.confusion.most_common() if pair[0] != pair[1]]

    @cached_property
    def reliability(self) -> list[measures.Bin]:
        return measures.reliability(np.array([answer.confidence for answer in self.answers]), self._right)

    @property
    def calibration_error(self) -> float | None:
        return measures.calibration_error(self.reliability) if self.accuracy else None

    @property
    def mistakes(self) -> list[Answer]:
        """The worst first."""
        return sorted((a for a in self.answers if not a.is_right), key=lambda answer: answer.support)

    @property
    def suspects(self) -> list[Answer]:
        """The mistakes in which the picture's label looks more wrong than the classifier."""
        return [a for a in self.mistakes if a.support < SUSPECT_BELOW / len(self.classes)][:MOST_SUSPECTS]

    @property
    def strays(self) -> list[Answer]:
        """Pictures that are like none of the examples, the strangest first."""
        odd = (answer for answer in self.answers if answer.novelty > STRAY_ABOVE)
        return sorted(odd, key=lambda answer: -answer.novelty)[:MOST_SUSPECTS]

    @property
    def _right(self) -> np.ndarray:
        return np.array([answer.is_right for answer in self.answers])


def evaluate_held_out(judge: Judge, unknown_above: float) -> Evaluation:
    rows = judge.checkable
    probabilities = judge.held_out_probabilities()
    verdicts = map(Verdict, probabilities, judge.novelty.held_out[rows].tolist())
    pictures = [pictures_of(example) for example in judge.examples]
    answers = [
        _answer(judge, pictures[row][0], verdict, judge.labels[row], unknown_above)
        for row, verdict in zip(rows, verdicts, strict=True)
    ]
    groups = near_copies(_descriptors(judge.examples))
    alike = (tuple(picture for row in group for picture in pictures[row]) for group in groups)
    return Evaluation(judge.classes, answers, True, duplicates=[group for group in alike if len(group) > 1])


def evaluate_on(judge: Judge, pairs: Sequence[tuple[ImageInput, Label]], unknown_above: float) -> Evaluation:
    """Labels are matched by name, so the folder "7" is the class 7."""
    numbers = {str(label): number for number, label in enumerate(judge.classes)}
    examples, seen, unreadable = {example.digest for example in judge.examples}, 0, []
    tested: list[Embedded] = []
    answers: dict[bool, list[Answer]] = defaultdict(list)
    stream = track(judge.stream(judge.model.encode(image for image, _ in pairs)), "Labelling", len(pairs))
    for place, ((embedded, verdict), (image, label)) in enumerate(zip(stream, pairs, strict=True)):
        if embedded.error:
            warn(str(embedded.error))
            unreadable.append(embedded.error)
        elif known_as(embedded.digest, examples) in examples:
            seen += 1
        else:
            number, name = numbers.get(str(label)), path_of(image)
            picture = Picture(
                name or f"image {place}", image, label if number is None else judge.classes[number]
            )
            answers[number is not None].append(_answer(judge, picture, verdict, number, unknown_above))
            tested.append(embedded._replace(features=embedded.features[:1]))
    if seen and not answers:
        raise FewsightError(
            "All of these images are examples. Evaluate without them, to leave each out in turn."
        )
    if not answers[True] and len(numbers) > 1:
        theirs = sorted({str(label) for _, label in pairs})
        raise FewsightError(
            f"No image can be tested. Their classes are {listing(theirs)}; the classifier's are "
            f"{listing(judge.classes)}."
        )
    near = int(are_copies(_descriptors(tested), _descriptors(judge.examples)).sum()) if tested else 0
    return Evaluation(judge.classes, answers[True], False, answers[False], [], seen, near, unreadable)


def pictures_of(example: Example) -> list[Picture]:
    """One for each file that holds it."""
    unplaced = [Picture(example.name or "an image in memory", None, example.label)]
    return [Picture(path, path, example.label) for path in example.paths] or unplaced


def _descriptors(images: Sequence[Example | Embedded]) -> np.ndarray:
    return np.stack([image.features[0][0] for image in images])


def _answer(
    judge: Judge, picture: Picture, verdict: Verdict, truth: int | None, unknown_above: float
) -> Answer:
    shares, novelty = verdict
    support, predicted = 0.0 if truth is None else float(shares[truth]), judge.classes[shares.argmax()]
    return Answer(picture, predicted, float(shares.max()), support, novelty, novelty > unknown_above)
