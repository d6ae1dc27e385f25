"""Which unlabelled images to label next. It needs no examples to start from."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewsight.classifier.fitted import Fitted, Scored
from fewsight.classifier.prediction import Prediction
from fewsight.classifier.scoring import at_most
from fewsight.classifier.tuning import BY_BACKBONE_COUNT, SuggestionTuning
from fewsight.errors import FewsightError
from fewsight.features import Embedded, stacked
from fewsight.images import ImageInput, UnreadableImage, known_as
from fewsight.methods.auto import mixture
from fewsight.methods.descriptors import normalised

MOST_CANDIDATES = 2000
MOST_ANSWERED = 1000  # that are weighed beside the candidates
LEVELLED_OFF_BELOW = 0.02  # the share of the labels that the latest answers changed


class Suggestion(NamedTuple):
    image: ImageInput  # as it was given
    prediction: Prediction | None  # None while there are no classes
    benefit: float  # the share of the remaining doubt about all the images that its label should remove


class Effect(NamedTuple):
    """What the latest answers did to the labels of the other images."""

    answers: int
    changed: float  # the share of the images that got another label
    new_classes: int

    @property
    def has_levelled_off(self) -> bool:
        return self.changed < LEVELLED_OFF_BELOW and not self.new_classes


class Suggestions(list[Suggestion]):
    effect: Effect | None = None  # of the latest answers
    unreadable: Sequence[UnreadableImage] = ()  # among the images that were looked at


def check_count(count: int) -> None:
    if not 1 <= count <= MOST_CANDIDATES:
        raise FewsightError(f"The count must be from 1 to {MOST_CANDIDATES}, not {count}.")


def suggest(
    fitted: Fitted | None,
    images: Iterable[Embedded],
    count: int,
    dismissed: Iterable[Embedded] = (),
    tuning: SuggestionTuning = SuggestionTuning(),  # noqa: B008 (it is frozen)
) -> list[Suggestion]:
    """Pick, one by one, the image that tells most about the others, given the answers and picks before it.

    So the list is varied, and goes first to large groups of images that nobody has looked at.
    dismissed: images that were answered with "none of these".
    """
    check_count(count)
    answered = {each.digest: each.features for each in (*(fitted.examples if fitted else ()), *dismissed)}
    answered.pop("", None)  # an unreadable image
    if not (pool := _pool(images, answered)):
        return []
    scored = _scored(fitted, pool)
    doubts = np.array([tuning.floor + (doubt(each) if each else 0) for each in scored], np.float32)

    known = [answered[digest] for digest in at_most(MOST_ANSWERED, np.array(sorted(answered)))]
    covariance = _kernel([*known, *(image.features for image in pool)], tuning)
    told, rest = slice(len(known)), slice(len(known), None)
    noisy = covariance[told, told] + tuning.noise * np.eye(len(known), dtype=np.float32)
    covariance = covariance[rest, rest] - covariance[rest, told] @ np.linalg.solve(
        noisy, covariance[told, rest]
    )

    total, is_open, picks = doubts @ covariance.diagonal() + 1e-12, np.ones(len(pool), bool), []
    for _ in range(min(count, len(pool))):
        gains = np.square(covariance) @ doubts / (covariance.diagonal() + tuning.noise)
        best = int(np.where(is_open, gains, -1).argmax())
        prediction = fitted.prediction(own) if fitted and (own := scored[best]) else None
        picks.append(Suggestion(pool[best].source, prediction, float(gains[best] / total)))
        covariance -= np.outer(covariance[best], covariance[best] / (covariance[best, best] + tuning.noise))
        is_open[best] = False
    return picks


def doubt(scored: Scored) -> float:
    """Measure from 0 to 1 how much an image needs a label. A novel one may be of a class not yet met."""
    return max(1 - float(scored.probabilities.max()), 0.5 * min(max(scored.novelty, 0), 2) - 0.25)


def latest_effect(fitted: Fitted, images: Sequence[Embedded], latest: Iterable[str] = ()) -> Effect | None:
    """Label the images with and without the latest answers. None if there are too few answers to tell.

    latest: their digests. Default: the picked examples that were added last, two for each class or ten.
    """
    picked = [example.digest for example in fitted.examples if example.is_picked]
    digests = set(latest) or set(picked[-max(10, 2 * len(fitted.classes)) :])
    earlier = fitted.evidence.with_examples([e for e in fitted.examples if e.digest not in digests])
    pool = _pool(images, {example.digest: example.features for example in fitted.examples})
    if not (digests and earlier.examples and pool):
        return None
    earlier = replace(earlier, unlabelled={}).tidied()
    before = replace(fitted, evidence=earlier, fit=fitted.model.fit(earlier))
    then, now = (
        [each.classes[s.probabilities.argmax()] for s in _scored(each, pool) if s]
        for each in (before, fitted)
    )
    changed = np.mean([old != new for old, new in zip(then, now, strict=True)]) if then and now else 1
    answers = len(fitted.examples) - len(earlier.examples)
    return Effect(answers, float(changed), len(fitted.classes) - len(before.classes))


def _pool(images: Iterable[Embedded], answered: Mapping[str, object]) -> list[Embedded]:
    """List the pictures that can be asked about, each once, in an order that is fixed by content."""
    unanswered = (
        image for image in images if not image.error and known_as(image.digest, answered) not in answered
    )
    kept = heapq.nsmallest(MOST_CANDIDATES, unanswered, key=lambda image: image.digest)
    return list({image.digest: image for image in reversed(kept)}.values())


def _scored(fitted: Fitted | None, pool: list[Embedded]) -> Sequence[Scored | None]:
    """Score the images with the best head that their features allow."""
    if fitted:
        has_all = all(fitted.model.embedder.is_complete(image) for image in pool)
        if head := fitted if has_all else fitted.quick():
            return list(replace(head, fit=replace(head.fit, defects=None)).score(pool, batch=256))
    return [None] * len(pool)


def _kernel(images: Sequence[Mapping[str, np.ndarray]], tuning: SuggestionTuning) -> np.ndarray:
    """Measure how alike the images are, as (images, images): directly, and through chains of neighbours."""
    shared = set.intersection(*(set(features) for features in images))
    blend = BY_BACKBONE_COUNT[1 + any("/" in name for name in shared)].blend
    views = [(view, blend.one_shot_blend[title] / sum(view.values())) for title, view in blend.views.items()]
    direct = np.zeros((len(images), len(images)), np.float32)
    for name, weight in mixture(views).items():
        if name in shared:
            (points,) = normalised(stacked(images, [name])).values()
            points -= points.mean(0)
            direct += points @ points.T * np.float32(weight / (points.var(0).sum() + 1e-9))
    direct = _standardised(direct)

    # Label spreading (Zhou et al., 2004) on the graph of nearest neighbours.
    cosines, rows = (
        _cosines(direct) - 3 * np.eye(len(direct), dtype=np.float32),
        np.arange(len(direct))[:, None],
    )
    neighbours = np.argsort(-cosines, axis=1)[:, : round(tuning.neighbours)]
    graph = np.zeros_like(direct)
    graph[rows, neighbours] = cosines[rows, neighbours].clip(min=0)
    graph += graph.T
    degrees = np.sqrt(graph.sum(1) + 1e-9)
    spreading = np.linalg.inv(
        np.eye(len(graph), dtype=np.float32) - tuning.reach * graph / degrees / degrees[:, None]
    )
    spread = _standardised(_cosines(spreading @ direct @ spreading))
    kernel = (1 - tuning.spread_share) * direct + tuning.spread_share * spread
    # Outliers lie far from all else, and would otherwise draw the picks.
    lengths = (kernel.diagonal() + 1e-9) ** (tuning.levelling / 2)
    return kernel / lengths / lengths[:, None]


def _standardised(kernel: np.ndarray) -> np.ndarray:
    centred = kernel - kernel.mean(0) - kernel.mean(1, keepdims=True) + kernel.mean()
    return centred / (centred.diagonal().mean() + 1e-9)


def _cosines(kernel: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(kernel.diagonal().clip(min=1e-9))
    return kernel / lengths / lengths[:, None]
