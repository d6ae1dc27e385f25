"""Segmentation masks that lie among the examples.

A mask is told by two things together: its name ties it to another image, and it is made of flat areas.
Names are compared first, so an ordinary folder costs no decoding.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fewsight.images.class_names import words_of
from fewsight.images.loading import load_picture
from fewsight.images.preprocessing import Preprocessing
from fewsight.images.sources import UnreadableImage

_FOLDER_WORDS = r"(bin|seg)?masks?|segs?|segmentations?|gt|(ground)?truths?|annotations?|labels|trimaps?"
_MASK_FOLDER = re.compile(_FOLDER_WORDS)
# The further words mark a mask inside a class, but could well be the name of a class.
_MASK_WORD = re.compile(rf"{_FOLDER_WORDS}|label|lbl|msk|anno?|roi|(outline|contour|lesion|matte)s?|alpha")
_PHOTO_WORDS = {"img", "image", "photo", "rgb", "raw", "sat", "input", "orig", "original"}

_SIDE = 256  # at which an image is inspected
_FEW_COLOURS = 8
_FLAT_SHARE = 0.9
_JPEG_NOISE = 24  # how far compression moves black and white


class _Name(NamedTuple):
    path: Path
    words: tuple[str, ...]  # of the file's stem
    subject: tuple[str, ...]  # those that a photo and its mask share
    marks: int  # how many words of its path within the class say "mask"
    is_in_mask_folder: bool


class _Look(NamedTuple):
    aspect: float
    has_few_colours: bool
    is_flat: bool  # also true of a mask with soft edges or many labels


def find_masks(folder: Path, classes: Mapping[str, Sequence[Path]]) -> set[Path]:
    """Find the masks among the images of a folder's classes."""
    depth = len(folder.parts) + 1
    names = {label: [_name(path, depth) for path in paths] for label, paths in classes.items()}
    masks = {path for members in names.values() for path in _masks_in_class(members)}
    suspects = [label for label in names if any(map(_MASK_FOLDER.fullmatch, words_of(label)))]
    photos = {name.subject: name.path for label in names if label not in suspects for name in names[label]}
    for label in suspects:
        twins = [photos[name.subject] for name in names[label] if name.subject in photos]
        has_twins = 2 * len(twins) >= len(names[label]) and not all(map(_is_flat, twins))
        if has_twins and all(map(_is_flat, classes[label])):
            masks.update(classes[label])
    return masks


def _name(path: Path, depth: int) -> _Name:
    words = words_of(path.stem)
    subject = tuple(word for word in words if word not in _PHOTO_WORDS and not _MASK_WORD.fullmatch(word))
    folder_words = words_of(" ".join(path.parts[depth:-1]))
    marks = sum(bool(_MASK_WORD.fullmatch(word)) for word in (*folder_words, *words))
    return _Name(path, words, subject, marks, any(map(_MASK_FOLDER.fullmatch, folder_words)))


def _masks_in_class(names: list[_Name]) -> Iterator[Path]:
    by_subject: dict[tuple[str, ...], _Name] = {}
    by_words: dict[tuple[str, ...], _Name] = {}
    for name in sorted(names, key=lambda name: (name.marks, not _is_jpeg(name.path))):
        by_subject.setdefault(name.subject, name)
        by_words.setdefault(name.words, name)
    fewest_marks = min(name.marks for name in names)
    for name in names:
        if name.marks > fewest_marks and _is_named_as_mask(name, by_subject):
            if _is_flat(name.path):
                yield name.path
        elif not _is_jpeg(name.path) and any(_outlines(name.path, twin) for twin in _twins(name, by_words)):
            yield name.path


def _is_named_as_mask(name: _Name, by_subject: Mapping[tuple[str, ...], _Name]) -> bool:
    """Tell whether it is like masks/x.png or mask.png, or like a_mask.png or a_mask_2.png beside a.jpg."""
    if name.is_in_mask_folder or not name.subject:
        return True
    starts = (name.subject[:end] for end in range(1, len(name.subject) + 1))
    return any(start in by_subject and by_subject[start].marks < name.marks for start in starts)


def _twins(name: _Name, by_words: Mapping[tuple[str, ...], _Name]) -> Iterator[Path]:
    """List the images that it is named after, as a.png, a_x.png and x_a.png are after a.jpg."""
    words = name.words
    shorter = [rest for added, rest in ((words[-1:], words[:-1]), (words[:1], words[1:])) if _is_text(added)]
    for twin in (by_words[key].path for key in (words, *shorter) if key in by_words):
        if twin != name.path and (twin.parent == name.path.parent or twin.suffix != name.path.suffix):
            yield twin


def _outlines(path: Path, twin: Path) -> bool:
    """Tell by the pixels alone whether an image is its twin's mask."""
    if not (mask := _look(path)) or not mask.has_few_colours or not (photo := _look(twin)):
        return False
    return not photo.has_few_colours and abs(mask.aspect / photo.aspect - 1) < 0.02


def _is_flat(path: Path) -> bool:
    return bool((look := _look(path)) and look.is_flat)


def _look(path: Path) -> _Look | None:
    try:
        picture = load_picture(path, Preprocessing(), _SIDE)
    except UnreadableImage:
        return None  # it stays an example, and is named when the examples are read
    aspect = picture.width / picture.height
    picture.thumbnail((_SIDE, _SIDE), Image.Resampling.NEAREST, None)
    pixels = np.asarray(picture).reshape(-1, 3)
    has_few_colours = picture.getcolors(_FEW_COLOURS) is not None
    repeated = (pixels == np.roll(pixels, 1, axis=0)).all(axis=1).mean()
    black, white = ((values < _JPEG_NOISE).all(axis=1).mean() for values in (pixels, 255 - pixels))
    # A dark photo is mostly black too, but the rest of it is more grey than white.
    is_black_and_white = black + white > _FLAT_SHARE and 1 - black - white < min(black, white)
    return _Look(aspect, has_few_colours, has_few_colours or is_black_and_white or repeated > _FLAT_SHARE)


def _is_jpeg(path: Path) -> bool:
    return path.name.lower().endswith((".jpg", ".jpeg"))


def _is_text(words: tuple[str, ...]) -> bool:
    return "".join(words).isalpha()
