"""A classifier as it was at one moment."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fewsight.classifier import Prediction
from fewsight.classifier.explanation import Explanation, explain
from fewsight.classifier.judge import Judge
from fewsight.classifier.model import Embedded
from fewsight.images import ImageInput
from fewsight.mps import mps_lock, under_mps_lock


class Labeller(NamedTuple):
    """Any thread may use it, even while the classifier that it came from is being edited."""

    judge: Judge
    unknown_above: float

    def embed(self, images: Iterable[ImageInput]) -> Iterator[Embedded]:
        return under_mps_lock(self.judge.model.encode(images))

    def classify(self, images: Iterable[Embedded], top: int) -> Iterator[Prediction]:
        return under_mps_lock(self.judge.predictions(images, self.unknown_above, top))

    def explain(self, image: ImageInput) -> Explanation:
        with mps_lock():
            return explain(self.judge, image, self.unknown_above)
