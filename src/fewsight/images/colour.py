"""From any 8-bit mode, colour profile and transparency to the sRGB that a viewer shows."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_NEARLY_WHITE = 220
_GREY = (112, 112, 112)


def to_resizable(picture: Image.Image) -> Image.Image:
    """Convert to L, LA, RGB, RGBA or CMYK, which can be interpolated, keeping the profile's own space."""
    grey = picture.mode in ("1", "L", "LA", "La")
    if picture.has_transparency_data:
        mode = "LA" if grey else "RGBA"
    else:
        mode = "L" if grey else "CMYK" if picture.mode == "CMYK" else "RGB"
    return picture if picture.mode == mode else picture.convert(mode)


def to_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """Make a new, opaque RGB picture from the result of `to_resizable`."""
    alpha = None
    if picture.mode in ("LA", "RGBA"):
        alpha = picture.getchannel("A")
        picture = picture.convert(picture.mode.removesuffix("A"))
    transform = _transform(profile, picture.mode) if isinstance(profile, bytes) else None
    picture = transform.apply(picture) if transform else picture.convert("RGB")
    if alpha is not None:
        picture = Image.composite(picture, Image.new("RGB", picture.size, _background(picture, alpha)), alpha)
    picture.info = {}  # orientation and profile are spent, and must not be applied again
    return picture


def _background(picture: Image.Image, alpha: Image.Image) -> tuple[int, int, int]:
    """Choose white, or grey if white would hide much of the picture. Grey shows white and black shapes."""
    opacity = np.asarray(alpha)
    light = np.asarray(picture.convert("L")) >= _NEARLY_WHITE
    return _GREY if opacity.sum(where=light) > opacity.sum() / 3 else (255, 255, 255)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build the conversion to sRGB, or None for a broken or mismatched profile, as viewers ignore those."""
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
