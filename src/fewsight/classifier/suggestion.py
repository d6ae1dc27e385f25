"""Which unlabelled images to label next."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fewsight.classifier.judge import Judge, Verdict
from fewsight.classifier.model import Embedded
from fewsight.classifier.prediction import Prediction
from fewsight.errors import FewsightError, warn
from fewsight.images import ImageInput, known_as

MOST_CANDIDATES = 2000  # of a larger folder, the most doubtful


class Suggestion(NamedTuple):
    image: ImageInput  # as it was given
    prediction: Prediction
    benefit: float  # the share of the remaining doubt about all the images that its label should remove


class _Candidate(NamedTuple):
    doubt: float
    image: Embedded
    verdict: Verdict


def suggest(judge: Judge, images: Iterable[Embedded], count: int, unknown_above: float) -> list[Suggestion]:
    """Pick, one by one, the image that tells most about the doubtful ones, given the picks before it.

    So the list is varied, and does not fill up with outliers or with copies of one hard picture.
    """
    if not 1 <= count <= MOST_CANDIDATES:
        raise FewsightError(f"The count must be from 1 to {MOST_CANDIDATES}, not {count}.")
    known = {example.digest for example in judge.examples}

    def candidates() -> Iterable[_Candidate]:
        for image, verdict in judge.stream(images):
            if image.error:
                warn(str(image.error))
            elif known_as(image.digest, known) not in known:
                # Confidence assumes a known class, so it says too little of an image that may be of none.
                doubt = max(1 - verdict.probabilities.max(), 0.5 * (verdict.novelty > unknown_above), 1e-3)
                yield _Candidate(doubt, image._replace(features=image.features[:1]), verdict)

    doubtful = heapq.nlargest(MOST_CANDIDATES, candidates(), key=lambda candidate: candidate.doubt)
    pool = list({candidate.image.digest: candidate for candidate in reversed(doubtful)}.values())
    if not pool:
        return []
    doubts = np.array([candidate.doubt for candidate in pool], np.float32)
    ridge = judge.blend.ridge
    covariance = ridge.covariance(judge.blend.embed(np.stack([c.image.features[0][0] for c in pool])))
    total, is_open, picks = doubts @ covariance.diagonal(), np.ones(len(pool), bool), []
    for _ in range(min(count, len(pool))):
        gains = np.square(covariance) @ doubts / (covariance.diagonal() + ridge.penalty)
        best = int(np.where(is_open, gains, -1).argmax())
        _, image, verdict = pool[best]
        prediction = judge.prediction(image, verdict, unknown_above)
        picks.append(Suggestion(image.source, prediction, float(gains[best] / total)))
        covariance -= np.outer(covariance[best], covariance[best] / (covariance[best, best] + ridge.penalty))
        is_open[best] = False
    return picks
