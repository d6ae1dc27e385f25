"""The settings that decide which pixels an image becomes."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

from fewsight.errors import FewsightError, check_name
from fewsight.images.depth import (
    Spread,
    ValueRange,
    check_range,
    choose_gains,
    choose_range,
    measure,
    sampled,
)
from fewsight.images.opening import open_image
from fewsight.images.readers import Channels
from fewsight.images.sources import ImageInput, UnreadableImage


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The settings that turn an image into the encoder's input.

    transform: "whole" squashes the frame to a square; "crop" keeps the central 7/8 of its shorter side.

    integer_range, float_range: the values that become black and white in images of more than 8 bits.
    While a range is None, each such image is scaled on its own.
    channel_gains: factors that bring faint channels level, in deep images with that many channels.
    """

    size: int = 224
    transform: Literal["whole", "crop"] = "whole"
    integer_range: ValueRange | None = None
    float_range: ValueRange | None = None
    channel_gains: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if type(self.size) is not int or self.size < 1:
            raise FewsightError(f"The image size must be a positive whole number, not {self.size!r}.")
        check_name("transform", str(self.transform), ["whole", "crop"])
        for name in ("integer_range", "float_range"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _checked_range(name, getattr(self, name)))
        if self.channel_gains is not None:
            object.__setattr__(self, "channel_gains", _checked_gains(self.channel_gains))

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> "Preprocessing":
        if not isinstance(settings, Mapping):
            raise FewsightError(f"Preprocessing settings must be names with values, not {settings!r}.")
        for name in settings:
            check_name("preprocessing setting", name, (field.name for field in dataclasses.fields(cls)))
        return cls(**settings)

    def fitted_to(self, images: Iterable[ImageInput]) -> "Preprocessing":
        """Fix the ranges that are still open from the deep images among these. Skips unreadable ones."""
        return self.fitted_to_spreads(map(spread_of, images))

    def fitted_to_spreads(self, spreads: Iterable[Spread | None]) -> "Preprocessing":
        """Fix the ranges that are still open from what `spread_of` gave for some images."""
        measured = [spread for spread in spreads if spread]
        integers = [spread for spread in measured if not spread.is_float]
        floats = [spread for spread in measured if spread.is_float]
        integer_range = self.integer_range or (choose_range(integers) if integers else None)
        float_range = self.float_range or (choose_range(floats, integer_range) if floats else None)
        # Gains are fixed with the first range, since later ones would change the earlier examples' pixels.
        is_fixed = self.integer_range or self.float_range or self.channel_gains
        gains = self.channel_gains if is_fixed else choose_gains(integers or floats)
        return dataclasses.replace(
            self, integer_range=integer_range, float_range=float_range, channel_gains=gains
        )

    def gains_for(self, channels: Channels) -> tuple[float, ...]:
        """Give a factor for each of these channels, or one for them all."""
        gains = self.channel_gains
        return gains if gains and len(gains) == channels.values.shape[2] else (1.0,)

    def range_for(self, channels: Channels, *, checked: bool) -> ValueRange:
        """Give the fixed range for this kind of values, or failing that one chosen for them alone.

        checked: refuse values that the fixed range would clip or flatten.
        """
        fixed = self.float_range if channels.values.dtype.kind == "f" else self.integer_range
        if not fixed:
            spread = measure(channels.values, channels.no_data)
            return choose_range([spread], self.integer_range) if spread else (0.0, 1.0)
        if checked and (spread := measure(sampled(channels.values), channels.no_data)):
            check_range(spread, fixed)
        return fixed


def spread_of(image: ImageInput) -> Spread | None:
    """Measure a deep image's values. Gives None for any other image, which is not decoded, or a bad one."""
    with suppress(UnreadableImage), open_image(image) as reader:
        if reader.is_deep and isinstance(channels := reader.decode().samples, Channels):
            return measure(channels.values, channels.no_data)
    return None


def _checked_range(name: str, value: Any) -> ValueRange:
    with suppress(TypeError, ValueError):
        low, high = value
        if 0 < high - low < math.inf:
            return (float(low), float(high))
    raise FewsightError(f"{name} must be two finite numbers, the lower first, not {value!r}.")


def _checked_gains(value: Any) -> tuple[float, ...]:
    with suppress(TypeError):
        if all(0 < gain < math.inf for gain in value):
            return tuple(map(float, value))
    raise FewsightError(f"channel_gains must be positive numbers, not {value!r}.")
