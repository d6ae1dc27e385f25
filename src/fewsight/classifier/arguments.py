"""What callers pass as images: one or many, in memory, or as files and folders."""

import io
import os
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from fewsight.errors import FewsightError
from fewsight.images import ImageInput, find_images

Images = ImageInput | Iterable[ImageInput]


def each_image(images: Images) -> Iterable[ImageInput]:
    """One image counts as a list of one."""
    if isinstance(images, np.ndarray):
        is_one = images.ndim == 2 or (images.ndim == 3 and images.shape[2] in (1, 3, 4))
        return [images] if is_one else images
    if isinstance(images, str | os.PathLike | bytes | Image.Image):
        return [images]
    if isinstance(images, io.IOBase):  # it is iterable, but by lines
        raise FewsightError("Give an open file's bytes, or its path, and not the file itself.")
    if not isinstance(images, Iterable):
        raise FewsightError(f"Images must be paths, PIL images or arrays, not {type(images).__name__}.")
    return images


def with_folders_opened(images: Images) -> Iterator[ImageInput]:
    if isinstance(images, str | os.PathLike):
        return find_images([images])
    return (found for image in each_image(images) for found in _opened(image))


def _opened(image: ImageInput) -> Iterable[ImageInput]:
    path = path_of(image)
    # Path.is_dir raises at a name that is too long. Reading the image gives that cause in its row.
    return find_images([path]) if path and os.path.isdir(path) else [image]  # noqa: PTH112


def path_of(image: ImageInput) -> str | None:
    return os.fsdecode(image) if isinstance(image, str | os.PathLike) else None
