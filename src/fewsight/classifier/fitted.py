"""A classifier as it is at one moment: images in, predictions out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fewsight.classifier.examples import Evidence, Example, Label
from fewsight.classifier.fit import Fit
from fewsight.classifier.heads import Cascade
from fewsight.classifier.model import Model
from fewsight.classifier.prediction import Prediction
from fewsight.errors import FewsightError
from fewsight.features import Embedded
from fewsight.features.embedder import IMAGES_AT_ONCE, FeatureSource, readable
from fewsight.features.patches import PATCHES, PatchExtractor, patch_extractor
from fewsight.images import ImageInput, path_of
from fewsight.streams import batchwise, paired
from fewsight.threads import beside_the_encoder


class Scored(NamedTuple):
    """An image with its `Answers`, in the order of `Fitted.classes`. If it is unreadable, it has none."""

    image: Embedded
    probabilities: np.ndarray = np.zeros(0)
    novelty: float = np.nan
    confidences: np.ndarray = np.zeros(0)
    defect: float | None = None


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

    @property
    def good(self) -> Label | None:
        """Give the class of good parts, if this classifier looks for defects."""
        return self.fit.classes[self.fit.defects.good] if self.fit.defects else None

    @cached_property
    def patch_extractors(self) -> tuple[PatchExtractor, ...]:
        head = self.fit.defects
        return (patch_extractor(self.model.embedder.extractors[0], head.size),) if head else ()

    def careful(self) -> Self:
        """Give a copy in which the careful head answers for every image."""
        return replace(self, fit=replace(self.fit, cascade=Cascade(self.fit.cascade.careful)))

    def quick(self) -> Self | None:
        """Give a copy that answers from the first backbone's descriptors alone, if there can be one."""
        embedder, cascade = self.model.embedder, self.fit.cascade
        if len(embedder.extractors) > 1 and not cascade.quick:
            return None
        model = replace(self.model, embedder=embedder.first_alone())
        fit = replace(self.fit, cascade=Cascade(cascade.quick or cascade.careful), defects=None)
        return replace(self, model=model, fit=fit)

    def needs_more(self, images: Sequence[Embedded]) -> np.ndarray:
        """Tell which images lack features that the present heads need. All must have the first backbone's."""
        lacks = np.array([not self.model.embedder.is_complete(image) for image in images], bool)
        if lacks.any():
            lacks &= self.fit.cascade.passes_on([image.features for image in images])
        return lacks | np.array(
            [bool(self.fit.defects) and PATCHES not in image.features for image in images], bool
        )

    def classify(self, images: Iterable[ImageInput], top: int = 1) -> Iterator[Prediction]:
        return self.classify_embedded(self.embed_as_needed(images), top)

    def classify_embedded(
        self, images: Iterable[Embedded], top: int = 1, batch: int = IMAGES_AT_ONCE
    ) -> Iterator[Prediction]:
        return (self.prediction(scored, top) for scored in self.score(images, batch))

    def embed(self, images: Iterable[ImageInput]) -> Iterator[Embedded]:
        """Give each image all its features, which then serve after any edit that keeps the good class."""
        return self.model.embedder.embed(images, more=self.patch_extractors)

    def embed_as_needed(
        self, images: Iterable[ImageInput], more: Sequence[FeatureSource] = ()
    ) -> Iterator[Embedded]:
        """Give each image only the features that the present heads need of it, and these further ones."""

        def passes_on(batch: list[Embedded]) -> np.ndarray:
            with beside_the_encoder():
                return self.fit.cascade.passes_on([image.features for image in batch])

        needs_all = passes_on if self.fit.cascade.quick else None
        return self.model.embedder.embed(images, needs_all=needs_all, more=[*self.patch_extractors, *more])

    def score(self, images: Iterable[Embedded], batch: int = IMAGES_AT_ONCE) -> Iterator[Scored]:
        for image, scored in paired(images, readable, batchwise(self._scored, batch)):
            yield scored or Scored(image)

    def prediction(self, scored: Scored, top: int = 1) -> Prediction:
        image = scored.image
        if image.error:
            return Prediction(path=path_of(image.source), error=image.error.cause)
        ranked = (-scored.probabilities).argsort(kind="stable")[:top]
        labels = map(self.classes.__getitem__, ranked.tolist())
        (label, confidence), *rest = zip(labels, scored.confidences[ranked].tolist(), strict=True)
        return Prediction(
            path=path_of(image.source),
            label=label,
            confidence=confidence,
            novelty=scored.novelty,
            unknown=scored.novelty > self.unknown_above,
            defect=scored.defect,
            runners_up=tuple(rest),
        )

    def _scored(self, images: list[Embedded]) -> Iterator[Scored]:
        features, patches = [image.features for image in images], None
        if self.fit.defects:
            if not all(PATCHES in each for each in features):
                raise FewsightError("This classifier now looks for defects, so embed the images again.")
            patches = [each[PATCHES][0] for each in features]
        with beside_the_encoder():
            answers = self.fit.answers(*self.fit.cascade.answer(features), patches)
        return map(
            Scored,
            images,
            answers.probabilities[:, self.columns],
            answers.novelty.tolist(),
            answers.confidences[:, self.columns],
            [None] * len(images) if patches is None else answers.defect.tolist(),
        )
