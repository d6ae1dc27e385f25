"""The order in which images are checked. However many are taken from its start, they are a random sample.

Answers are recognised by this order, so any change here makes the check files that users hold unusable.
"""

import hashlib

import numpy as np

BANDS = 4  # of confidence, with equally many images in each


def stratified_order(classes: np.ndarray, confidence: np.ndarray, seed: bytes) -> np.ndarray:
    """Shuffle each stratum (a class and a band of confidence), and interleave them in proportion to size.

    Every image is equally likely to be drawn. Favouring doubtful ones would widen the intervals, which must
    allow for confident mistakes wherever the checks are thinnest.
    """
    bands = np.searchsorted(np.quantile(confidence, np.arange(1, BANDS) / BANDS, method="lower"), confidence)
    _, strata, sizes = np.unique(classes * BANDS + bands, return_inverse=True, return_counts=True)
    shuffle, offsets = _uniform(seed, 2 * len(classes)).reshape(2, -1)
    ranks = np.lexsort((shuffle, strata)).argsort() - (sizes.cumsum() - sizes)[strata]
    return np.argsort((ranks + offsets[strata]) / sizes[strata], kind="stable")


def _uniform(seed: bytes, count: int) -> np.ndarray:
    """Draw numbers between 0 and 1. NumPy's generators may change between releases, and a hash cannot."""
    return np.frombuffer(hashlib.shake_256(seed).digest(4 * count), "<u4") / 2**32
