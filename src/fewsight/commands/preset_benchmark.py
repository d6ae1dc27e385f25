"""The classifier that `fewsight predict` makes, as a row of `fewsight benchmark`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from fewsight.classifier.examples import Evidence, Example
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.learning import with_names
from fewsight.classifier.model import Placement, create_model
from fewsight.errors import FewsightError
from fewsight.features import Embedded
from fewsight.images import ImageInput
from fewsight.methods.registry import DEFAULT_METHOD
from fewsight.progress import track


class PresetClassifier:
    """Fits a preset's classifier to each episode, from features that are computed once and kept in memory."""

    def __init__(self, preset: str, transform: str | None, placement: Placement, reads_names: bool) -> None:
        self._model = create_model(DEFAULT_METHOD, {}, preset, transform, placement)
        if reads_names and not self._model.embedder.text_extractor:
            raise FewsightError(
                f"{self._model.settings.backbone} cannot read class names. Leave out --class-names, "
                "or choose the preset balanced or best."
            )
        self.preset, self.reads_names = preset, reads_names
        self.backbones = [extractor.backbone for extractor in self._model.embedder.extractors]
        self._embedded: dict[int, Embedded] = {}
        self._names = Evidence()

    @property
    def settings(self) -> dict[str, Any]:
        """Give the preprocessing and the hardware, as a record has them."""
        extractors = self._model.embedder.extractors
        sizes = {"backbone_sizes": [extractor.size for extractor in extractors]}
        return asdict(self._model.preprocessing) | asdict(extractors[0].hardware) | sizes

    def prepare(
        self, images: Mapping[int, ImageInput], examples: Collection[int], names: Sequence[str]
    ) -> None:
        model = self._model = self._model.with_preprocessing(
            self._model.preprocessing.fitted_to(images.values())
        )
        for numbers, copies in (
            (sorted(examples), model.scoring.copies_for(1)),
            (sorted(images.keys() - set(examples)), 1),
        ):
            stream = model.embedder.embed((images[number] for number in numbers), copies)
            for number, image in zip(numbers, track(stream, "Encoding", len(numbers)), strict=True):
                if image.error:
                    raise image.error
                self._embedded[number] = image
        if self.reads_names:
            self._names = with_names(model, Evidence([self._example(min(examples), n) for n in names]), {})

    def fit(self, numbers: np.ndarray, names: Sequence[str]) -> Callable[[np.ndarray], list[Any]]:
        known = self._names
        evidence = Evidence(
            list(map(self._example, numbers, names)),
            names={name: known.names[name] for name in names if name in known.names},
            named_feature=known.named_feature,
        )
        # As in any small job, the careful head answers for every image.
        fitted = Fitted(self._model, evidence, self._model.fit(evidence), np.inf).careful()
        return lambda queries: [
            prediction.label for prediction in fitted.classify_embedded(self._embedded[n] for n in queries)
        ]

    def _example(self, number: int, name: str) -> Example:
        return Example(name, None, self._embedded[number].digest, self._embedded[number].features)
