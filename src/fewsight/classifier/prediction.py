"""The answer for one image."""

from dataclasses import dataclass

Label = str | int | float

COLUMNS = ("path", "label", "confidence", "novelty", "unknown", "error")
DEFECT = "defect"  # a further column, where a classifier looks for defects


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The answer for one image. If it could not be read, only `path` and `error` are set."""

    path: str | None  # None for an image that was in memory
    label: Label | None = None  # the nearest class, even if the image is unknown
    confidence: float | None = None  # the chance that the label is right, if the image is of a known class
    novelty: float | None = None
    unknown: bool | None = None
    error: str | None = None
    defect: float | None = None  # the chance of any defect, where the classifier looks for defects
    runners_up: tuple[tuple[Label, float], ...] = ()  # the next labels and their confidences, if asked for

    def as_dict(self) -> dict[str, object]:
        """Return the row that `fewsight predict` writes."""
        defects = self.defect is not None
        values = [getattr(self, name) for name in columns(top=1, defects=defects)]
        values += [value for pair in self.runners_up for value in pair]
        return dict(zip(columns(1 + len(self.runners_up), defects), values, strict=True))


def columns(top: int, defects: bool = False) -> list[str]:
    ranked = (f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "confidence"))
    return [*COLUMNS, *[DEFECT] * defects, *ranked]
