"""Opening any image as far as its header, behind one small interface."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from fewsight.errors import FewsightError, check_extra
from fewsight.images import formats
from fewsight.images.damage import check_end
from fewsight.images.readers import ArrayReader, DeepPngReader, JpegReader, PillowReader, Reader, silence
from fewsight.images.sources import EncodedImage, ImageInput, open_bytes, reading
from fewsight.images.tiff import open_tiff

MAX_PIXELS = 250_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"

# Larger images are decoded one at a time, so that peak memory does not grow with the number of threads.
_HUGE_PIXELS = 30_000_000
_one_huge_image = threading.Lock()


@contextmanager
def open_image(image: ImageInput, at_least: int | None = None) -> Iterator[Reader]:
    """Read the header. Any failure, here or in the block, is an UnreadableImage.

    at_least: allow a JPEG to be decoded at a reduced scale, with no side shorter than this.
    """
    with reading(image), ExitStack() as stack:
        _configure_pillow()
        reader: Reader
        if isinstance(image, np.ndarray):
            reader = ArrayReader(image)
        elif isinstance(image, Image.Image):
            reader = PillowReader(image)
        else:
            _check_suffix(image)
            reader = _open_file(stack.enter_context(open_bytes(image)))
        if _pixel_count(reader) > MAX_PIXELS:
            raise FewsightError(TOO_LARGE)
        if 0 in reader.size:
            raise FewsightError("it has no pixels")
        if at_least and isinstance(reader, JpegReader):
            reader.draft(at_least)
        if _pixel_count(reader) > _HUGE_PIXELS:
            stack.enter_context(_one_huge_image)
        yield reader


def _pixel_count(reader: Reader) -> int:
    """Count the pixels, once for every four channels."""
    return reader.size[0] * reader.size[1] * max(reader.channel_count, 4) // 4


def _check_suffix(image: EncodedImage) -> None:
    if not isinstance(image, bytes) and formats.has_unsupported_suffix(os.fspath(image)):
        raise FewsightError(f"{Path(image).suffix} files are not supported; {formats.CONVERT_ADVICE}")


def _open_file(file: BinaryIO) -> Reader:
    head = file.read(formats.SIGNATURE_BYTES)
    kind = formats.format_of(head)
    if kind is None:
        raise FewsightError("not an image in a supported format" if head else "the file is empty")
    silence("PIL")
    if kind == "HEIF":
        _register_heif()
    try:
        picture = Image.open(file, formats=[kind])
    except Image.DecompressionBombError:
        raise FewsightError(TOO_LARGE) from None
    except UnidentifiedImageError:
        if kind == "TIFF":  # Pillow knows neither floating-point colour nor 64-bit samples
            return open_tiff(file, None)
        raise FewsightError(f"truncated or damaged (not a valid {kind} header)") from None
    if kind == "JPEG":
        return JpegReader(file, picture)
    if kind == "TIFF":
        return open_tiff(file, picture)
    check_end(file, picture)
    return DeepPngReader(file, picture) if DeepPngReader.is_needed(picture) else PillowReader(picture)


@cache
def _register_heif() -> None:
    check_extra("Reading HEIC", "heic", "pillow_heif")
    import pillow_heif

    pillow_heif.register_heif_opener()


def _configure_pillow() -> None:
    """Set Pillow's size limit and warning filter for the whole process, as other threads decode too."""
    # Pillow refuses images of more than twice this.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)
    # Its warnings, about size and odd metadata, name no file. Filters get reset, so look every time.
    if not any(getattr(rule[3], "pattern", None) == r"PIL\." for rule in warnings.filters):
        warnings.filterwarnings("ignore", module=r"PIL\.")
