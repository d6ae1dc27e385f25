"""Bringing 16-bit, 32-bit and floating-point values to 8 bits."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewsight.errors import FewsightError

ValueRange = tuple[float, float]  # the values that become black and white

_USUAL_WHITES = (1.0, 255.0, 65535.0)
_OVERSHOOT = 0.02  # resampling leaves values a little outside their scale
_HEADROOM = 0.25  # of the examples' spread, on either side
_BLOCK_PIXELS = 1 << 20
_GLANCE_PIXELS = 1 << 16
# Values that rasters use for "no data" without saying so. Any of 1e20 or more in size is one too.
_USUAL_NO_DATA = (
    0,
    -999,
    -9999,
    -99999,
    -999999,
    32767,
    -32767,
    -32768,
    65535,
    2**31 - 1,
    -(2**31),
    2**32 - 1,
)
_PERCENTILES = np.linspace(0, 1, 101)


class Spread(NamedTuple):
    """Where one image's values lie, apart from stray pixels and those that mean "no data"."""

    is_float: bool
    percentiles: np.ndarray  # (101,)
    copied_from_8_bit: frozenset[float]  # the usual whites on whose 256 steps every value falls
    channel_magnitudes: np.ndarray  # (C,)
    channel_has_detail: np.ndarray  # (C,): neither flat nor mere noise, as a frame taken in the dark is

    @property
    def has_detail(self) -> bool:
        return bool(self.channel_has_detail.any())

    @property
    def low(self) -> float:
        return float(self.percentiles[0])

    @property
    def high(self) -> float:
        return float(self.percentiles[-1])

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)


def sampled(values: np.ndarray, pixels: int = _GLANCE_PIXELS) -> np.ndarray:
    """Take an even grid of at most about this many pixels from (H, W) or (H, W, C), fewer if C is large."""
    step = math.ceil(math.sqrt(max(values.shape[0] * values.shape[1], values.size / 3) / pixels))
    return values[::step, ::step]


def usual_white(most: float) -> float:
    """Give the top of the smallest usual scale that holds this value, or else the value itself."""
    return next((white for white in _USUAL_WHITES if most <= white * (1 + _OVERSHOOT)), float(most))


def measure(values: np.ndarray, no_data: float | None = None) -> Spread | None:
    """Find the spread of (H, W, C) values, or None if they hold no data. no_data: the value declared so."""
    grid = sampled(values, _BLOCK_PIXELS)
    is_data = np.isfinite(grid) if no_data is None else np.isfinite(grid) & ~_equals(grid, no_data)
    ordered = np.sort(grid[is_data]).astype(np.float64)
    # Hot and dead pixels: one in 10,000 at each end, and at least one unless the image is tiny.
    strays = max(ordered.size // 10_000, grid.shape[2] if ordered.size >= 64 * grid.shape[2] else 0)
    ordered = ordered[np.abs(ordered) < 0.99e20]
    ordered = _without_no_data(ordered[strays : ordered.size - strays])
    if not ordered.size:
        return None
    is_data &= (grid >= ordered[0]) & (grid <= ordered[-1])
    percentiles = ordered[np.rint(_PERCENTILES * (ordered.size - 1)).astype(int)]
    grid, is_data = sampled(grid), sampled(is_data)
    grid = np.where(is_data, grid, 0).astype(np.float64)
    magnitudes = np.quantile(np.abs(grid), 0.9999, axis=(0, 1), method="lower")
    is_float = values.dtype.kind == "f"
    return Spread(is_float, percentiles, _8_bit_whites(ordered), magnitudes, _has_detail(grid, is_data))


def choose_gains(spreads: Sequence[Spread]) -> tuple[float, ...] | None:
    """Choose a factor for each channel, if one that has detail is faint beside another in every image."""
    if len({len(spread.channel_magnitudes) for spread in spreads}) != 1:
        return None
    magnitudes = np.max([spread.channel_magnitudes for spread in spreads], axis=0)
    has_detail = np.any([spread.channel_has_detail for spread in spreads], axis=0)
    is_faint = has_detail & (magnitudes > 0) & (magnitudes < magnitudes.max() / 8)
    if not is_faint.any():
        return None
    return tuple((magnitudes.max() / np.where(is_faint, magnitudes, magnitudes.max())).tolist())


def choose_range(spreads: Sequence[Spread], known: ValueRange | None = None) -> ValueRange:
    """Choose the range in which to show these images. A minority on a far larger scale is ignored.

    known: the range of other images, which is shared if these seem to be in the same units.
    """
    spreads = sorted(spreads, key=lambda spread: spread.magnitude)
    detailed = [spread for spread in spreads if spread.has_detail] or spreads
    typical = detailed[len(detailed) // 2]
    spreads = [
        spread
        for spread in spreads
        if not _is_flattened(typical, _widened(min(spread.low, typical.low), max(spread.high, typical.high)))
    ]
    low = min(spread.low for spread in spreads)
    high = max(spread.high for spread in spreads)

    def flattened(value_range: ValueRange) -> int:
        return sum(_is_flattened(spread, value_range) for spread in spreads)

    for white in _USUAL_WHITES:
        fits = low >= -_OVERSHOOT * white and high <= (1 + _OVERSHOOT) * white
        # 14-bit data fills at most a quarter of 16 bits, and would be too dark.
        fills = high - low > white / 4 and flattened((0.0, white)) <= flattened(_widened(low, high))
        copied = high > white / 16 and all(white in spread.copied_from_8_bit for spread in spreads)
        if fits and (fills or copied):
            return (0.0, white)
    if (
        known
        and known[0] <= (low + high) / 2 <= known[1]
        and high - low > (known[1] - known[0]) / 64
        and not any(_is_clipped(spread, known) for spread in spreads)
    ):
        return known
    return _widened(low, high)


def check_range(spread: Spread, value_range: ValueRange) -> None:
    """Refuse an image of which this range would show too little."""
    values = f"its values, {spread.low:.6g} to {spread.high:.6g}, are"
    fixed = f"the range that the examples fixed, {value_range[0]:.6g} to {value_range[1]:.6g}"
    cure = "save all the images with the same bit depth and unit, or fit afresh with more examples like it"
    if _is_clipped(spread, value_range):
        raise FewsightError(f"{values} clipped by {fixed}; {cure}")
    if _is_flattened(spread, value_range):
        raise FewsightError(f"{values} flattened to nearly one shade by {fixed}; {cure}")


def to_8_bit(
    values: np.ndarray, value_range: ValueRange, no_data: float | None = None, gains: Sequence[float] = (1,)
) -> np.ndarray:
    """Scale (H, W, C) to uint8. NaN and `no_data` are black, and what lies outside the range is clipped."""
    low, high = np.divide.outer(value_range, gains)  # each (C,) or (1,)
    levels = np.empty(values.shape, np.uint8)
    # In blocks, since a float64 copy of it all may take gigabytes.
    rows = _BLOCK_PIXELS // values[0].size + 1
    for top in range(0, len(values), rows):
        block = np.fmin(np.fmax(values[top : top + rows], low, dtype=np.float64), high)  # fmax drops NaN
        if no_data is not None:
            block = np.where(_equals(values[top : top + rows], no_data), low, block)
        levels[top : top + rows] = np.rint((block - low) * (255 / (high - low)))
    return levels


def _equals(values: np.ndarray, declared: float) -> np.ndarray:
    """Compare in the values' own precision, since a file declares its no-data value in decimal."""
    with np.errstate(over="ignore"):
        return values == declared


def _without_no_data(ordered: np.ndarray) -> np.ndarray:
    """Drop from sorted values those at either end that stand too far from the rest to be measurements."""
    distinct = np.unique(ordered)
    is_usual = np.isin(distinct, _USUAL_NO_DATA)
    if is_usual.all():
        return ordered[:0]
    if any(distinct[0] >= 0 and distinct[-1] <= white for white in _8_bit_whites(distinct) - {255.0}):
        return ordered  # black and white belong to the picture
    first, last = np.flatnonzero(~is_usual)[[0, -1]]
    if last - first >= 16:  # enough to tell how far apart measurements lie
        first, last = first + 3, last - 3

    def belongs(place: int, neighbour: int) -> bool:
        gap = abs(distinct[place] - distinct[neighbour])
        return gap <= (distinct[last] - distinct[first]) * (0.25 if is_usual[place] else 4)

    while first > 0 and belongs(first - 1, first):
        first -= 1
    while last < len(distinct) - 1 and belongs(last + 1, last):
        last += 1
    return ordered[(ordered >= distinct[first]) & (ordered <= distinct[last])]


def _has_detail(values: np.ndarray, is_data: np.ndarray) -> np.ndarray:
    """Tell for each channel whether neighbouring pixels are much more alike than distant ones."""

    def differences(shift: tuple[int, int]) -> np.ndarray:
        pairs = is_data & np.roll(is_data, shift, (0, 1))
        squares = np.square(values - np.roll(values, shift, (0, 1)))
        return squares.sum((0, 1), where=pairs) / np.maximum(pairs.sum((0, 1)), 1)

    return differences((0, 1)) < 0.7 * differences((len(values) // 7 + 1, values.shape[1] // 7 + 1))


def _is_clipped(spread: Spread, value_range: ValueRange) -> bool:
    """Tell whether over a quarter of the image is outside the range, or a part is on a larger scale."""
    low, high = value_range
    values, slack = spread.percentiles[1:-1], (high - low) / 20
    outside = (values < low - slack) | (values > high + slack)
    return bool(outside.mean() > 0.25 or np.abs(values).max() > 4 * max(-low, high))


def _is_flattened(spread: Spread, value_range: ValueRange) -> bool:
    """Tell whether the image's detail is lost near zero, as that of 12-bit data is on a 16-bit scale."""
    low, high = value_range
    loses_nothing = low == 0 and high in spread.copied_from_8_bit
    return spread.has_detail and spread.magnitude < (high - low) / 16 and not loses_nothing


def _widened(low: float, high: float) -> ValueRange:
    margin = _HEADROOM * (high - low or abs(high) or 1.0)
    return (max(low - margin, 0.0) if low >= 0 else low - margin, high + margin)


def _8_bit_whites(ordered: np.ndarray) -> frozenset[float]:
    probe = ordered[:: ordered.size // 1000 + 1]
    levels = {white: probe * (255 / white) for white in _USUAL_WHITES}
    return frozenset(white for white, each in levels.items() if np.abs(each - np.rint(each)).max() < 1e-3)
