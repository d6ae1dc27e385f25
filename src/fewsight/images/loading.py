"""An image as a viewer shows it, and as the encoder takes it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from fewsight.images.channels import mixed
from fewsight.images.colour import to_resizable, to_srgb
from fewsight.images.depth import to_8_bit, usual_white
from fewsight.images.hashing import picture_digest
from fewsight.images.opening import open_image
from fewsight.images.preprocessing import Preprocessing
from fewsight.images.readers import Channels, Raster, as_picture
from fewsight.images.sources import ImageInput

# Raise it whenever a file decodes to other pixels or another digest, so that no cache is reused.
DECODER_VERSION = 2

# Quick reductions stop this far above the final size, so that the bicubic filter has the last word.
_DRAFT_MARGIN = 1.5
_REDUCING_GAP = 3.0

_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Loaded(NamedTuple):
    """What one decode of an image gives."""

    pixels: np.ndarray  # (size, size, 3) uint8
    digest: str  # the picture's identity
    other_sizes: Mapping[int, np.ndarray]
    unused_pages: int


def load_picture(image: ImageInput, preprocessing: Preprocessing, at_least: int | None = None) -> Image.Image:
    """Load as upright 8-bit RGB, not resized. A JPEG may be decoded smaller, down to `at_least` a side."""
    with open_image(image, at_least) as reader:
        raster = reader.decode()
        return to_srgb(_upright(raster, preprocessing, checked=False), raster.profile)


def load_pixels(image: ImageInput, preprocessing: Preprocessing) -> np.ndarray:
    """Give the encoder's pixels, (size, size, 3) uint8. Refuses an image that the value range would spoil."""
    return load(image, preprocessing).pixels


def load_digest(image: ImageInput, preprocessing: Preprocessing) -> str:
    """Give a picture's identity, even if the value range would spoil it."""
    return load(image, preprocessing, checked=False).digest


def load(
    image: ImageInput, preprocessing: Preprocessing, other_sizes: Iterable[int] = (), *, checked: bool = True
) -> Loaded:
    """Decode an image once. Smaller sizes are made from its pixels, as an exported file makes them."""
    size, crop = preprocessing.size, preprocessing.transform == "crop"
    shorter_side = size * 256 // 224 if crop else size
    with open_image(image, round(shorter_side * _DRAFT_MARGIN)) as reader:
        raster = reader.decode()
        picture = _upright(raster, preprocessing, checked=checked)
        box = _centre_box(picture.size, shorter_side, size) if crop else None

        def squared(side: int) -> Image.Image:
            return to_srgb(
                picture.resize((side, side), Image.Resampling.BICUBIC, box, _REDUCING_GAP), raster.profile
            )

        pixels = np.array(square := squared(size))
        others = {
            side: np.array(
                squared(side) if side > size else square.resize((side, side), Image.Resampling.BICUBIC)
            )
            for side in other_sizes
        }
        uncut = raster.samples if isinstance(raster.samples, Channels) else picture if crop else None
        return Loaded(pixels, picture_digest(pixels, uncut), others, reader.unused_pages)


def stored_size(image: ImageInput) -> tuple[int, int]:
    """Read width and height from the header, which for most formats is before any EXIF turn."""
    with open_image(image) as reader:
        return reader.size


def _upright(raster: Raster, preprocessing: Preprocessing, *, checked: bool) -> Image.Image:
    samples = raster.samples
    if isinstance(samples, Channels):
        samples = _as_8_bit_picture(samples, preprocessing, checked=checked)
    picture = to_resizable(samples)
    turn = _UNDO_ORIENTATION.get(raster.orientation)
    return picture if turn is None else picture.transpose(turn)


def _as_8_bit_picture(channels: Channels, preprocessing: Preprocessing, *, checked: bool) -> Image.Image:
    values, alpha, no_data = channels
    if values.dtype != np.uint8:
        value_range = preprocessing.range_for(channels, checked=checked)
        values = to_8_bit(values, value_range, no_data, preprocessing.gains_for(channels))
    if alpha is None:
        return as_picture(mixed(values))
    opaque = usual_white(np.max(alpha, initial=0, where=np.isfinite(alpha)))
    return as_picture(np.dstack([mixed(values), to_8_bit(alpha, (0.0, opaque))]))


def _centre_box(frame: tuple[int, int], shorter_side: int, size: int) -> tuple[float, float, float, float]:
    """Find the region that scaling to `shorter_side` and cutting out the central `size` pixels would keep."""

    def span(length: int) -> tuple[float, float]:
        scaled = length * shorter_side // min(frame)
        start = round((scaled - size) / 2)
        return start * length / scaled, (start + size) * length / scaled

    (left, right), (top, bottom) = span(frame[0]), span(frame[1])
    return left, top, right, bottom
