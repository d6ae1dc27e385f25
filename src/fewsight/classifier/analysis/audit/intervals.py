"""How many images are of some kind, with 95% limits, from a random sample. Confidence plays no part.

People skip the hard images. So a low limit takes no skipped image to be of the kind, and a high limit all.
"""

from bisect import bisect
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv
from scipy.stats import hypergeom

RISK = 0.05
# An upper limit supposes one more find than was made, which gives the Clopper-Pearson interval. Where finds
# are rare, this much of one is enough: with no find, the limit is the number that goes unseen 5% of the time.
LEAST_SUPPOSED = 0.7


class Tally(NamedTuple):
    """What the checks found in one part of the images. Each field is (kinds,)."""

    images: np.ndarray
    drawn: np.ndarray
    skipped: np.ndarray  # drawn, but not answered
    found: np.ndarray  # answered, and of the kind


def exact_interval(images: int, drawn: int, skipped: int, found: int) -> tuple[float, int, int]:
    """Give the value, low and high of a kind's number, by inverting the hypergeometric test."""

    def most(seen: int) -> int:
        totals = range(images + 1)
        return bisect(totals, -RISK / 2, key=lambda total: -hypergeom.cdf(seen, images, total, drawn)) - 1

    return images * found / (drawn - skipped), images - most(drawn - found), most(found + skipped)


def split_interval(inside: Tally, outside: Tally, default: np.ndarray) -> np.ndarray:
    """Give the same as (3, kinds), from the images that are taken to be of each kind and from the others.

    default: each kind's share inside, should no answer lie there.
    The two parts' margins add in squares (Zou and Donner, 2008).
    """
    value, least, most, below, above = np.zeros((5, len(default)))
    for (images, drawn, skipped, found), share in ((inside, default), (outside, 0 * default)):
        value += images * _share(found, drawn - skipped, share)
        low, high = (images * _share(seen, drawn, share) for seen in (found, found + skipped))
        least += low
        most += high
        below += np.square(_upper_limit(images, drawn, drawn - found) - (images - low))
        above += np.square(_upper_limit(images, drawn, found + skipped) - high)
    return np.array([value, least - np.sqrt(below), most + np.sqrt(above)])


def _share(found: np.ndarray, among: np.ndarray, default: np.ndarray) -> np.ndarray:
    return np.where(among, found / np.maximum(among, 1), default)


def _upper_limit(images: np.ndarray, drawn: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Bound the finds among the images that were not drawn, by a beta fitted to their beta-binomial."""
    rest = images - drawn
    supposed = LEAST_SUPPOSED + (1 - LEAST_SUPPOSED) * np.square(found / (drawn + 1))
    share = (found + supposed) / (drawn + 1)
    size = (drawn + 1) * np.maximum(rest - 1, 1e-3) / (images + 1)
    limit = betaincinv(share * size, (1 - share) * size, 1 - RISK / 2)
    return found + rest * np.where(found < drawn, limit, 1)
