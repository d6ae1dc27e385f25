"""Show it a few pictures of each class, and it labels the rest."""

import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from fewsight.classifier import formats, learning, saved
from fewsight.classifier.analysis.evaluation import Evaluation, evaluate_held_out, evaluate_on
from fewsight.classifier.analysis.explanation import Explanation, explain
from fewsight.classifier.analysis.suggestion import Suggestion, suggest
from fewsight.classifier.arguments import Images, Names, described, each_image, labelled, with_folders_opened
from fewsight.classifier.estimator import Estimator
from fewsight.classifier.examples import Evidence, Label, as_label, classes_of, combined, find_example
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.model import Location, Model, Placement, Settings, create_model
from fewsight.classifier.prediction import Prediction
from fewsight.errors import FewsightError, check_name, warn
from fewsight.features import Embedded
from fewsight.features.presets import DEFAULT_PRESET
from fewsight.images import ImageInput, UnreadableImage, read_examples
from fewsight.images.name_file import is_name_file, read_name_file

UNKNOWN_ABOVE = 1.0


class Classifier(Estimator):
    """A few-shot image classifier, fitted to examples, class names or both.

    An image is a path, a PIL image, an array or an encoded file's bytes. A label is text or a number.

    `method` and `transform` default to "auto" and "whole", or to those of a training run given as backbone.
    After fitting, `classes_` holds the labels in order, and `skipped_` the examples that could not be read.
    A call that fails leaves the classifier as it was.
    """

    classes_: np.ndarray
    skipped_: list[UnreadableImage]

    def __init__(
        self,
        method: str | None = None,
        backbone: Location | Sequence[Location] | None = None,
        *,
        preset: str = DEFAULT_PRESET,
        options: Mapping[str, Any] | None = None,
        transform: Literal["whole", "crop"] | None = None,
        unknown_above: float = UNKNOWN_ABOVE,
        device: str = "auto",
        precision: str = "auto",
        cache: bool = True,
    ) -> None:
        self.method, self.backbone, self.preset, self.options = method, backbone, preset, options
        self.transform, self.unknown_above = transform, unknown_above
        self.device, self.precision, self.cache = device, precision, cache
        self._fitted: Fitted | None = None
        self._loaded_from: saved.LoadedFrom = {}

    @classmethod
    def from_folder(cls, source: Location, *, unlabelled: Images | None = None, **settings: Any) -> Self:
        """Fit on class folders, a CSV of path and label, or a .txt file of class names."""
        path, classifier = Path(source).expanduser(), cls(**settings)
        if is_name_file(path):
            return classifier._learn([], described(read_name_file(path)), unlabelled)
        return classifier._learn(read_examples(path), {}, unlabelled)

    @classmethod
    def from_names(cls, names: Names, **settings: Any) -> Self:
        """Fit on class names alone: a list, or a mapping from each name to a description."""
        return cls(**settings).add_names(names)

    @classmethod
    def load(
        cls,
        path: Location,
        *,
        backbone: Location | Sequence[Location] | None = None,
        device: str = "auto",
        precision: str = "auto",
        cache: bool = True,
    ) -> Self:
        """Open a saved classifier. backbone: where its weights are now, if they have moved."""
        self = cls(None, backbone, device=device, precision=precision, cache=cache)
        fitted = saved.read(Path(path).expanduser(), self._placement(), self._loaded_from)
        settings, self.unknown_above, self.skipped_ = fitted.model.settings, fitted.unknown_above, []
        self.method, self.options, self.preset = settings.method, settings.options, settings.preset
        self.transform = settings.preprocessing.transform
        first, *others = (extractor.backbone.location for extractor in fitted.model.embedder.extractors)
        # So that a new fit uses the same backbones, even if only one of two has moved.
        if backbone or not settings.preset_chose_backbones:
            self.backbone = [first, *others] if others else first
        return self._keep(fitted)

    def save(self, path: Location, *, keep_earlier: bool = False) -> None:
        """Write one file. keep_earlier: copy aside a different classifier that is at this path."""
        saved.write(Path(path).expanduser(), self.fitted(), keep_earlier, self._loaded_from)

    def fit(self, images: Images, labels: Iterable[object], *, unlabelled: Images | None = None) -> Self:
        """Forget all that was learnt, and learn these examples. unlabelled: as for `teach`."""
        return self._learn(labelled(images, labels), {}, unlabelled)

    def add(self, images: Images, label: object) -> Self:
        """Learn more examples, of a new class or a known one. Takes one label for all, or one for each.

        A picture that is already an example of another class moves to the new one.
        """
        images = list(with_folders_opened(images))
        is_one_label = isinstance(label, str) or not isinstance(label, Iterable)
        labels: Any = [label] * len(images) if is_one_label else label
        return self._learn(labelled(images, labels), {}, None, self._fitted)

    def add_names(self, names: Names) -> Self:
        """Learn classes from their names alone, or describe known classes anew."""
        return self._learn([], described(names), None, self._fitted)

    def teach(self, images: Images) -> Self:
        """Have the careful head label a sample of unlabelled images, and the quick head learn from it."""
        if isinstance(images, list):
            images = images[:: 1 + len(images) // learning.MOST_CANDIDATES]
        return self._learn([], {}, images, self.fitted())

    def prepare_for(self, images: Collection[ImageInput]) -> Self:
        """Get ready to label just these images: teach the quick head on many, and do without it for few."""
        if not (fitted := self.fitted()).fit.cascade.quick:
            return self
        if not learning.is_small_job(len(images), len(fitted.classes)):
            return self.teach(images)
        self._fitted = fitted.careful()
        return self

    def merge(self, other: "Classifier") -> Self:
        """Take in the examples of a classifier that has the same method, backbones and preprocessing."""
        model = self.fitted().model.shared_with(other.fitted().model)
        mine, theirs = self.fitted().evidence, other.fitted().evidence
        model.check_room(len(mine.examples) + len(theirs.examples))
        sample = sorted({**mine.unlabelled, **theirs.unlabelled}.items())[: learning.LARGEST_SAMPLE]
        joined = Evidence(
            mine.examples + theirs.examples, {**mine.names, **theirs.names}, mine.named_feature, dict(sample)
        )
        self._refit(model, joined.with_examples(combined(mine.examples, theirs.examples)))
        self._loaded_from |= other._loaded_from
        return self

    def remove(self, label: object, examples: Images | None = None) -> Self:
        """Forget a class, or only some of its examples, given as the images or by their file names."""
        label, model, evidence = self._known(label), self.fitted().model, self.fitted().evidence
        members = [example for example in evidence.examples if example.label == label]
        if examples is None:
            evidence = replace(evidence, names={k: name for k, name in evidence.names.items() if k != label})
        else:
            members = [find_example(label, members, i, model.preprocessing) for i in each_image(examples)]
        doomed = {example.digest for example in members}
        kept = [e for e in evidence.examples if e.label != label or e.digest not in doomed]
        if not (evidence := evidence.with_examples(kept)).classes:
            raise FewsightError("That would leave no examples. Add the new ones first.")
        return self._refit(model, evidence)

    def rename(self, old: object, new: object) -> Self:
        """Give a class another label. The scores stay as they are."""
        return self.rename_all({old: new})

    def rename_all(self, new_labels: Mapping[Any, object]) -> Self:
        """Rename several classes at once, given each one's new label by its old."""
        fitted = self.fitted()
        changes = {self._known(old): as_label(new) for old, new in new_labels.items()}
        classes = [changes.get(label, label) for label in fitted.fit.classes]
        if len(classes_of(classes)) < len(classes):
            raise FewsightError(f"There is already a class '{max(classes, key=classes.count)}'.")
        evidence = fitted.evidence.renamed(dict(zip(fitted.fit.classes, classes, strict=True)))
        return self._keep(replace(fitted, evidence=evidence, fit=replace(fitted.fit, classes=classes)))

    @property
    def examples_(self) -> list[tuple[str | None, Label]]:
        """List each example's file name and label."""
        return [(example.name, example.label) for example in self._fitted.examples] if self._fitted else []

    @property
    def settings_(self) -> Settings:
        """Give what it was fitted with, every default resolved."""
        return self.fitted().model.settings

    def predict(self, images: Images) -> np.ndarray:
        """Give one label for each image. An unreadable image is an error; `classify` carries on past it."""
        best = [row.argmax() for row in self._probabilities(images)]
        return self.classes_[np.array(best, dtype=int)]

    def predict_proba(self, images: Images) -> np.ndarray:
        """Give probabilities as (images, classes), with columns in the order of `classes_`."""
        return np.array(list(self._probabilities(images))).reshape(-1, len(self.classes_))

    def classify(self, images: Images, top: int = 1) -> Iterator[Prediction]:
        """Stream one record for each image, going into folders. top: how many labels to rank."""
        return self.classify_embedded(self.fitted().embed_as_needed(with_folders_opened(images)), top)

    def embed(self, images: Images) -> Iterator[Embedded]:
        """Do the slow half of `classify`. What it gives stays valid when examples are added or removed."""
        return self.fitted().embed(with_folders_opened(images))

    def classify_embedded(self, images: Iterable[Embedded], top: int = 1) -> Iterator[Prediction]:
        """Do the quick half of `classify`. An edit during the stream does not affect it."""
        if top < 1:
            raise FewsightError(f"top must be at least 1, not {top}.")
        return self.fitted().classify_embedded(images, top)

    def explain(self, image: ImageInput) -> Explanation:
        """Find which patches decided the image's label, and which examples it is nearest to."""
        return explain(self.fitted(), image)

    def suggest(self, images: Images, count: int = 20) -> list[Suggestion]:
        """Pick the images whose labels would help most, the most helpful first."""
        fitted = self.fitted()
        return suggest(fitted, fitted.embed_as_needed(with_folders_opened(images)), count)

    def evaluate(self, images: Images | None = None, labels: Iterable[object] | None = None) -> Evaluation:
        """Test on labelled images, class folders or a CSV. Without any, test on each example in turn."""
        if images is None:
            return evaluate_held_out(self.fitted())
        if labels is None and isinstance(images, str | os.PathLike):
            return evaluate_on(self.fitted(), read_examples(Path(images).expanduser(), as_test_set=True))
        return evaluate_on(self.fitted(), labelled(images, labels))

    def locate(self, folder: Location) -> Self:
        """Say where a saved classifier's examples are, so that reports and explanations can show them."""
        fitted = self.fitted()
        examples = learning.located(fitted.model, fitted.examples, Path(folder).expanduser())
        self._fitted = replace(fitted, evidence=fitted.evidence.with_examples(examples))
        return self

    def fitted(self) -> Fitted:
        """Give the classifier as it is now. That object never changes: an edit makes another."""
        if self._fitted is None:
            raise FewsightError("This classifier has no examples yet: call fit, from_folder or load first.")
        if self._fitted.unknown_above != (threshold := _checked_threshold(self.unknown_above)):
            self._fitted = replace(self._fitted, unknown_above=threshold)
        return self._fitted

    def __getstate__(self) -> tuple[dict[str, Any], Any]:
        """Pack it for worker processes, which open the backbones for themselves."""
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return public, self._fitted and (
            *formats.pack(self.fitted()),
            [e.paths for e in self._fitted.examples],
        )

    def __setstate__(self, state: tuple[dict[str, Any], Any]) -> None:
        public, packed = state
        vars(self).update(vars(Classifier()) | public)
        if packed:
            text, arrays, paths = packed
            has_run = any(name.startswith("run.") for name in arrays)  # a run travels with the classifier
            placement = self._placement()._replace(backbones=[]) if has_run else self._placement()
            fitted = formats.unpack(formats.FORMAT_VERSION, text, arrays, placement)
            examples = [e._replace(paths=own) for e, own in zip(fitted.examples, paths, strict=True)]
            self._fitted = replace(fitted, evidence=fitted.evidence.with_examples(examples))

    def _placement(self) -> Placement:
        given = [self.backbone] if isinstance(self.backbone, str | os.PathLike) else self.backbone
        return Placement(list(given or ()), self.device, self.precision, self.cache)

    def _probabilities(self, images: Images) -> Iterator[np.ndarray]:
        if isinstance(images, str | os.PathLike) and os.path.isdir(images):  # noqa: PTH112 (Path can raise)
            raise FewsightError(
                f"{images} is a folder. Use classify, which gives each image's path with its label."
            )
        fitted = self.fitted()
        for image, probabilities, _ in fitted.score(fitted.embed_as_needed(each_image(images))):
            if image.error:
                raise image.error
            yield probabilities

    def _learn(
        self,
        pairs: Sequence[tuple[ImageInput, Label]],
        descriptions: Mapping[Label, str],
        unlabelled: Images | None,
        earlier: Fitted | None = None,
    ) -> Self:
        """Add to what an earlier fit was given, or start afresh, and fit."""
        _checked_threshold(self.unknown_above)
        sample = None if unlabelled is None else with_folders_opened(unlabelled)
        if earlier:
            model, evidence, skipped = earlier.model, earlier.evidence, self.skipped_
        else:
            model = create_model(
                self.method, self.options or {}, self.preset, self.transform, self._placement()
            )
            evidence, skipped = Evidence(), []
        classes_of([*evidence.classes, *descriptions, *(label for _, label in pairs)])
        if pairs:
            model.check_room(len(evidence.examples) + len(pairs))
            model = model.with_preprocessing(model.preprocessing.fitted_to(image for image, _ in pairs))
            new, skipped = learning.read_new_examples(model, evidence.examples, pairs)
            evidence = evidence.with_examples(combined(evidence.examples, new))
        evidence = learning.with_names(model, evidence, descriptions)
        if sample is not None:
            evidence = learning.with_unlabelled(model, evidence, sample)
        self._refit(model, evidence).skipped_ = skipped
        return self

    def _refit(self, model: Model, evidence: Evidence) -> Self:
        return self._keep(
            Fitted(model, evidence, model.fit(evidence), _checked_threshold(self.unknown_above))
        )

    def _keep(self, fitted: Fitted) -> Self:
        classes = fitted.classes
        if len(classes) == 1:
            advice = " It needs five examples to do that well." if len(fitted.examples) < 5 else ""
            warn(f"There is only one class, '{classes[0]}': `unknown` says if an image is like it.{advice}")
        self.classes_ = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        self._fitted = fitted
        return self

    def _known(self, label: object) -> Label:
        classes = {str(known): known for known in self.fitted().classes}
        check_name("class", str(label), classes)
        return classes[str(label)]


def _checked_threshold(value: object) -> float:
    if not isinstance(value, Real) or not float(value) > -math.inf:
        raise FewsightError(f"unknown_above must be a number, or inf for never, not {value!r}.")
    return float(value)
