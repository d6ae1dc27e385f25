"""Find defects by comparing an image's patches with good parts', after AnomalyDINO (Damm et al., 2024)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewsight.classifier.conditions import USUAL_FALSE_ALARMS
from fewsight.classifier.tuning import DefectTuning
from fewsight.methods.groups import Groups

LEAST_DISTANCE = 1e-3  # below this, as between an example and itself, rounding decides
STEEPER = 9  # see `as_score`


@dataclass(frozen=True)
class DefectHead:
    """The head that tells how unlike the good parts an image's strangest patches are.

    An image's score is the logarithm of the mean distance of those patches, averaged over the depths.
    """

    good: int  # the good class's column
    size: int  # of the images, in pixels
    bank: np.ndarray  # all the good parts' patches: (depths, D, parts * M)
    smoothing: np.ndarray  # (M, M): it blurs the distances, since one odd patch is often chance
    worst: int  # how many patches make the score
    centre: float  # the score at which novelty is 0
    width: float  # from there to where novelty is 1
    even_score: float  # at which a defect is as likely as not
    slope: float  # of the log odds of a defect
    whole_image_weight: float  # of the novelty that the whole image has

    def distances(self, patches: Any, xp: Any = np) -> Any:
        """Give each patch's cosine distance from the nearest good patch, blurred, as (Q, depths, M)."""
        if xp is np:  # one image at a time, so that memory stays small and a batch changes no digit
            bank = self.bank.astype(np.float32)
            nearest = np.array([(own.astype(np.float32) @ bank).max(2) for own in patches], np.float64)
        else:
            nearest = xp.amax(patches @ self.bank, 3)
        return (1 - nearest) @ self.smoothing

    def score(self, patches: Any, whole_novelty: Any, xp: Any = np) -> Any:
        """Score images by their patches or, if that is higher, by the novelty of the whole image."""
        return xp.maximum(_score(self.distances(patches, xp), self.worst, xp), self.as_score(whole_novelty))

    def as_score(self, whole_novelty: Any) -> Any:
        """Put it on the patches' scale. Below the threshold it falls fast, so that patches do the ranking."""
        excess = self.whole_image_weight * whole_novelty - 1
        return self.even_score + (self.even_score - self.centre) * (excess + STEEPER * excess.clip(max=0))

    def novelty(self, scores: Any) -> Any:
        return (scores - self.centre) / self.width

    def odds(self, scores: Any) -> Any:
        """Give the log odds of a defect."""
        return self.slope * (scores - self.even_score)

    def map_of(self, patches: np.ndarray) -> np.ndarray:
        """Give one image's novelty patch by patch, as (rows, columns)."""
        scores = _score(self.distances([patches]).T, 1)  # each patch as if it were an image
        return self.novelty(scores).reshape(round(len(scores) ** 0.5), -1)


def fit_defect_head(
    parts: Sequence[np.ndarray],
    groups: Groups,
    spread: float,
    good: int,
    size: int,
    false_alarms: float,
    tuning: DefectTuning,
) -> tuple[DefectHead, np.ndarray]:
    """Fit the head to good parts' patches. Also give each part's novelty if it were left out.

    spread: the variance of the good parts' pooled descriptors.
    """
    from scipy.special import stdtrit

    unit, count = np.stack(parts).astype(np.float32), parts[0].shape[1]  # (parts, depths, M, D)
    smoothing, worst = _smoothing(count, tuning.blur), max(1, round(tuning.worst_share * count))

    def score(own: np.ndarray, others: np.ndarray, is_itself: bool = False) -> float:
        cosines = own @ _bank(others) - (2 * np.eye(count) if is_itself else 0)
        return float(_score((1 - cosines.max(2)) @ smoothing, worst))

    # A picture's patches differ from one another about as much as from those of the same part, moved a bit.
    # That gives a scale where there is one part, and a floor where the examples are too alike to be typical.
    within = np.array([score(own, own[None], is_itself=True) for own in unit])
    centre, squares = float(groups.mean(within)) + tuning.lone_excess, 0.0
    if len(groups) == 1:  # one burst, or parts so alike that only patches tell them apart
        groups = Groups.of_one_each(len(unit))
    held_out = np.array([centre])
    if len(groups) > 1:
        held_out = np.array(
            [score(own, unit[groups.numbers != g]) for own, g in zip(unit, groups.numbers, strict=True)]
        )
        capped = np.minimum(held_out, np.median(held_out) + 3 * tuning.usual_deviation)  # one may be faulty
        squares = len(groups) * float(groups.mean(np.square(capped - groups.mean(capped))))
        centre = max(float(groups.mean(capped)), float(groups.mean(within)) - tuning.floor_below)

    freedom = len(groups) - 1 + tuning.prior_parts
    variance = (squares + tuning.prior_parts * tuning.usual_deviation**2) / freedom * (1 + 1 / len(groups))
    width, usual_width = stdtrit(freedom, [1 - false_alarms, 1 - USUAL_FALSE_ALARMS]) * variance**0.5
    head = DefectHead(
        good,
        size,
        _bank(np.stack(parts)),
        smoothing,
        worst,
        centre,
        float(width),
        float(centre + usual_width),
        float(tuning.usual_odds / usual_width),
        float(np.interp(spread, [0, tuning.varied_spread], [tuning.alike_weight, tuning.varied_weight])),
    )
    return head, head.novelty(held_out)


def _bank(parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts, 1).transpose(0, 2, 1)


def _smoothing(patches: int, blur: float) -> np.ndarray:
    places = np.arange(round(patches**0.5))
    weights = np.exp(-0.5 * np.square((places[:, None] - places) / blur))
    weights /= weights.sum(0)
    return np.kron(weights, weights).astype(np.float32)


def _score(distances: Any, worst: int, xp: Any = np) -> Any:
    largest = np.sort(distances)[..., -worst:] if xp is np else distances.topk(worst).values
    return xp.log(largest.mean(-1).clip(min=LEAST_DISTANCE)).mean(-1)
