"""All that is fitted to a set of examples: features in, probabilities and novelty out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fewsight.batches import batched
from fewsight.classifier.arguments import path_of
from fewsight.classifier.confidence import fitted_sharpness, lead, prior_sharpness, softmax
from fewsight.classifier.examples import Example, classes_of
from fewsight.classifier.model import Embedded, Model
from fewsight.classifier.novelty import Novelty
from fewsight.classifier.prediction import Prediction
from fewsight.methods import Method, Scorer
from fewsight.methods.auto import Auto, Blend
from fewsight.threads import beside_the_encoder, one_blas_thread

IMAGES_SCORED_AT_ONCE = 16
EXAMPLES_FOR_LEAD, EXAMPLES_FOR_CALIBRATION = 32, 400
EXAMPLES_WORTH_THREADS = 1000
FOLDS = 5
GROWTH_POWER = 0.85  # adapting widens the examples' own lead a little more than other images'


class Verdict(NamedTuple):
    probabilities: np.ndarray  # (N,)
    novelty: float


NO_VERDICT = Verdict(np.zeros(0), np.nan)  # for an image that could not be read


class Judge:
    def __init__(self, model: Model, examples: Sequence[Example], head: Mapping[str, np.ndarray]) -> None:
        """head: the weights that adapting to these examples gave before, if any."""
        self.model, self.examples = model, examples
        self.classes = classes_of(example.label for example in examples)
        index = {label: number for number, label in enumerate(self.classes)}
        self.labels = np.array([index[example.label] for example in examples])
        copies = min(len(example.features[0]) for example in examples)
        with one_blas_thread(len(examples) * copies < EXAMPLES_WORTH_THREADS):
            self.blend = Blend(np.stack([example.features[0][:copies] for example in examples]), self.labels)
        self.novelty = Novelty(self.blend, self.labels)

        self.method: Method = self._adapted(head) if model.adapts else model.method
        self.scorer: Scorer = self.blend if self._is_auto else self.method.fit(self._features, self.labels)
        self.sharpness = self._calibrated()

    def stream(self, images: Iterable[Embedded]) -> Iterator[tuple[Embedded, Verdict]]:
        for batch in batched(images, IMAGES_SCORED_AT_ONCE):
            readable = [image for image in batch if not image.error]
            verdicts = iter(self._verdicts(readable) if readable else ())
            yield from ((image, NO_VERDICT if image.error else next(verdicts)) for image in batch)

    def predictions(self, images: Iterable[Embedded], unknown_above: float, top: int) -> Iterator[Prediction]:
        return (self.prediction(*pair, unknown_above, top) for pair in self.stream(images))

    def prediction(self, image: Embedded, verdict: Verdict, unknown_above: float, top: int = 1) -> Prediction:
        if image.error:
            return Prediction(path=path_of(image.source), error=image.error.cause)
        ranked = np.argsort(-verdict.probabilities, kind="stable")[:top]
        (label, confidence), *rest = ((self.classes[i], float(verdict.probabilities[i])) for i in ranked)
        return Prediction(
            path=path_of(image.source),
            label=label,
            confidence=confidence,
            novelty=verdict.novelty,
            unknown=verdict.novelty > unknown_above,
            runners_up=tuple(rest),
        )

    @property
    def head(self) -> dict[str, np.ndarray]:
        method: Any = self.method
        parameters = method.head_parameters() if self.model.adapts else {}
        return {name: value.numpy(force=True) for name, value in parameters.items()}

    @cached_property
    def checkable(self) -> np.ndarray:
        """The examples whose class is still known without them."""
        return np.flatnonzero(np.bincount(self.labels)[self.labels] > 1)

    def held_out_probabilities(self) -> np.ndarray:
        """For each of the checkable examples."""
        return softmax(self.sharpness * self._held_out_scores(self.checkable))

    def _calibrated(self) -> float:
        """The factor from scores to logits."""
        classes, some = len(self.classes), _spread_over(self.checkable, EXAMPLES_FOR_CALIBRATION)
        prior = prior_sharpness(classes, len(self.labels) / classes, self.blend.spreads[0])
        return fitted_sharpness(
            prior / self._lead(self.scorer), self._held_out_scores(some), self.labels[some]
        )

    def _lead(self, scorer: Scorer) -> float:
        with one_blas_thread():
            return lead(scorer(self._features[_spread_over(np.arange(len(self.labels)), EXAMPLES_FOR_LEAD)]))

    def _held_out_scores(self, rows: np.ndarray) -> np.ndarray:
        """(len(rows), N) for some of the checkable examples, each scored by a fit that lacks it.

        An adapted head has seen them all, so here the head is as it was before adapting, and its scores
        are only brought to the adapted head's scale.
        """
        if self._is_auto:
            return self.blend.held_out_scores[rows]
        scores, folds = np.zeros((len(rows), len(self.classes))), _place_in_class(self.labels) % FOLDS
        for fold in np.unique(folds[rows]):
            kept = (folds != fold) | ~np.isin(np.arange(len(folds)), self.checkable)
            scorer = self.model.method.fit(self._features[kept], self.labels[kept])
            for batch in batched(np.flatnonzero(folds[rows] == fold), IMAGES_SCORED_AT_ONCE):
                scores[batch] = scorer(self._features[rows[batch]])
        if self.model.adapts and len(rows):
            growth = self._lead(self.scorer) / self._lead(self.model.method.fit(self._features, self.labels))
            scores *= growth**GROWTH_POWER
        return scores

    def _verdicts(self, images: Sequence[Embedded]) -> Iterator[Verdict]:
        descriptors, own = (np.stack([image.features[part][0] for image in images]) for part in (0, -1))
        with beside_the_encoder():
            novelty, scores = self.novelty(self.blend.embed(descriptors)), self.scorer(own)
        return map(Verdict, softmax(self.sharpness * scores), novelty.tolist())

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.model.method, Auto)

    @cached_property
    def _features(self) -> np.ndarray:
        return np.stack([example.features[-1][0] for example in self.examples])

    def _adapted(self, head: Mapping[str, np.ndarray]) -> Method:
        from fewsight.training.adaptation import adapted

        members: list[list[Example]] = [[] for _ in self.classes]
        for example, label in zip(self.examples, self.labels, strict=True):
            members[label].append(example)
        classes = [
            [e.features[-1][0] for e in each] if len(each) > 1 else list(each[0].features[-1])
            for each in (sorted(each, key=lambda example: example.digest) for each in members)
        ]
        return adapted(self.model.name, self.model.method, classes, head)


def _spread_over(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else np.random.RandomState(0).choice(rows, most, replace=False)


def _place_in_class(labels: np.ndarray) -> np.ndarray:
    order = np.argsort(labels, kind="stable")
    return (np.arange(len(labels)) - np.searchsorted(labels[order], labels[order]))[np.argsort(order)]
