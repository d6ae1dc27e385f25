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
from fewsight.classifier.analysis.shortlist import shortlist
from fewsight.classifier.analysis.suggestion import Suggestions, check_count, latest_effect, suggest
from fewsight.classifier.arguments import Images, Names, described, each_image, labelled, with_folders_opened
from fewsight.classifier.conditions import USUAL_FALSE_ALARMS, Conditions
from fewsight.classifier.estimator import Estimator
from fewsight.classifier.examples import Evidence, Label, as_label, classes_of, combined, find_example
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.model import Location, Model, Placement, Settings, create_model
from fewsight.classifier.prediction import Prediction
from fewsight.errors import FewsightError, check_name, warn
from fewsight.features import Embedded, Embedder
from fewsight.features.presets import DEFAULT_PRESET
from fewsight.images import ImageInput, UnreadableImage, read_examples
from fewsight.images.label_file import holds_picked_rows
from fewsight.images.name_file import is_name_file, read_name_file
from fewsight.progress import track

UNKNOWN_ABOVE = 1.0
FEWEST_OF_ONE_CLASS = 4


class Classifier(Estimator):
    """A few-shot image classifier, fitted to examples, class names or both.

    An image is a path, a PIL image, an array or an encoded file's bytes. A label is text or a number.

    `method` and `transform` default to "auto" and "whole", or to those of a training run given as backbone.
    `shares`, `good`, `false_alarms` and `defects` are as for `expect`.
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
        shares: Mapping[Any, float] | None = None,
        good: object = None,
        false_alarms: float = USUAL_FALSE_ALARMS,
        defects: bool | None = None,
        device: str = "auto",
        precision: str = "auto",
        cache: bool = True,
    ) -> None:
        self.method, self.backbone, self.preset, self.options = method, backbone, preset, options
        self.transform, self.unknown_above = transform, unknown_above
        self.shares, self.good, self.false_alarms, self.defects = shares, good, false_alarms, defects
        self.device, self.precision, self.cache = device, precision, cache
        self._fitted: Fitted | None = None
        self._loaded_from: saved.LoadedFrom = {}
        self._picked: set[str] = set()  # digests and real paths

    @classmethod
    def from_folder(cls, source: Location, *, unlabelled: Images | None = None, **settings: Any) -> Self:
        """Fit on class folders, a folder of one class, a CSV of path and label, or a .txt file of names."""
        path, classifier = Path(source).expanduser(), cls(**settings)
        if is_name_file(path):
            return classifier._learn([], described(read_name_file(path)), unlabelled)
        examples = read_examples(path)
        classifier.mark_picked([image for image, _ in examples] if holds_picked_rows(path) else [])
        return classifier._learn(examples, {}, unlabelled)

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
        self._show(fitted.evidence.conditions)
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
        """Learn from a sample of unlabelled images how common the classes are, and teach the quick head."""
        return self._taught(images, quick=True)

    def prepare_for(self, images: Collection[ImageInput]) -> Self:
        """Get ready to label just these images, as `teach` does. For a few, do without the quick head."""
        if len(classes := self.fitted().classes) > 1:
            return self._taught(images, quick=not learning.is_small_job(len(images), len(classes)))
        return self

    def expect(self, **conditions: Any) -> Self:
        """Change what you say about the job, and fit again.

        shares: how common each class is, such as {"good": 0.9}. Other classes divide the rest equally.
        good: the class of good parts. Every other class is then a kind of defect.
        false_alarms: the share of good parts that may be flagged.
        defects: False keeps a classifier with one class from comparing patches.
        """
        for name in conditions:
            check_name("condition", name, vars(Conditions()))
        model, evidence = self.fitted().model, self.fitted().evidence
        stated = Conditions.of(**vars(evidence.conditions) | conditions).checked_against(evidence.classes)
        self._refit(model, replace(evidence, conditions=stated))._show(stated)
        return self

    def mark_picked(self, paths: Iterable[Location]) -> Self:
        """Say that these files, which are to be examples, were suggested or corrected, and are not random."""
        self._picked.update(map(os.path.realpath, paths))
        return self

    def merge(self, other: "Classifier") -> Self:
        """Take in the examples of a classifier that has the same method, backbones and preprocessing."""
        model = self.fitted().model.shared_with(other.fitted().model)
        mine, theirs = self.fitted().evidence, other.fitted().evidence
        model.check_room(len(mine.examples) + len(theirs.examples))
        sample = sorted({**mine.unlabelled, **theirs.unlabelled}.items())[: learning.LARGEST_SAMPLE]
        joined = replace(
            mine,
            examples=mine.examples + theirs.examples,
            names={**mine.names, **theirs.names},
            unlabelled=dict(sample),
            patches={**theirs.patches, **mine.patches},
            patch_image_size=mine.patch_image_size or theirs.patch_image_size,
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
        """Give probabilities as (images, classes), with columns in the order of `classes_`.

        They favour no class, so the largest is the label. A prediction's confidence allows for the shares.
        """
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

    def suggest(self, images: Images, count: int = 20, *, dismissed: Images = ()) -> Suggestions:
        """Pick the images whose labels would help most, the most helpful first. It needs no examples.

        dismissed: images that are of none of your classes, so that it does not ask about their like again.
        """
        check_count(count)
        fitted = self._fitted and self.fitted()
        listed = shortlist(fitted, with_folders_opened(images), count)
        embedder = self.embedder(listed)
        pool = list(track(embedder.embed(listed), "Reading images", len(listed)))
        picks = Suggestions(suggest(fitted, pool, count, embedder.embed(with_folders_opened(dismissed))))
        picks.effect = latest_effect(fitted, pool) if fitted else None
        picks.unreadable = [image.error for image in pool if image.error]
        for error in picks.unreadable:
            warn(str(error))
        digests = {id(image.source): image.digest for image in pool}
        self._picked.update(digests[id(pick.image)] for pick in picks)
        return picks

    def embedder(self, images: Iterable[ImageInput] = ()) -> Embedder:
        """Give what turns images into features. Before any fit, these images fix deep images' value range."""
        if self._fitted:
            return self._fitted.model.embedder
        model = self._new_model()
        return model.with_preprocessing(model.preprocessing.fitted_to(images)).embedder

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
        for scored in fitted.score(fitted.embed_as_needed(each_image(images))):
            if scored.image.error:
                raise scored.image.error
            yield scored.probabilities

    def _new_model(self) -> Model:
        return create_model(self.method, self.options or {}, self.preset, self.transform, self._placement())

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
        images: dict[str, ImageInput] = {}
        evidence, skipped = (earlier.evidence, self.skipped_) if earlier else (Evidence(), [])
        classes = classes_of([*evidence.classes, *descriptions, *(label for _, label in pairs)])
        if earlier:
            model = earlier.model
        else:
            conditions = Conditions.of(self.shares, self.good, self.false_alarms, self.defects)
            evidence, model = Evidence(conditions=conditions.checked_against(classes)), self._new_model()
        if pairs:
            model.check_room(len(evidence.examples) + len(pairs))
            model = model.with_preprocessing(model.preprocessing.fitted_to(image for image, _ in pairs))
            new, images, skipped = learning.read_new_examples(model, evidence.examples, pairs, self._picked)
            evidence = evidence.with_examples(combined(evidence.examples, new))
        evidence = learning.with_names(model, evidence, descriptions)
        if sample is not None:
            evidence = learning.with_unlabelled(model, evidence, sample)
        self._refit(model, evidence, images).skipped_ = skipped
        return self

    def _taught(self, images: Images, quick: bool) -> Self:
        fitted = self.fitted()
        evidence = learning.with_unlabelled(fitted.model, fitted.evidence, with_folders_opened(images))
        fit = fitted.model.teach(fitted.fit, evidence, quick)
        self._fitted = replace(
            fitted, model=fitted.model.knowing(evidence.unlabelled), evidence=evidence, fit=fit
        )
        return self

    def _refit(
        self, model: Model, evidence: Evidence, images: Mapping[str, ImageInput] | None = None
    ) -> Self:
        """Fit afresh. images: the new examples, by digest."""
        evidence = learning.with_patches(model, evidence.tidied(), images or {})
        threshold = _checked_threshold(self.unknown_above)
        return self._keep(Fitted(model, evidence, model.fit(evidence), threshold))

    def _keep(self, fitted: Fitted) -> Self:
        classes = fitted.classes
        is_few = len(fitted.examples) < FEWEST_OF_ONE_CLASS
        if len(classes) == 1 and (is_few or fitted.good is None):
            advice = f" It needs {FEWEST_OF_ONE_CLASS} examples to do that well." * is_few
            warn(f"There is only one class, '{classes[0]}': `unknown` marks images unlike it.{advice}")
        self.classes_ = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        self._fitted = fitted
        return self

    def _show(self, conditions: Conditions) -> None:
        """Make the public settings say what these conditions do."""
        vars(self).update(vars(conditions), shares=conditions.shares or None)

    def _known(self, label: object) -> Label:
        classes = {str(known): known for known in self.fitted().classes}
        check_name("class", str(label), classes)
        return classes[str(label)]


def _checked_threshold(value: object) -> float:
    if not isinstance(value, Real) or not float(value) > -math.inf:
        raise FewsightError(f"unknown_above must be a number, or inf for never, not {value!r}.")
    return float(value)
