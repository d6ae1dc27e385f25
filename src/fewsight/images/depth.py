"""Bringing 16-bit, 32-bit and floating-point values to 8 bits."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

ValueRange = tuple[float, float]  # the values that become black and white

_USUAL_WHITES = (1.0, 255.0, 65535.0)
_OVERSHOOT = 0.02  # resampling leaves values a little outside their scale
_HEADROOM = 0.25  # of the examples' spread, on either side
_BLOCK_PIXELS = 1 << 20


class Spread(NamedTuple):
    """Where one image's values lie, stray pixels aside."""

    low: float
    high: float
    copied_from_8_bit: frozenset[float]  # the usual whites on whose 256 steps every value falls


def is_float(values: np.ndarray) -> bool:
    return values.dtype.kind == "f"


def measure(values: np.ndarray) -> Spread | None:
    """values: (H, W, 1 to 4). None if none of them is finite."""
    step = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _BLOCK_PIXELS))
    colour = values[::step, ::step, : _colour_channels(values)]
    ordered = np.sort(colour[np.isfinite(colour)]).astype(np.float64)
    if not ordered.size:
        return None
    # Hot and dead pixels: one in 10,000 at each end, and at least one unless the image is tiny.
    strays = max(ordered.size // 10_000, colour.shape[2] if ordered.size >= 64 else 0)
    ordered = ordered[strays : ordered.size - strays]
    probe = ordered[:: ordered.size // 1000 + 1]
    whites = [white for white in _USUAL_WHITES if _on_steps(probe * (255 / white))]
    return Spread(float(ordered[0]), float(ordered[-1]), frozenset(whites))


def choose_range(spreads: Sequence[Spread], known: ValueRange | None = None) -> ValueRange:
    """The range in which to show all these images.

    known: the range of other images, which is shared if these seem to be in the same units.
    """
    low = min(spread.low for spread in spreads)
    high = max(spread.high for spread in spreads)
    for white in _USUAL_WHITES:
        fits = low >= -_OVERSHOOT * white and high <= (1 + _OVERSHOOT) * white
        # 14-bit data fills at most a quarter of 16 bits, and would be too dark.
        fills = high - low > white / 4
        copied = high > white / 16 and all(white in spread.copied_from_8_bit for spread in spreads)
        if fits and (fills or copied):
            return (0.0, white)
    if known and known[0] <= (low + high) / 2 <= known[1] and high - low > (known[1] - known[0]) / 64:
        return known
    margin = _HEADROOM * (high - low or abs(high) or 1.0)
    return (max(low - margin, 0.0) if low >= 0 else low - margin, high + margin)


def to_8_bit(values: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """(H, W, 1 to 4) to uint8 of the same shape. NaN is black, and what lies outside the range is clipped."""
    colours = _colour_channels(values)
    levels = np.empty(values.shape, np.uint8)
    _scale(values[..., :colours], value_range, levels[..., :colours])
    if values.shape[2] > colours:
        alpha = values[..., colours:]
        most = np.max(alpha, initial=0, where=np.isfinite(alpha))
        opaque = next((white for white in _USUAL_WHITES if most <= white * (1 + _OVERSHOOT)), float(most))
        _scale(alpha, (0.0, opaque), levels[..., colours:])
    return levels


def _scale(values: np.ndarray, value_range: ValueRange, out: np.ndarray) -> None:
    low, high = value_range
    rows = (
        _BLOCK_PIXELS // values.shape[1] + 1
    )  # in blocks, since a float64 copy of it all may take gigabytes
    for top in range(0, len(values), rows):
        block = np.fmin(np.fmax(values[top : top + rows], low, dtype=np.float64), high)  # fmax drops NaN
        out[top : top + rows] = np.rint((block - low) * (255 / (high - low)))


def _on_steps(levels: np.ndarray) -> bool:
    return bool(np.abs(levels - np.rint(levels)).max() < 1e-3)


def _colour_channels(values: np.ndarray) -> int:
    return 3 if values.shape[2] >= 3 else 1
