"""One reader for each way of getting at an image's samples."""

import logging
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from fewsight.errors import FewsightError
from fewsight.images.channels import is_padding, is_transparency
from fewsight.images.damage import completed_jpeg

Tag = ExifTags.Base
WHITE_IS_ZERO = 0


class Channels(NamedTuple):
    """Samples that no 8-bit picture can hold: deep ones, or channels other than grey or RGB."""

    values: np.ndarray  # (H, W, C)
    alpha: np.ndarray | None = None  # (H, W, 1)
    no_data: float | None = None  # the value that the file declares to mean so


class Raster(NamedTuple):
    """Decoded samples, and what a viewer would apply to them."""

    samples: Image.Image | Channels
    orientation: int = 1
    profile: bytes | None = None


class Reader(ABC):
    """An image of which the header has been read."""

    size: tuple[int, int]  # width and height
    is_deep: bool  # samples have more than 8 bits
    channel_count = 1  # at least; it is exact where there may be more than four
    unused_pages = 0

    @abstractmethod
    def decode(self) -> Raster: ...


class PillowReader(Reader):
    def __init__(self, picture: Image.Image, unused_pages: int = 0) -> None:
        self.picture, self.size, self.unused_pages = picture, picture.size, unused_pages
        self.is_deep = picture.mode.startswith(("I", "F"))

    def decode(self) -> Raster:
        self.picture.load()
        samples: Image.Image | Channels = self.picture
        if self.is_deep:
            values = np.atleast_3d(np.asarray(self.picture))
            if getattr(self.picture, "tag_v2", {}).get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO:
                values = inverted(values)  # Pillow does this only up to 8 bits
            samples = Channels(values)
        return Raster(samples, _orientation(self.picture), self.picture.info.get("icc_profile"))


class JpegReader(PillowReader):
    """Reads a JPEG, decoding it at a smaller size where that is enough.

    The only reader that decodes small. What other formats offer is a thumbnail, which may be stale.
    """

    def __init__(self, file: BinaryIO, header: Image.Image) -> None:
        super().__init__(header)
        self.file = file
        self.at_least: int | None = None

    def draft(self, at_least: int) -> None:
        self.picture.draft(None, (at_least, at_least))
        self.size, self.at_least = self.picture.size, at_least

    def decode(self) -> Raster:
        if completed := completed_jpeg(self.file, self.at_least):
            self.picture = completed
        return super().decode()


class ArrayReader(Reader):
    def __init__(self, array: np.ndarray) -> None:
        if array.ndim != 2 and not (array.ndim == 3 and 0 < array.shape[2] < max(5, min(array.shape[:2]))):
            raise FewsightError(
                "expected (height, width) or (height, width, channels), with the channels last"
            )
        if array.dtype.kind not in "buif":
            raise FewsightError(f"expected numbers, not {array.dtype}")
        self.array = np.atleast_3d(array)
        self.size, self.channel_count = (array.shape[1], array.shape[0]), self.array.shape[2]
        self.is_deep = array.dtype not in (np.uint8, np.bool_)

    def decode(self) -> Raster:
        has_extra = self.channel_count == 4
        return Raster(as_samples(self.array, has_extra=has_extra, may_be_alpha=has_extra))


class DeepPngReader(Reader):
    """Reads a 16-bit PNG with colour or transparency, of which Pillow keeps only the high byte."""

    is_deep = True

    @staticmethod
    def is_needed(picture: Image.Image) -> bool:
        # The raw mode is a tile's only argument, or for an interlaced file its first.
        tiles = getattr(picture, "tile", ())
        if picture.format != "PNG" or not any(";16" in str(tile.args) for tile in tiles):
            return False
        return picture.mode != "I;16" or "transparency" in picture.info

    def __init__(self, file: BinaryIO, header: Image.Image) -> None:
        self.file = file
        self.header = header
        self.size = header.size

    def decode(self) -> Raster:
        import imagecodecs

        silence("imagecodecs")
        self.file.seek(0)
        values = np.atleast_3d(imagecodecs.png_decode(self.file.read()))
        # Asked for EXIF that was not in the header, Pillow would decode the whole file again.
        orientation = _orientation(self.header) if "exif" in self.header.info else 1
        has_alpha = values.shape[2] in (2, 4)
        channels = Channels(values[..., :-1], values[..., -1:]) if has_alpha else Channels(values)
        return Raster(channels, orientation, self.header.info.get("icc_profile"))


def as_samples(
    values: np.ndarray, *, has_extra: bool, may_be_alpha: bool, no_data: float | None = None
) -> Image.Image | Channels:
    """Sort (H, W, C) into data and transparency. has_extra: the last channel is beyond grey or RGB."""
    if values.dtype == np.bool_:
        values = values * np.uint8(255)
    has_alpha = may_be_alpha and is_transparency(values[..., -1])
    if has_extra and not has_alpha and is_padding(values[..., -1]):
        values = values[..., :-1]
    if values.dtype == np.uint8 and values.shape[2] - has_alpha in (1, 3):
        return as_picture(values)
    return (
        Channels(values[..., :-1], values[..., -1:], no_data)
        if has_alpha
        else Channels(values, None, no_data)
    )


def as_picture(levels: np.ndarray) -> Image.Image:
    """Wrap uint8 (H, W, 1 to 4) as L, LA, RGB or RGBA."""
    return Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)


def inverted(values: np.ndarray) -> np.ndarray:
    return 1 - values if values.dtype.kind == "f" else ~values


def _orientation(picture: Image.Image) -> int:
    with suppress(Exception):  # broken EXIF does not spoil the picture
        return int(picture.getexif().get(Tag.Orientation, 1))
    return 1


def silence(library: str) -> None:
    """Keep a decoder's remarks off standard error, unless the program has set up logging."""
    logger = logging.getLogger(library)
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
