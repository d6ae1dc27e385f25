"""The images to pretrain on: any folder, or a benchmark's training classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torch.utils.data import ConcatDataset

from fewsight.episodes.data import open_images
from fewsight.episodes.data.source import LazyImages
from fewsight.errors import warn
from fewsight.images import ImageInput, Preprocessing, decode_ahead, find_images
from fewsight.progress import track


class UnlabelledImages(NamedTuple):
    images: Sequence[ImageInput]
    classes: list[str]  # as far as the folders' names tell, so that none of them is tested later
    split: str | None
    unreadable: int = 0


def open_unlabelled(data: Path, split: str | None, download: bool) -> UnlabelledImages:
    """List a benchmark's training images or, without a split, every readable image in the folder."""
    if split:
        part = open_images(data, split, "train", download)
        # Still lazy, so that a worker process is sent where the pixels are, and not the pixels.
        joined: ConcatDataset[ImageInput] = ConcatDataset(part.classes.values())  # type: ignore[arg-type]
        return UnlabelledImages(LazyImages(range(len(joined)), joined.__getitem__), part.names, part.split)

    # One damaged file must not end a job of days, so each is tried first.
    found, paths = list(find_images([data])), []
    for decoded, path in zip(
        track(decode_ahead(found, Preprocessing(size=8)), "Checking", len(found)), found, strict=True
    ):
        if decoded.error:
            warn(f"An image is left out. {decoded.error}")
        else:
            paths.append(path)
    classes = sorted({path.parent.name for path in paths if path.parent != data})
    return UnlabelledImages(paths, classes, None, len(found) - len(paths))
