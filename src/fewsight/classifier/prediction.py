"""The answer for one image."""

from dataclasses import dataclass

from fewsight.classifier.examples import Label


@dataclass(frozen=True, kw_only=True)
class Prediction:
    path: str | None  # None for an image that was in memory
    label: Label | None = None  # None, like `confidence`, if the image could not be read
    confidence: float | None = None
    error: str | None = None
    runners_up: tuple[tuple[Label, float], ...] = ()  # the next labels and their confidences, if asked for

    def as_dict(self) -> dict[str, object]:
        """The row that `fewsight predict` writes."""
        values = [self.path, self.label, self.confidence, self.error]
        values += [value for pair in self.runners_up for value in pair]
        return dict(zip(columns(top=1 + len(self.runners_up)), values, strict=True))


def columns(top: int) -> list[str]:
    further = [f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "confidence")]
    return ["path", "label", "confidence", "error", *further]
