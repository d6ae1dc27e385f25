"""Finding the confidence above which labels are right at a stated rate."""

import numpy as np
from scipy.stats import hypergeom

from fewsight.classifier.analysis.audit.intervals import RISK
from fewsight.classifier.analysis.audit.result import Acceptance

CANDIDATES = 100
STRIDE = 3  # each start accepts this many times as many images as the one before


def acceptance(confidence: np.ndarray, drawn: np.ndarray, wrong: np.ndarray, rate: float) -> Acceptance:
    """Lower the threshold until the checks no longer show the rate.

    The arrays hold confidences: of the images that may be accepted, of those drawn, and of the mistakes.
    Stopping at the first failure keeps the risk of all the tests at that of one. A large sample also starts
    from lower thresholds, so that one early mistake cannot end the search, and the starts share the risk.
    This is fixed-sequence testing, as in "Learn then Test" (Angelopoulos et al., 2021).
    """
    if not drawn.size:
        return Acceptance(rate, None, 0)
    thresholds = np.unique(np.quantile(confidence, np.arange(CANDIDATES) / CANDIDATES, method="lower"))[::-1]
    images, checks, mistakes = (
        len(each) - np.searchsorted(np.sort(each), thresholds) for each in (confidence, drawn, wrong)
    )
    too_many = np.floor((1 - rate) * images + 1e-9).clip(max=images - 1) + 1
    p_values, least_p_values = (hypergeom.cdf(seen, images, too_many, checks) for seen in (mistakes, 0))

    # The starts must not depend on the answers. The first is the highest threshold that could pass.
    starts = 1 + int(np.log(images[-1] / images[np.argmax(least_p_values <= RISK)]) / np.log(STRIDE))
    first = images[np.argmax(least_p_values <= RISK / starts)]
    passes = np.append(p_values <= RISK / starts, False)
    steps = np.searchsorted(images, np.minimum(first * STRIDE ** np.arange(starts), images[-1]))
    last = max((step + passes[step:].argmin() - 1 for step in steps if passes[step]), default=None)
    if last is None:
        return Acceptance(rate, None, 0)
    return Acceptance(rate, float(thresholds[last]), int(images[last]))
