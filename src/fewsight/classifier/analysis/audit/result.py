"""What an audit finds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from fewsight.classifier.analysis.measures import Share
from fewsight.classifier.examples import Label


class Count(NamedTuple):
    """A number of images with its 95% interval."""

    value: int
    low: int
    high: int


class Acceptance(NamedTuple):
    """The labels that are right at a stated rate, with 95% confidence. Unknown images are never included."""

    rate: float
    threshold: float | None  # their least confidence, to six places; None if the checks cannot show the rate
    images: int


@dataclass(frozen=True, kw_only=True)
class AuditResult:
    """The figures for all the readable images."""

    accuracy: Share
    counts: dict[Label, Count]  # by true class: those that were predicted, then any other answers
    accept: Acceptance
    images: int
    checked: int
    skipped: int  # images without an answer that come before an answered one in the sample
    more_checks: int  # about how many more would halve the intervals

    def as_dict(self) -> dict[str, Any]:
        """Return what `fewsight audit --json` writes."""
        rate, threshold, count = self.accept
        return vars(self) | {
            "accuracy": self.accuracy._asdict(),
            "counts": {str(label): each._asdict() for label, each in self.counts.items()},
            "accept": {"rate": rate, "threshold": threshold, "count": count},
        }
