"""What callers pass: images in memory or as files and folders, their labels, and class names."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from fewsight.classifier.examples import Label, as_label
from fewsight.errors import FewsightError
from fewsight.images import ImageInput, find_images, path_of
from fewsight.images.name_file import MOST_NAMES

Images = ImageInput | Iterable[ImageInput]
Names = Iterable[object] | Mapping[Any, str | None]


def each_image(images: Images) -> Iterable[ImageInput]:
    """Iterate over the images. One image counts as a list of one."""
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


def labelled(images: Images, labels: Iterable[object] | None) -> list[tuple[ImageInput, Label]]:
    """Pair each image with its label."""
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise FewsightError(f"Give a list with one label for each image, not {labels!r}.")
    pictures, names = list(each_image(images)), [as_label(label) for label in labels]
    if not pictures or len(pictures) != len(names):
        raise FewsightError(f"Give some images and one label for each, not {len(pictures)} and {len(names)}.")
    return list(zip(pictures, names, strict=True))


def described(names: Names) -> dict[Label, str]:
    """Pair each class name with its description, which may be empty."""
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        raise FewsightError(f"Give a list of class names, or a mapping to their descriptions, not {names!r}.")
    pairs = names.items() if isinstance(names, Mapping) else ((name, "") for name in names)
    descriptions = {as_label(name): str(text or "") for name, text in pairs}
    if not 1 <= len(descriptions) <= MOST_NAMES:
        raise FewsightError(f"Give from 1 to {MOST_NAMES:,} class names, not {len(descriptions):,}.")
    return descriptions
