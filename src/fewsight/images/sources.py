"""What may stand for an image, and how a failure to read one is reported."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from fewsight.errors import FewsightError

EncodedImage = str | os.PathLike | bytes
ImageInput = EncodedImage | Image.Image | np.ndarray


class UnreadableImage(FewsightError):
    """One image that cannot be read. `cause` is the reason without the image's name."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)  # both, so that it survives pickling between processes
        self.name = name
        self.cause = cause

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.cause}"


@contextmanager
def reading(image: ImageInput) -> Iterator[None]:
    """Report any failure in the block as an UnreadableImage. A FewsightError's message becomes the cause."""
    try:
        if not isinstance(image, ImageInput):
            raise FewsightError("expected a path, the bytes of a file, a PIL image or a NumPy array")
        yield
    except Exception as error:  # decoders raise a dozen unrelated types for damaged files
        raise UnreadableImage(name_of(image), _cause(error)) from error


def open_bytes(image: EncodedImage) -> BinaryIO:
    if isinstance(image, bytes):
        return io.BytesIO(image)
    path = Path(image)
    if "\0" in str(path):
        raise FewsightError("no file can have a NUL character in its name")
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):  # opening a pipe would wait for ever
        raise FewsightError("a folder, not an image" if stat.S_ISDIR(mode) else "not a regular file")
    return path.open("rb")


def path_of(image: ImageInput) -> str | None:
    """Give an image's path, or None if it is in memory."""
    return os.fsdecode(image) if isinstance(image, str | os.PathLike) else None


def name_of(image: object) -> str:
    """Name an image in a message."""
    if isinstance(image, str | os.PathLike):
        return os.fsdecode(image)
    if isinstance(image, bytes):
        return f"an image of {len(image)} bytes"
    if isinstance(image, np.ndarray):
        return f"an array of shape {image.shape}"
    if isinstance(image, Image.Image):
        return str(getattr(image, "filename", "") or "a PIL image")
    return f"an object of type {type(image).__name__}"


def _cause(error: Exception) -> str:
    if isinstance(error, FewsightError):
        return str(error)
    if isinstance(error, MemoryError):
        return "not enough memory to decode it"
    if isinstance(error, FileNotFoundError) and error.filename:
        return "a broken link" if Path(error.filename).is_symlink() else "no such file"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return f"truncated or damaged ({' '.join(str(error).split()) or type(error).__name__})"
