"""Show it a few pictures of each class, and it labels the rest."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from fewsight.classifier import saved
from fewsight.classifier.arguments import Images, each_image, with_folders_opened
from fewsight.classifier.embedded_run import pack_run, unpack_run
from fewsight.classifier.estimator import Estimator
from fewsight.classifier.evaluation import Evaluation, evaluate_held_out, evaluate_on
from fewsight.classifier.examples import Example, Label, as_label, classes_of, combined, find_example
from fewsight.classifier.explanation import Explanation, explain
from fewsight.classifier.judge import Judge
from fewsight.classifier.learning import learn, located
from fewsight.classifier.model import Embedded, Model
from fewsight.classifier.novelty import UNKNOWN_ABOVE, checked_threshold
from fewsight.classifier.prediction import Prediction
from fewsight.classifier.presets import DEFAULT_PRESET
from fewsight.classifier.suggestion import Suggestion, suggest
from fewsight.errors import FewsightError, check_name, warn
from fewsight.images import ImageInput, UnreadableImage, read_examples

Location = str | os.PathLike[str]


class Classifier(Estimator):
    """An image is a path, a PIL image, an array or an encoded file's bytes. A label is text or a number.

    `method` and `transform` default to "auto" and "whole", or to those of a training run given as backbone.
    After fitting, `classes_` holds the labels in order, and `skipped_` the examples that could not be read.
    """

    classes_: np.ndarray
    skipped_: list[UnreadableImage]

    def __init__(
        self,
        method: str | None = None,
        backbone: Location | None = None,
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
        self._model: Model | None = None
        self._examples: list[Example] = []
        self._saved_head: Mapping[str, np.ndarray] = {}
        self._judge: Judge | None = None

    @classmethod
    def from_folder(cls, source: Location, **settings: Any) -> Self:
        """Fit on a folder of class folders, or a CSV of path and label. Settings are the constructor's."""
        examples = read_examples(Path(source).expanduser())
        return cls(**settings).fit([e.path for e in examples], [e.label for e in examples])

    @classmethod
    def load(
        cls,
        path: Location,
        *,
        backbone: Location | None = None,
        device: str = "auto",
        precision: str = "auto",
        cache: bool = True,
    ) -> Self:
        """backbone: where its weights are now, if they were a local file that has moved."""
        contents = saved.read(Path(path).expanduser())
        settings = contents.settings
        classifier = cls(
            settings.method,
            backbone,
            preset=settings.preset,
            options=settings.options,
            transform=settings.preprocessing.transform,
            unknown_above=math.inf if contents.unknown_above is None else contents.unknown_above,
            device=device,
            precision=precision,
            cache=cache,
        )
        classifier.skipped_ = []
        return classifier._restore(contents)

    def save(self, path: Location, *, keep_earlier: bool = False) -> None:
        """keep_earlier: copy aside a different classifier that is at this path."""
        saved.write(Path(path).expanduser(), self._contents(), keep_earlier)

    def fit(self, images: Images, labels: Iterable[object]) -> Self:
        """Forget any earlier examples and learn these."""
        pairs = _paired(images, labels)
        checked_threshold(self.unknown_above)
        model = Model.create(
            self.method,
            self.options or {},
            self.preset,
            self.backbone,
            self.transform,
            self.device,
            self.precision,
            self.cache,
        )
        return self._learn(model, [], pairs)

    def add(self, images: Images, label: object) -> Self:
        """Learn more examples, of a new class or a known one. Takes one label for all, or one for each.

        A picture that is already an example of another class moves to the new one.
        """
        images = list(with_folders_opened(images))
        labels = (
            label if isinstance(label, Iterable) and not isinstance(label, str) else [label] * len(images)
        )
        if self._model is None:
            return self.fit(images, labels)
        return self._learn(self._model, self._examples, _paired(images, labels))

    def merge(self, other: "Classifier") -> Self:
        """Take in the examples of a classifier that has the same method, backbone and preprocessing."""
        model = self._fitted().shared_with(other._fitted())
        model.check_room(len(self._examples) + len(other._examples))
        self._keep(combined(self._examples, other._examples))
        self._model = model
        return self

    def remove(self, label: object, examples: Images | None = None) -> Self:
        """Forget a class, or only some of its examples, given as the images or by their file names."""
        label, preprocessing = self._known(label), self._fitted().preprocessing
        members = [example for example in self._examples if example.label == label]
        if examples is not None:
            members = [find_example(members, image, preprocessing) for image in each_image(examples)]
        doomed = {example.digest for example in members}
        kept = [e for e in self._examples if e.label != label or e.digest not in doomed]
        if not kept:
            raise FewsightError("That would leave no examples. Add the new ones first.")
        return self._keep(kept)

    def rename(self, old: object, new: object) -> Self:
        old, new = self._known(old), as_label(new)
        if new != old and new in self.classes_.tolist():
            raise FewsightError(f"There is already a class '{new}'.")
        return self._keep([e._replace(label=new) if e.label == old else e for e in self._examples])

    @property
    def examples_(self) -> list[tuple[str | None, Label]]:
        """Each example's file name and label."""
        return [(example.name, example.label) for example in self._examples]

    @property
    def settings_(self) -> saved.Settings:
        """What it was fitted with, every default resolved."""
        return self._fitted().settings

    def predict(self, images: Images) -> np.ndarray:
        """One label for each image. An unreadable image is an error; `classify` carries on past it."""
        best = [row.argmax() for row in self._rows(images)]
        return self.classes_[np.array(best, dtype=int)]

    def predict_proba(self, images: Images) -> np.ndarray:
        """(images, classes), with columns in the order of `classes_`."""
        return np.array(list(self._rows(images))).reshape(-1, len(self.classes_))

    def classify(self, images: Images, top: int = 1) -> Iterator[Prediction]:
        """Stream one record for each image, going into folders. top: how many labels to rank."""
        return self.classify_embedded(self.embed(images), top)

    def embed(self, images: Images) -> Iterator[Embedded]:
        """The slow half of `classify`. What it gives stays valid when examples are added or removed."""
        return self._fitted().encode(with_folders_opened(images))

    def classify_embedded(self, images: Iterable[Embedded], top: int = 1) -> Iterator[Prediction]:
        if top < 1:
            raise FewsightError(f"top must be at least 1, not {top}.")
        # Bound now, so that an edit during the stream cannot pair new scores with old class names.
        return self.judge().predictions(images, checked_threshold(self.unknown_above), top)

    def explain(self, image: ImageInput) -> Explanation:
        """Which patches decided the image's label, and which examples it is nearest to."""
        return explain(self.judge(), image, checked_threshold(self.unknown_above))

    def suggest(self, images: Images, count: int = 20) -> list[Suggestion]:
        """The images whose labels would help most, the most helpful first."""
        return suggest(self.judge(), self.embed(images), count, checked_threshold(self.unknown_above))

    def evaluate(self, images: Images | None = None, labels: Iterable[object] | None = None) -> Evaluation:
        """On labelled images, a folder of class folders or a CSV. Without any, on the examples in turn."""
        if images is None:
            return evaluate_held_out(self.judge(), checked_threshold(self.unknown_above))
        if labels is None and isinstance(images, str | os.PathLike):
            images, labels = zip(*read_examples(Path(images).expanduser()), strict=True)
        return evaluate_on(self.judge(), _paired(images, labels), checked_threshold(self.unknown_above))

    def locate(self, folder: Location) -> Self:
        """Say where a saved classifier's examples are, so that reports and explanations can show them."""
        judge = self.judge()
        self._examples = judge.examples = located(judge.model, self._examples, Path(folder).expanduser())
        return self

    def judge(self) -> Judge:
        """What is fitted to the present examples. It never changes: an edit makes another."""
        if self._judge is None:
            self._judge = Judge(self._fitted(), self._examples, self._saved_head)
        return self._judge

    def __getstate__(self) -> tuple[dict[str, Any], saved.Contents | None]:
        """For worker processes, which open the backbone for themselves."""
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return public, self._contents() if self._model else None

    def __setstate__(self, state: tuple[dict[str, Any], saved.Contents | None]) -> None:
        public, contents = state
        vars(self).update(vars(Classifier()) | public)
        if contents:
            self.backbone = None if contents.run else self.backbone  # a run travels with the classifier
            self._restore(contents)

    def _contents(self) -> saved.Contents:
        model, threshold = self._fitted(), checked_threshold(self.unknown_above)
        head = self.judge().head if model.adapts else {}
        limit = threshold if threshold < math.inf else None
        return saved.Contents(model.settings, self._examples, limit, head, pack_run(model.backbone))

    def _restore(self, contents: saved.Contents) -> Self:
        settings, examples, _, head, run = contents
        self.backbone = self.backbone or (unpack_run(run, settings.backbone) if run else settings.backbone)
        self._model = Model.restore(settings, self.backbone, self.device, self.precision, self.cache)
        self._keep(examples)._saved_head = head
        return self

    def _rows(self, images: Images) -> Iterator[np.ndarray]:
        if isinstance(images, str | os.PathLike) and Path(images).is_dir():
            raise FewsightError(
                f"{images} is a folder. Use classify, which gives each image's path with its label."
            )
        for embedded, verdict in self.judge().stream(self._fitted().encode(each_image(images))):
            if embedded.error:
                raise embedded.error
            yield verdict.probabilities

    def _learn(self, model: Model, known: list[Example], pairs: list[tuple[ImageInput, Label]]) -> Self:
        """Nothing changes unless all of this succeeds."""
        classes_of([*(example.label for example in known), *(label for _, label in pairs)])
        model.check_room(len(known) + len(pairs))
        model = replace(model, preprocessing=model.preprocessing.fitted_to(image for image, _ in pairs))
        new, skipped = learn(model, known, pairs)
        self._keep(combined(known, new))
        self._model, self.skipped_ = model, skipped
        return self

    def _keep(self, examples: list[Example]) -> Self:
        classes = classes_of(example.label for example in examples)
        if len(classes) == 1:
            advice = " It needs five examples to do that well." if len(examples) < 5 else ""
            warn(f"There is only one class, '{classes[0]}': `unknown` says if an image is like it.{advice}")
        self.classes_ = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        self._examples, self._saved_head, self._judge = examples, {}, None
        return self

    def _known(self, label: object) -> Label:
        self._fitted()
        classes = {str(known): known for known in self.classes_.tolist()}
        check_name("class", str(label), classes)
        return classes[str(label)]

    def _fitted(self) -> Model:
        if self._model is None:
            raise FewsightError("This classifier has no examples yet: call fit, from_folder or load first.")
        return self._model


def _paired(images: Images, labels: Iterable[object] | None) -> list[tuple[ImageInput, Label]]:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise FewsightError(f"Give a list with one label for each image, not {labels!r}.")
    pictures, names = list(each_image(images)), [as_label(label) for label in labels]
    if not pictures or len(pictures) != len(names):
        raise FewsightError(f"Give some images and one label for each, not {len(pictures)} and {len(names)}.")
    return list(zip(pictures, names, strict=True))
