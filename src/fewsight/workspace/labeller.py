"""A fitted classifier that the server's threads share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fewsight.classifier import Prediction
from fewsight.classifier.analysis.explanation import Explanation, explain
from fewsight.classifier.fitted import Fitted
from fewsight.features import Embedded
from fewsight.images import ImageInput
from fewsight.mps import mps_lock, under_mps_lock


class Labeller(NamedTuple):
    """Labels images for the server, making threads take turns on a device that needs that."""

    fitted: Fitted
    rough: Fitted | None = None  # it answers from the first backbone's features, until an image has the rest

    def embed_as_needed(self, images: Iterable[ImageInput]) -> Iterator[Embedded]:
        return under_mps_lock(self.fitted.embed_as_needed(images))

    def classify(self, images: Iterable[Embedded], top: int) -> Iterator[Prediction]:
        return under_mps_lock(self.fitted.classify_embedded(images, top))

    def explain(self, image: ImageInput) -> Explanation:
        with mps_lock():
            return explain(self.fitted, image)

    @property
    def looks_for_defects(self) -> bool:
        return self.fitted.good is not None
