"""Knowing an image again by its content."""

import hashlib

import numpy as np
from PIL import Image

from fewsight.images.opening import open_image
from fewsight.images.sources import ImageInput, open_bytes, reading


def content_hash(image: ImageInput) -> str:
    """SHA-256, in hex, of a file's bytes, or of the samples in memory and all that decides how they look."""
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


def _digest(description: object, samples: bytes) -> str:
    digest = hashlib.sha256(repr(description).encode())
    digest.update(samples)
    return digest.hexdigest()
