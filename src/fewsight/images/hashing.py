"""Knowing an image again by its content."""

import hashlib
from collections.abc import Container

import numpy as np
from PIL import Image

from fewsight.images.opening import open_image
from fewsight.images.readers import Channels
from fewsight.images.sources import ImageInput, open_bytes, reading


def content_hash(image: ImageInput) -> str:
    """Hash a file's bytes, or the samples in memory and all that decides how they look (SHA-256, hex)."""
    if isinstance(image, Image.Image):
        with open_image(image) as reader:
            raster = reader.decode()
            look = (
                image.getpalette(None),
                image.info.get("transparency"),
                raster.orientation,
                raster.profile,
            )
            return _digest((image.mode, image.size, look), image.tobytes())
    with reading(image):
        if isinstance(image, np.ndarray):
            return _digest((image.shape, image.dtype.str), image.tobytes())
        with open_bytes(image) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def picture_digest(pixels: np.ndarray, uncut: Image.Image | Channels | None) -> str:
    """Identify a picture by the encoder's pixels, and by all its samples if those leave some out."""
    if uncut is None:
        return content_hash(pixels)
    values = uncut.values if isinstance(uncut, Channels) else np.asarray(uncut)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    return f"{content_hash(pixels)}:{_digest((values.shape, values.dtype.str), values.data)}"


def known_as(digest: str, known: Container[str]) -> str:
    """Give the digest that a picture has among known ones, or its own if it is new.

    Classifiers that were saved by the first release know every picture by the encoder's pixels alone.
    """
    pixels_alone = digest.partition(":")[0]
    return pixels_alone if digest not in known and pixels_alone in known else digest


def _digest(description: object, samples: bytes | memoryview) -> str:
    digest = hashlib.sha256(repr(description).encode())
    digest.update(samples)
    return digest.hexdigest()
