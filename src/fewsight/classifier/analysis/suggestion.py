"""Which unlabelled images to label next."""

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fewsight.classifier.fitted import Fitted, Scored
from fewsight.classifier.prediction import Prediction
from fewsight.errors import FewsightError, warn
from fewsight.features import Embedded, stacked
from fewsight.images import ImageInput, known_as
from fewsight.methods.auto import ONE_BACKBONE
from fewsight.methods.descriptors import normalised

MOST_CANDIDATES = 2000  # of a larger folder, the most doubtful


class Suggestion(NamedTuple):
    image: ImageInput  # as it was given
    prediction: Prediction
    benefit: float  # the share of the remaining doubt about all the images that its label should remove


def suggest(fitted: Fitted, images: Iterable[Embedded], count: int) -> list[Suggestion]:
    """Pick, one by one, the image that tells most about the doubtful ones, given the picks before it.

    So the list is varied, and does not fill up with outliers or with copies of one hard picture.
    """
    if not 1 <= count <= MOST_CANDIDATES:
        raise FewsightError(f"The count must be from 1 to {MOST_CANDIDATES}, not {count}.")
    known, space = {example.digest for example in fitted.examples}, fitted.fit.cascade.space
    needed = list(space.feature_map.scales) if space else [fitted.evidence.named_feature]

    def candidates() -> Iterator[Scored]:
        for image, probabilities, novelty in fitted.score(images):
            if image.error:
                warn(str(image.error))
            elif known_as(image.digest, known) not in known:
                yield image._replace(features={n: image.features[n] for n in needed}), probabilities, novelty

    def doubt(scored: Scored) -> float:
        # Confidence assumes a known class, so it says too little of an image that may be of none.
        _, probabilities, novelty = scored
        return max(1 - probabilities.max(), 0.5 * (novelty > fitted.unknown_above), 1e-3)

    doubtful = heapq.nlargest(MOST_CANDIDATES, candidates(), key=doubt)
    pool = list({scored[0].digest: scored for scored in reversed(doubtful)}.values())
    if not pool:
        return []
    features, doubts = [image.features for image, _, _ in pool], np.array(list(map(doubt, pool)), np.float32)
    if space:
        covariance, noise = space.uncertainty.covariance(space.points(features)), space.penalty
    else:  # no example has explained anything yet
        (points,) = normalised(stacked(features, needed)).values()
        points = (points - points.mean(0)) / np.sqrt(points.var(0).sum() + 1e-9)
        covariance, noise = points @ points.T + 1 / len(points), ONE_BACKBONE.penalty

    total, is_open, picks = doubts @ covariance.diagonal(), np.ones(len(pool), bool), []
    for _ in range(min(count, len(pool))):
        gains = np.square(covariance) @ doubts / (covariance.diagonal() + noise)
        best = int(np.where(is_open, gains, -1).argmax())
        picks.append(
            Suggestion(pool[best][0].source, fitted.prediction(pool[best]), float(gains[best] / total))
        )
        covariance -= np.outer(covariance[best], covariance[best] / (covariance[best, best] + noise))
        is_open[best] = False
    return picks
