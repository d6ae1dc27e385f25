"""A classifier as it is at one moment: images in, predictions out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fewsight.classifier.examples import Evidence, Example, Label
from fewsight.classifier.fitting import Fit
from fewsight.classifier.heads import Cascade
from fewsight.classifier.model import Model
from fewsight.classifier.prediction import Prediction
from fewsight.features import Embedded
from fewsight.features.embedder import IMAGES_AT_ONCE, readable
from fewsight.images import ImageInput, path_of
from fewsight.streams import batchwise, paired
from fewsight.threads import beside_the_encoder

# An image, its probabilities in the order of `classes`, and its novelty. If it is unreadable, it has neither.
Scored = tuple[Embedded, np.ndarray, float]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted classifier's state, ready to label images.

    It never changes, so any thread may use it while the classifier that it came from is edited.
    """

    model: Model
    evidence: Evidence
    fit: Fit
    unknown_above: float

    @cached_property
    def classes(self) -> list[Label]:
        return sorted(self.fit.classes)

    @cached_property
    def columns(self) -> np.ndarray:
        """Give each class's column in the heads. They are in another order after a rename."""
        return np.array(sorted(range(len(self.classes)), key=self.fit.classes.__getitem__))

    @property
    def examples(self) -> list[Example]:
        return self.evidence.examples

    def careful(self) -> Self:
        """Give a copy in which the careful head answers for every image."""
        return replace(self, fit=replace(self.fit, cascade=Cascade(self.fit.cascade.careful)))

    def classify(self, images: Iterable[ImageInput], top: int = 1) -> Iterator[Prediction]:
        return self.classify_embedded(self.embed_as_needed(images), top)

    def classify_embedded(self, images: Iterable[Embedded], top: int = 1) -> Iterator[Prediction]:
        return (self.prediction(scored, top) for scored in self.score(images))

    def embed(self, images: Iterable[ImageInput]) -> Iterator[Embedded]:
        """Give each image all its features, which then serve after any edit."""
        return self.model.embedder.embed(images)

    def embed_as_needed(self, images: Iterable[ImageInput]) -> Iterator[Embedded]:
        """Give each image only the features that the present heads need of it."""

        def passes_on(batch: list[Embedded]) -> np.ndarray:
            with beside_the_encoder():
                return self.fit.cascade.passes_on([image.features for image in batch])

        return self.model.embedder.embed(images, needs_all=passes_on if self.fit.cascade.quick else None)

    def score(self, images: Iterable[Embedded]) -> Iterator[Scored]:
        def answers(batch: list[Embedded]) -> Iterable[tuple[np.ndarray, float]]:
            with beside_the_encoder():
                probabilities, novelty = self.fit.cascade.answer([image.features for image in batch])
            return zip(probabilities[:, self.columns], novelty.tolist(), strict=True)

        for image, answer in paired(images, readable, batchwise(answers, IMAGES_AT_ONCE)):
            yield (image, *answer) if answer else (image, np.zeros(0), np.nan)

    def prediction(self, scored: Scored, top: int = 1) -> Prediction:
        image, probabilities, novelty = scored
        if image.error:
            return Prediction(path=path_of(image.source), error=image.error.cause)
        ranked = np.argsort(-probabilities, kind="stable")[:top]
        (label, confidence), *rest = ((self.classes[i], float(probabilities[i])) for i in ranked)
        return Prediction(
            path=path_of(image.source),
            label=label,
            confidence=confidence,
            novelty=novelty,
            unknown=novelty > self.unknown_above,
            runners_up=tuple(rest),
        )
