"""One reader for each way of getting at an image's samples."""

import logging
from contextlib import suppress
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
from PIL import ExifTags, Image

from fewsight.errors import FewsightError

Tag = ExifTags.Base
_WHITE_IS_ZERO = 0


class Raster(NamedTuple):
    """Decoded samples, and what a viewer would apply to them."""

    samples: Image.Image | np.ndarray  # an 8-bit picture, or deep values (H, W, 1 to 4)
    orientation: int = 1
    profile: bytes | None = None


class Reader(Protocol):
    @property
    def size(self) -> tuple[int, int]:
        """Width and height, from the header."""

    @property
    def is_deep(self) -> bool:
        """Whether samples have more than 8 bits, from the header."""

    def decode(self) -> Raster: ...


class PillowReader:
    def __init__(self, picture: Image.Image) -> None:
        self.picture = picture
        self.is_deep = picture.mode.startswith(("I", "F"))

    @property
    def size(self) -> tuple[int, int]:
        return self.picture.size

    def decode(self) -> Raster:
        self.picture.load()
        samples: Image.Image | np.ndarray = self.picture
        if self.is_deep:
            samples = np.atleast_3d(np.asarray(self.picture))
            if getattr(self.picture, "tag_v2", {}).get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
                samples = _inverted(samples)  # Pillow does this only up to 8 bits
        return Raster(samples, _orientation(self.picture), self.picture.info.get("icc_profile"))


class ArrayReader:
    def __init__(self, array: np.ndarray) -> None:
        if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
            raise FewsightError(
                "expected (height, width) or (height, width, channels), with 1, 3 or 4 channels"
            )
        if array.dtype.kind not in "buif":
            raise FewsightError(f"expected numbers, not {array.dtype}")
        self.array = np.atleast_3d(array)
        self.size = (array.shape[1], array.shape[0])
        self.is_deep = array.dtype not in (np.uint8, np.bool_)

    def decode(self) -> Raster:
        return Raster(self.array if self.is_deep else as_picture(self.array))


class DeepPngReader:
    """16-bit PNG with colour or transparency, of which Pillow keeps only the high byte."""

    is_deep = True

    @staticmethod
    def is_needed(picture: Image.Image) -> bool:
        if picture.format != "PNG" or not any(";16" in tile.args for tile in getattr(picture, "tile", ())):
            return False
        return picture.mode != "I;16" or "transparency" in picture.info

    def __init__(self, file: BinaryIO, header: Image.Image) -> None:
        self.file = file
        self.header = header
        self.size = header.size

    def decode(self) -> Raster:
        import imagecodecs

        _silence("imagecodecs")
        self.file.seek(0)
        values = np.atleast_3d(imagecodecs.png_decode(self.file.read()))
        # Asked for EXIF that was not in the header, Pillow would decode the whole file again.
        orientation = _orientation(self.header) if "exif" in self.header.info else 1
        return Raster(values, orientation, self.header.info.get("icc_profile"))


class DeepTiffReader:
    """Deep TIFFs, many of which Pillow cuts to 8 bits or does not know."""

    is_deep = True

    @staticmethod
    def is_needed(picture: Image.Image) -> bool:
        tags = getattr(picture, "tag_v2", {})
        return max(tags.get(Tag.BitsPerSample, [1])) > 8 and picture.mode != "CMYK"

    def __init__(self, file: BinaryIO) -> None:
        import tifffile

        _silence("tifffile")
        file.seek(0)
        pages = tifffile.TiffFile(file).pages
        if not pages:
            raise FewsightError("truncated or damaged (not a valid TIFF header)")
        self.page = page = pages.first
        self.size = (page.imagewidth, page.imagelength)
        colours = {0: 1, 1: 1, 2: 3}.get(page.photometric)  # grey with white or black at zero; RGB
        self.has_alpha = page.extrasamples in ((1,), (2,))
        if colours is None or page.samplesperpixel != colours + len(page.extrasamples):
            raise FewsightError("a kind of TIFF that is neither grey nor RGB")
        if page.samplesperpixel > 4 or page.imagedepth > 1:
            raise FewsightError("a TIFF with many bands; save one band, or three as RGB")
        self.channels = colours + self.has_alpha
        self.is_deep = page.bitspersample > 8

    def decode(self) -> Raster:
        planes = self.page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (C, H, W, 1) or (1, H, W, C)
        values = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        values = values[..., : self.channels]
        # From the tag itself: `page.photometric` is 0 also when the file does not say.
        if self.page.tags.valueof(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
            values[..., 0] = _inverted(values[..., 0])
        samples = values if self.is_deep else as_picture(values)
        return Raster(samples, int(self.page.tags.valueof(Tag.Orientation, 1)), self.page.iccprofile)


def as_picture(values: np.ndarray) -> Image.Image:
    """values: (H, W, 1 to 4), uint8 or bool."""
    if values.dtype == np.bool_:
        values = values * np.uint8(255)
    return Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)


def _inverted(values: np.ndarray) -> np.ndarray:
    return 1 - values if values.dtype.kind == "f" else ~values


def _orientation(picture: Image.Image) -> int:
    with suppress(Exception):  # broken EXIF does not spoil the picture
        return int(picture.getexif().get(Tag.Orientation, 1))
    return 1


def _silence(library: str) -> None:
    """Keep a decoder's remarks off standard error, unless the program has set up logging."""
    logger = logging.getLogger(library)
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
