"""An image as a viewer shows it, and as the encoder takes it."""

import numpy as np
from PIL import Image

from fewsight.images.colour import to_resizable, to_srgb
from fewsight.images.depth import to_8_bit
from fewsight.images.opening import open_image
from fewsight.images.preprocessing import Preprocessing
from fewsight.images.readers import Raster, as_picture
from fewsight.images.sources import ImageInput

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


def load_picture(image: ImageInput, preprocessing: Preprocessing, at_least: int | None = None) -> Image.Image:
    """Upright 8-bit RGB, not resized. With `at_least`, a JPEG may be decoded smaller, down to that side."""
    with open_image(image, at_least) as reader:
        raster = reader.decode()
        return to_srgb(_upright(raster, preprocessing), raster.profile)


def load_pixels(image: ImageInput, preprocessing: Preprocessing) -> np.ndarray:
    """(size, size, 3) uint8."""
    size = preprocessing.size
    crop = preprocessing.transform == "crop"
    shorter_side = size * 256 // 224 if crop else size
    with open_image(image, round(shorter_side * _DRAFT_MARGIN)) as reader:
        raster = reader.decode()
        picture = _upright(raster, preprocessing)
        box = _centre_box(picture.size, shorter_side, size) if crop else None
        picture = picture.resize((size, size), Image.Resampling.BICUBIC, box, _REDUCING_GAP)
        return np.array(to_srgb(picture, raster.profile))


def stored_size(image: ImageInput) -> tuple[int, int]:
    """Width and height from the header, which for most formats is before any EXIF turn."""
    with open_image(image) as reader:
        return reader.size


def _upright(raster: Raster, preprocessing: Preprocessing) -> Image.Image:
    samples = raster.samples
    if isinstance(samples, np.ndarray):
        samples = as_picture(to_8_bit(samples, preprocessing.range_for(samples)))
    picture = to_resizable(samples)
    turn = _UNDO_ORIENTATION.get(raster.orientation)
    return picture if turn is None else picture.transpose(turn)


def _centre_box(frame: tuple[int, int], shorter_side: int, size: int) -> tuple[float, float, float, float]:
    """The region that scaling to `shorter_side` and cutting out the central `size` pixels would keep."""

    def span(length: int) -> tuple[float, float]:
        scaled = length * shorter_side // min(frame)
        start = round((scaled - size) / 2)
        return start * length / scaled, (start + size) * length / scaled

    (left, right), (top, bottom) = span(frame[0]), span(frame[1])
    return left, top, right, bottom
