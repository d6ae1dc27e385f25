"""A classifier that follows the served folder. The disk is the truth, so a restart changes nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fewsight.classifier import Classifier, learning
from fewsight.classifier.fitted import Fitted
from fewsight.errors import FewsightError, describe_error
from fewsight.features import Embedded, Embedder
from fewsight.images import Preprocessing
from fewsight.images.depth import Spread
from fewsight.images.preprocessing import spread_of
from fewsight.workspace.folder import File
from fewsight.workspace.labeller import Labeller


class Lesson(NamedTuple):
    """All that the user has told the classifier."""

    examples: frozenset[File]
    names: frozenset[str]  # of every class, with examples or without
    picked: frozenset[File]  # the examples that were not chosen at random
    looks_for_defects: bool


class Learnt(NamedTuple):
    """What came of a lesson."""

    embedder: Embedder
    labeller: Labeller | None = None
    problem: str | None = None  # why there is no labeller, though there are examples
    digests: Mapping[str, str] = {}  # of the examples, by id
    unreadable: Mapping[str, str] = {}  # the cause, by an example's id


class Sample(NamedTuple):
    """Unlabelled images with all their features. They tell the classes' shares, and teach the quick head."""

    images: Sequence[Embedded] = ()
    preprocessing: Preprocessing | None = None  # that they were read with
    is_small_job: bool = False  # then the careful head can answer for every image


class Learner:
    """Fits each lesson, encoding only the examples that are new. Use it from one thread."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        """Check the settings, and download the backbones if need be."""
        self._settings, self._blank = settings, Classifier(**settings).embedder()
        self._classifier: Classifier | None = None  # of the examples alone
        self._lesson = Lesson(frozenset(), frozenset(), frozenset(), False)
        self._picked_paths: set[Path] = set()  # the classifier cannot be told to forget one
        self._spreads: dict[File, Spread | None] = {}
        self._unreadable: dict[str, str] = {}  # the cause, by path

    def learn(self, lesson: Lesson, sample: Sample) -> Learnt:
        """Fit to a lesson, as `fewsight predict` would to these examples, names and images."""
        try:
            self._follow(lesson)
            if self._classifier:
                fitted = self._classifier.fitted()
            elif lesson.names and self._blank.text_extractor:
                fitted = Classifier.from_names(sorted(lesson.names), **self._settings_for(lesson)).fitted()
            else:
                return Learnt(self._blank)
            labeller = _completed(fitted, lesson, sample)
        except Exception as error:  # it would end in this thread, and the page would wait for ever
            self._classifier = None
            return Learnt(self._blank, problem=describe_error(error))
        digests = {path: example.digest for example in fitted.examples for path in example.paths}
        return Learnt(
            fitted.model.embedder,
            labeller,
            digests=_by_id(digests, lesson.examples),
            unreadable=_by_id(self._unreadable, lesson.examples),
        )

    def _follow(self, lesson: Lesson) -> None:
        files, picked = sorted(lesson.examples, key=lambda file: file.path), {f.path for f in lesson.picked}
        if not files:
            self._classifier = None
        elif self._can_update(lesson) and self._update(files, picked):
            self._picked_paths |= picked
        else:
            classifier = Classifier(**self._settings_for(lesson)).mark_picked(picked)
            self._classifier = classifier.fit([file.path for file in files], [file.label for file in files])
            self._note_unreadable(classifier, files)
            self._picked_paths = picked
        self._lesson = lesson

    def _settings_for(self, lesson: Lesson) -> dict[str, Any]:
        wants_defects = lesson.looks_for_defects or "good" in self._settings
        return {"defects": None if wants_defects else False, **self._settings}

    def _can_update(self, lesson: Lesson) -> bool:
        """Tell whether a lesson only adds and removes examples."""
        kept = lesson.examples & self._lesson.examples
        return (
            lesson.looks_for_defects == self._lesson.looks_for_defects
            and lesson.picked & kept == self._lesson.picked & kept
            and self._picked_paths.isdisjoint(file.path for file in lesson.examples - lesson.picked)
        )

    def _update(self, files: Collection[File], picked: Collection[Path]) -> bool:
        """Bring the present classifier up to date, or return False if it has to be fitted afresh."""
        if not (classifier := self._classifier) or not self._keeps_ranges(classifier, files):
            return False
        # An example is removed by its pixels, and these are gone. So its class is read again, from the cache.
        shrunk = {file.label for file in self._lesson.examples.difference(files)}
        new = [file for file in files if file not in self._lesson.examples or file.label in shrunk]
        try:
            for label in shrunk.intersection(classifier.classes_):
                classifier.remove(label)
            if new:
                classifier.mark_picked(picked).add([file.path for file in new], [file.label for file in new])
                self._note_unreadable(classifier, new)
        except FewsightError:  # no example would be left, or none of the new ones can be read
            return False
        # `add` moves a picture that is in two classes, where a fit keeps both.
        accounted_for = {path for example in classifier.fitted().examples for path in example.paths}
        accounted_for.update(self._unreadable)
        return all(str(file.path) in accounted_for for file in files)

    def _keeps_ranges(self, classifier: Classifier, files: Collection[File]) -> bool:
        """Tell whether these examples give the value ranges that the classifier has."""
        known = self._spreads
        self._spreads = {file: known[file] if file in known else spread_of(file.path) for file in files}
        present = classifier.settings_.preprocessing
        return present == _without_ranges(present).fitted_to_spreads(self._spreads.values())

    def _note_unreadable(self, classifier: Classifier, read: Collection[File]) -> None:
        for file in read:
            self._unreadable.pop(str(file.path), None)
        self._unreadable |= {error.name: error.cause for error in classifier.skipped_}


def _completed(fitted: Fitted, lesson: Lesson, sample: Sample) -> Labeller:
    """Add the unlabelled sample to a fit, and then the classes that have only a name."""
    model, evidence = fitted.model, fitted.evidence
    uses_sample = sample.images and sample.preprocessing == model.preprocessing and len(lesson.names) > 1
    if uses_sample:
        unlabelled = {image.digest: image.features for image in sample.images}
        evidence = replace(evidence, unlabelled=dict(sorted(unlabelled.items())))
        fitted = replace(fitted, evidence=evidence, fit=model.teach(fitted.fit, evidence))
    rough = fitted.quick()
    if model.embedder.text_extractor and (unshown := lesson.names.difference(fitted.classes)):
        evidence = learning.with_names(model, evidence, dict.fromkeys(sorted(unshown), ""))
        fitted = replace(fitted, evidence=evidence, fit=model.fit(evidence))
    return Labeller(fitted.careful() if uses_sample and sample.is_small_job else fitted, rough)


def _without_ranges(preprocessing: Preprocessing) -> Preprocessing:
    return Preprocessing(preprocessing.size, preprocessing.transform)


def _by_id(by_path: Mapping[str, str], files: Collection[File]) -> dict[str, str]:
    return {file.id: by_path[str(file.path)] for file in files if str(file.path) in by_path}
