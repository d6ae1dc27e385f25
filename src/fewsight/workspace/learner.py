"""A classifier that follows the class folders. The disk is the truth, so a restart changes nothing."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fewsight.classifier import Classifier
from fewsight.classifier.examples import Example
from fewsight.errors import FewsightError
from fewsight.images import Preprocessing
from fewsight.images.depth import Spread
from fewsight.images.preprocessing import spread_of
from fewsight.workspace.folder import File
from fewsight.workspace.labeller import Labeller


class Learner:
    def __init__(self, settings: Mapping[str, Any], classifier: Classifier | None = None) -> None:
        self._settings = settings
        self._files: set[File] = set()
        self._spreads: dict[File, Spread | None] = {}
        self.unreadable: dict[str, str] = {}  # the cause, by path
        self.problem: str | None = None  # why there is no classifier, though there are examples
        self._publish(classifier)

    @property
    def examples(self) -> Sequence[Example]:
        return self.labeller.fitted.examples if self.labeller else []

    def follow(self, files: Collection[File]) -> None:
        if set(files) == self._files:
            return
        self.problem = None
        try:
            self._publish((self._updated(files) or self._fitted(files)) if files else None)
        except FewsightError as error:
            self.problem = str(error)
            self._publish(None)
        self._files = set(files)

    def _updated(self, files: Collection[File]) -> Classifier | None:
        """Bring the present classifier up to date, or return None if it has to be fitted afresh."""
        if not (classifier := self.classifier) or not self._keeps_ranges(classifier, files):
            return None
        # An example is removed by its pixels, and these are gone. So its class is read again, from the cache.
        shrunk = {file.label for file in self._files.difference(files)}
        new = [file for file in files if file not in self._files or file.label in shrunk]
        try:
            for label in shrunk.intersection(classifier.classes_):
                classifier.remove(label)
            if new:
                self._note(classifier.add([file.path for file in new], [file.label for file in new]), new)
        except FewsightError:  # no example would be left, or none of the new ones can be read
            return None
        # `add` moves a picture that is in two classes, where a fit keeps both.
        accounted_for = {path for example in classifier.fitted().examples for path in example.paths}
        accounted_for.update(self.unreadable)
        return classifier if all(str(file.path) in accounted_for for file in files) else None

    def _keeps_ranges(self, classifier: Classifier, files: Collection[File]) -> bool:
        """Tell whether these examples give the value ranges that the classifier has."""
        known = self._spreads
        self._spreads = {file: known[file] if file in known else spread_of(file.path) for file in files}
        present = classifier.settings_.preprocessing
        return present == Preprocessing(present.size, present.transform).fitted_to_spreads(
            self._spreads.values()
        )

    def _fitted(self, files: Collection[File]) -> Classifier:
        classifier = Classifier(**self._settings).fit([f.path for f in files], [f.label for f in files])
        self._note(classifier, files)
        return classifier

    def _note(self, classifier: Classifier, read: Collection[File]) -> None:
        for file in read:
            self.unreadable.pop(str(file.path), None)
        self.unreadable |= {error.name: error.cause for error in classifier.skipped_}

    def _publish(self, classifier: Classifier | None) -> None:
        self.labeller = Labeller(classifier.fitted()) if classifier else None
        self.classifier = classifier
