"""Drawing a sample of predictions to check, and turning the answers into figures."""

import json
import math
from collections.abc import Iterable, Mapping

import numpy as np

from fewsight.classifier.analysis.audit.acceptance import acceptance
from fewsight.classifier.analysis.audit.intervals import Tally, exact_interval, split_interval
from fewsight.classifier.analysis.audit.result import AuditResult, Count
from fewsight.classifier.analysis.audit.sampling import stratified_order
from fewsight.classifier.analysis.measures import Share
from fewsight.classifier.examples import Label, as_label
from fewsight.classifier.prediction import Prediction
from fewsight.errors import FewsightError, warn
from fewsight.images.class_names import NONE_OF_THESE, means_no_class

# One known image in twenty is called unknown. Well above that, most unknown images are of other classes.
MANY_UNKNOWN = 0.15
# Answers that are sparser than this along the order lie outside the sample.
LEAST_SHARE_ANSWERED = 0.25
SKIPPED = -1  # in place of a class's number


class Audit:
    """A check of some predictions by a random sample. Images are known by their position in `predictions`.

    The sample follows from the predictions alone, so the same predictions always give the same one.
    Unreadable images take no part.
    """

    def __init__(self, predictions: Iterable[Prediction]) -> None:
        rows = sorted(
            (p.path or "", position, p.label, round(p.confidence or 0, 6), bool(p.unknown))
            for position, p in enumerate(predictions)
            if p.label is not None
        )
        if not rows:
            raise FewsightError("There is nothing to audit: no image has a label.")
        paths, positions, labels, confidence, unknown = zip(*rows, strict=True)
        if not all(0 <= value <= 1 for value in confidence):
            raise FewsightError("Each prediction's confidence must be from 0 to 1.")
        self.classes: list[Label] = sorted(set(labels), key=str)  # those that were predicted
        self._numbers = {label: number for number, label in enumerate(self.classes)}
        no_class = next(filter(means_no_class, self.classes), NONE_OF_THESE)
        self._none = self._numbers.setdefault(no_class, len(self.classes))
        guesses = np.array([self._numbers[label] for label in labels])
        marked = np.where(unknown, self._none, guesses)
        # Strata are numbered as they first appear, so that renaming a class changes nothing.
        _, first, strata = np.unique(marked, return_index=True, return_inverse=True)
        strata = first.argsort().argsort()[strata]
        # Other labels give an unrelated order, which is how answers to other predictions are noticed.
        seed = json.dumps(paths).encode() + strata.astype("<u4").tobytes()
        order = stratified_order(strata, np.array(confidence), seed)
        # From here on, every array is in the order of checking.
        self._positions, self._confidence, self._unknown = (
            np.array(each)[order] for each in (positions, confidence, unknown)
        )
        # With one class, every image has that label, and only `unknown` says anything.
        self._guesses = (marked if len(self.classes) == 1 else guesses)[order]

    def sample(self, count: int = 100, *, after: Iterable[int] = ()) -> dict[int, Label]:
        """Give the images to check, in order, each with its guess. after: those of earlier rounds."""
        if count < 1:
            raise FewsightError(f"The number of images to check must be 1 or more, not {count}.")
        places = np.flatnonzero(~np.isin(self._positions, list(after)))[:count]
        labels = list(self._numbers)
        return {int(self._positions[place]): labels[self._guesses[place]] for place in places}

    def estimate(self, answers: Mapping[int, Label], *, accept: float = 0.95) -> AuditResult:
        """Estimate accuracy and counts from the true classes of images in the sample.

        An answer may be any class, or "none of these". accept: the share of accepted labels to be right.
        """
        if not 0 < accept < 1:
            raise FewsightError(f"The rate to accept must be between 0 and 1, such as 0.95, not {accept}.")
        drawn, numbers = self._sample_size(answers), dict(self._numbers)
        truth = np.full(drawn, SKIPPED)
        for place, position in enumerate(self._positions[:drawn].tolist()):
            if position in answers:
                label = as_label(answers[position])
                truth[place] = (
                    self._none if means_no_class(label) else numbers.setdefault(label, len(numbers))
                )
        unknown, confidence = self._unknown[:drawn], self._confidence[:drawn]
        right = (truth == self._guesses[:drawn]) | (unknown & (truth >= len(self.classes)))
        images, checked = len(self._positions), int((truth != SKIPPED).sum())
        all_right = exact_interval(images, drawn, drawn - checked, int(right.sum()))
        acceptable = self._confidence[~self._unknown]
        # An interval's width goes as the root of 1 / checked - 1 / images.
        needed = math.ceil(4 * checked * images / (images + 3 * checked))
        return AuditResult(
            accuracy=Share(*(count / images for count in all_right)),
            counts=dict(zip(numbers, self._counts(truth, len(numbers)), strict=True)),
            accept=acceptance(acceptable, confidence[~unknown], confidence[~unknown & ~right], accept),
            images=images,
            checked=checked,
            skipped=drawn - checked,
            more_checks=needed - checked,
        )

    def _sample_size(self, answers: Mapping[int, Label]) -> int:
        """Find how far along the order the answers reach. Any beyond that were not drawn at random."""
        if not answers:
            raise FewsightError("There are no answers yet. Give the true class of each image in the sample.")
        answered = np.isin(self._positions, list(answers))
        size = 1 + int((answered - LEAST_SHARE_ANSWERED).cumsum().argmax())
        outside = len(answers) - int(answered[:size].sum())
        if 2 * outside >= len(answers):
            raise FewsightError(
                "The answers are not a random sample of these predictions, so they can give no figures. "
                "Answer the images that the audit draws, from the first on, even where the guess is right, "
                "and include every round. If the predictions have changed since, draw a new sample."
            )
        if outside:
            warn(f"Left out {outside} of the {len(answers)} answers, as they lie outside the random sample.")
        return size

    def _counts(self, truth: np.ndarray, classes: int) -> list[Count]:
        """Count each class among the images that were given its label, and among the rest."""

        def by_class(numbers: np.ndarray) -> np.ndarray:
            return np.bincount(numbers, minlength=classes)

        guesses = np.where(self._unknown & (self._unknown.mean() > MANY_UNKNOWN), self._none, self._guesses)
        drawn, skipped, numbers = guesses[: len(truth)], truth == SKIPPED, np.arange(classes)
        # A class that was never predicted is looked for among the unknown images.
        homes = np.where(numbers < len(self.classes), numbers, self._none)
        found = by_class(truth[~skipped & (drawn == homes[truth])])
        inside = Tally(
            by_class(guesses)[homes], by_class(drawn)[homes], by_class(drawn[skipped])[homes], found
        )
        totals = (len(guesses), len(drawn), skipped.sum(), by_class(truth[~skipped]))
        outside = Tally(*(total - part for total, part in zip(totals, inside, strict=True)))
        counts = split_interval(inside, outside, default=homes == numbers)
        counts[0] *= len(guesses) / counts[0].sum()
        return [_whole(count) for count in counts.T]


def _whole(estimates: np.ndarray) -> Count:
    value, low, high = (round(float(number)) for number in estimates)
    return Count(min(max(value, low), high), low, high)
