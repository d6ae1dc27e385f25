"""The settings that decide which pixels an image becomes."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from fewsight.errors import FewsightError, check_name
from fewsight.images.depth import Spread, ValueRange, choose_range, is_float, measure
from fewsight.images.opening import open_image
from fewsight.images.sources import ImageInput, UnreadableImage


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """transform: "whole" squashes the frame to a square; "crop" keeps the central 7/8 of its shorter side.

    integer_range, float_range: the values that become black and white in images of more than 8 bits.
    While a range is None, each such image is scaled on its own.
    """

    size: int = 224
    transform: Literal["whole", "crop"] = "whole"
    integer_range: ValueRange | None = None
    float_range: ValueRange | None = None

    def __post_init__(self) -> None:
        if type(self.size) is not int or self.size < 1:
            raise FewsightError(f"The image size must be a positive whole number, not {self.size!r}.")
        check_name("transform", str(self.transform), ["whole", "crop"])
        for name in ("integer_range", "float_range"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _checked_range(name, getattr(self, name)))

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> "Preprocessing":
        if not isinstance(settings, Mapping):
            raise FewsightError(f"Preprocessing settings must be names with values, not {settings!r}.")
        for name in settings:
            check_name("preprocessing setting", name, (field.name for field in dataclasses.fields(cls)))
        return cls(**settings)

    def fitted_to(self, images: Iterable[ImageInput]) -> "Preprocessing":
        """Fix the ranges that are still open from the deep images among these. Skips unreadable ones."""
        integers: list[Spread] = []
        floats: list[Spread] = []
        for image in images:
            with suppress(UnreadableImage), open_image(image) as reader:
                values = reader.decode().samples if reader.is_deep else None
                if isinstance(values, np.ndarray) and (spread := measure(values)):
                    (floats if is_float(values) else integers).append(spread)
        integer_range = self.integer_range or (choose_range(integers) if integers else None)
        float_range = self.float_range or (choose_range(floats, integer_range) if floats else None)
        return dataclasses.replace(self, integer_range=integer_range, float_range=float_range)

    def range_for(self, values: np.ndarray) -> ValueRange:
        """The fixed range for this kind of values, or failing that one chosen for them alone."""
        if fixed := self.float_range if is_float(values) else self.integer_range:
            return fixed
        spread = measure(values)
        return choose_range([spread], self.integer_range) if spread else (0.0, 1.0)


def _checked_range(name: str, value: Any) -> ValueRange:
    with suppress(TypeError, ValueError):
        low, high = value
        if 0 < high - low < math.inf:
            return (float(low), float(high))
    raise FewsightError(f"{name} must be two finite numbers, the lower first, not {value!r}.")
