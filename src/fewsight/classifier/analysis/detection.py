"""How well faulty parts are told from good ones."""

from typing import NamedTuple

import numpy as np

from fewsight.classifier.analysis.measures import Share, wilson

FALSE_ALARMS = (0, 0.01, 0.02, 0.05, 0.1, 0.2)


class OperatingPoint(NamedTuple):
    threshold: float  # parts are flagged if their chance of a defect is above it
    false_alarms: float  # the share of the good parts that are
    recall: float  # and of the faulty ones


class Detection(NamedTuple):
    good_parts: int
    faulty_parts: int
    auroc: float  # the chance that a faulty part scores above a good one
    false_alarms: Share  # as the classifier flags them now
    recall: Share
    trade: list[OperatingPoint]

    def as_dict(self) -> dict[str, object]:
        shares = {"false_alarms": self.false_alarms._asdict(), "recall": self.recall._asdict()}
        return self._asdict() | shares | {"trade": [point._asdict() for point in self.trade]}


def measure_detection(chances: np.ndarray, is_flagged: np.ndarray, is_faulty: np.ndarray) -> Detection:
    good, faulty = np.sort(chances[~is_faulty]), chances[is_faulty]
    below = (np.searchsorted(good, faulty, "left") + np.searchsorted(good, faulty, "right")) / 2
    thresholds = dict.fromkeys(float(good[-1 - int(share * len(good))]) for share in FALSE_ALARMS)
    return Detection(
        len(good),
        len(faulty),
        float(below.mean() / len(good)),
        wilson(is_flagged[~is_faulty].mean(), len(good)),
        wilson(is_flagged[is_faulty].mean(), len(faulty)),
        [OperatingPoint(t, float(np.mean(good > t)), float(np.mean(faulty > t))) for t in thresholds],
    )
