"""Show it a few pictures of each class, and it labels the rest."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from fewsight.batches import batched
from fewsight.classifier import saved
from fewsight.classifier.arguments import Images, each_image, path_of, with_folders_opened
from fewsight.classifier.confidence import fit_probabilities
from fewsight.classifier.embedded_run import pack_run, unpack_run
from fewsight.classifier.examples import Example, Label, as_label, classes_of, combined, find_example
from fewsight.classifier.model import Model
from fewsight.classifier.prediction import Prediction
from fewsight.encoder import DEFAULT_BACKBONE
from fewsight.errors import FewsightError, check_name, warn
from fewsight.images import ImageInput, UnreadableImage, read_examples

IMAGES_SCORED_AT_ONCE = 16

Location = str | os.PathLike[str]
Outcome = np.ndarray | UnreadableImage  # an image's probabilities, or why it has none


class Classifier:
    """An image is a path, a PIL image, an array or an encoded file's bytes. A label is text or a number.

    `method` and `transform` default to "auto" and "whole", or to those of a training run given as backbone.
    After fitting, `classes_` holds the labels in order, and `skipped_` the examples that could not be read.
    """

    classes_: np.ndarray
    skipped_: list[UnreadableImage]

    def __init__(
        self,
        method: str | None = None,
        backbone: Location = DEFAULT_BACKBONE,
        *,
        options: Mapping[str, Any] | None = None,
        transform: Literal["whole", "crop"] | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self.method, self.backbone, self.options = method, backbone, options
        self.transform, self.device, self.precision = transform, device, precision
        self._model: Model | None = None
        self._examples: list[Example] = []
        self._probabilities: Callable[[np.ndarray], np.ndarray] | None = None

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
    ) -> Self:
        """backbone: where its weights are now, if they were a local file that has moved."""
        settings, examples, run = saved.read(Path(path).expanduser())
        classifier = cls(
            settings.method,
            backbone or (unpack_run(run, settings.backbone) if run else settings.backbone),
            options=settings.options,
            transform=settings.preprocessing.transform,
            device=device,
            precision=precision,
        )
        classifier._model = Model.restore(settings, classifier.backbone, device, precision)
        classifier.skipped_ = []
        return classifier._keep(examples)

    def save(self, path: Location, *, keep_earlier: bool = False) -> None:
        """keep_earlier: copy aside a different classifier that is at this path."""
        model = self._fitted()
        contents = saved.Contents(model.settings, self._examples, pack_run(model.backbone))
        saved.write(Path(path).expanduser(), contents, keep_earlier)

    def fit(self, images: Images, labels: Iterable[object]) -> Self:
        """Forget any earlier examples and learn these."""
        pairs = _paired(images, labels)
        model = Model.create(
            self.method, self.options or {}, self.backbone, self.transform, self.device, self.precision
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

    def predict(self, images: Images) -> np.ndarray:
        """One label for each image. An unreadable image is an error; `classify` carries on past it."""
        best = [row.argmax() for row in self._rows(images)]
        return self.classes_[np.array(best, dtype=int)]

    def predict_proba(self, images: Images) -> np.ndarray:
        """(images, classes), with columns in the order of `classes_`."""
        return np.array(list(self._rows(images))).reshape(-1, len(self.classes_))

    def classify(self, images: Images, top: int = 1) -> Iterator[Prediction]:
        """Stream one record for each image, going into folders. top: how many labels to rank."""
        if top < 1:
            raise FewsightError(f"top must be at least 1, not {top}.")
        scored = self._scored(with_folders_opened(images))
        classes = self.classes_.tolist()

        def record(image: ImageInput, row: Outcome) -> Prediction:
            path = path_of(image)
            if isinstance(row, UnreadableImage):
                return Prediction(path=path, error=row.cause)
            (label, confidence), *rest = (
                (classes[i], float(row[i])) for i in np.argsort(-row, kind="stable")[:top]
            )
            return Prediction(path=path, label=label, confidence=confidence, runners_up=tuple(rest))

        return (record(*pair) for pair in scored)

    def _rows(self, images: Images) -> Iterator[np.ndarray]:
        if isinstance(images, str | os.PathLike) and Path(images).is_dir():
            raise FewsightError(
                f"{images} is a folder. Use classify, which gives each image's path with its label."
            )
        for _, row in self._scored(each_image(images)):
            if isinstance(row, UnreadableImage):
                raise row
            yield row

    def _scored(self, images: Iterable[ImageInput]) -> Iterator[tuple[ImageInput, Outcome]]:
        model = self._fitted()
        if self._probabilities is None:
            index = {label: number for number, label in enumerate(self.classes_.tolist())}
            features = np.stack([example.features for example in self._examples])
            labels = np.array([index[example.label] for example in self._examples])
            self._probabilities = fit_probabilities(model.method, features, labels)
        # Bound now, so that an edit during the stream cannot pair new scores with old class names.
        probabilities = self._probabilities

        def stream() -> Iterator[tuple[ImageInput, Outcome]]:
            for batch in batched(model.encode(images), IMAGES_SCORED_AT_ONCE):
                readable = [encoded.features[0] for encoded in batch if not encoded.error]
                rows = iter(probabilities(np.stack(readable)) if readable else ())
                yield from ((encoded.source, encoded.error or next(rows)) for encoded in batch)

        return stream()

    def _learn(self, model: Model, known: list[Example], pairs: list[tuple[ImageInput, Label]]) -> Self:
        """Nothing changes unless all of this succeeds."""
        classes_of([*(example.label for example in known), *(label for _, label in pairs)])
        model.check_room(len(known) + len(pairs))
        model = replace(model, preprocessing=model.preprocessing.fitted_to(image for image, _ in pairs))
        new, skipped = model.learn(pairs)
        self._keep(combined(known, new))
        self._model, self.skipped_ = model, skipped
        return self

    def _keep(self, examples: list[Example]) -> Self:
        classes = classes_of(example.label for example in examples)
        if len(classes) == 1:
            warn(f"There is only one class, '{classes[0]}', so every image gets that label.")
        self.classes_ = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        self._examples, self._probabilities = examples, None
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


def _paired(images: Images, labels: Iterable[object]) -> list[tuple[ImageInput, Label]]:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise FewsightError(f"Give a list with one label for each image, not {labels!r}.")
    pictures, names = list(each_image(images)), [as_label(label) for label in labels]
    if not pictures or len(pictures) != len(names):
        raise FewsightError(f"Give some images and one label for each, not {len(pictures)} and {len(names)}.")
    return list(zip(pictures, names, strict=True))
