"""What the user says about the job: how common the classes are, and whether to look for defects."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from fewsight.classifier.prediction import Label
from fewsight.errors import FewsightError, check_name

USUAL_FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Conditions:
    shares: Mapping[Label, float] = field(default_factory=dict)
    good: Label | None = None  # the class of good parts, where there are faulty ones too
    false_alarms: float = USUAL_FALSE_ALARMS  # the share of good parts that may be flagged
    defects: bool | None = None  # False: never compare patches

    def __post_init__(self) -> None:
        if not (isinstance(self.false_alarms, Real) and 0.001 <= self.false_alarms <= 0.4):
            raise FewsightError(
                f"False alarms must be a share from 0.001 to 0.4, such as 0.05, not {self.false_alarms!r}."
            )
        shares: Any = self.shares
        if not isinstance(shares, Mapping) or not all(
            isinstance(share, Real) and 0 < float(share) < math.inf for share in shares.values()
        ):
            raise FewsightError(f"Give each class's share as a number above 0, such as 0.9, not {shares!r}.")
        if sum(shares.values()) > 1.02:
            raise FewsightError(f"The shares add up to {sum(shares.values()):g}. Write 90% as 0.9.")
        if self.good is not None and self.defects is False:
            raise FewsightError("A good class is for finding defects, so it cannot go with defects=False.")

    @classmethod
    def of(cls, shares: Any, good: Any, false_alarms: float, defects: bool | None) -> Self:
        return cls({} if shares is None else shares, good, false_alarms, defects)

    def good_among(self, classes: list[Label]) -> Label | None:
        """Give the class whose patches images are compared with, if there is to be one."""
        is_implied = self.good is None and len(classes) == 1 and self.defects is not False
        return classes[0] if is_implied else self.good

    def checked_against(self, classes: list[Label]) -> Self:
        """Refuse a class that does not exist. A label may be given as text, as on the command line."""
        known = {str(label): label for label in classes}
        for label in [*self.shares, *[self.good] * (self.good is not None)]:
            check_name("class", str(label), known)
        return self.renamed(
            {label: known[str(label)] for label in [*self.shares, self.good] if label is not None}
        )

    def renamed(self, new_labels: Mapping[Label, Label]) -> Self:
        """Give the classes other labels, and forget those that have none."""
        shares = {
            new_labels[label]: float(share) for label, share in self.shares.items() if label in new_labels
        }
        return replace(self, shares=shares, good=None if self.good is None else new_labels.get(self.good))
