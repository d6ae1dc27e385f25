"""How common each class is among the images to label, and what that does to confidence."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fewsight.classifier.examples import Label
from fewsight.classifier.tuning import ShareTuning

ROUNDS = 50


def weighted(probabilities: Any, shares: Any) -> Any:
    """Turn probabilities (Q, N) that assume equally common classes into those for these shares, (N,)."""
    weights = probabilities * shares
    return weights / weights.sum(-1)[..., None]


def estimate_shares(probabilities: np.ndarray, tuning: ShareTuning) -> np.ndarray:
    """Estimate the shares from unlabelled images' probabilities, by EM (Saerens et al., 2002).

    A head's own bias looks like a mild imbalance. So the estimate fades to even shares unless it explains
    the images clearly better than those do.
    """
    images, classes = probabilities.shape
    shares = np.full(classes, 1 / classes)
    for _ in range(ROUNDS):
        counts = weighted(probabilities, shares).sum(0) + tuning.prior_images / classes
        shares = counts / counts.sum()
    gain = np.log(probabilities @ shares * classes).sum() - (classes - 1) / 2  # over what chance would give
    belief = np.clip(gain / images / tuning.usual_gain - 1, 0, 1)
    blended = shares ** (belief * tuning.emphasis)
    return blended / blended.sum()


def stated_shares(stated: Mapping[Label, float], classes: list[Label]) -> np.ndarray:
    """Give every class a share. Those that are not named divide the rest equally."""
    rest = max(1 - sum(stated.values()), 1e-3) / max(len(classes) - len(stated), 1)
    shares = np.array([stated.get(label, rest) for label in classes])
    return shares / shares.sum()
