"""The pickles and npz files that Ren et al., MetaOptNet and learn2learn distribute."""

import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewsight.episodes.data.converted import LabelledImages, check_pixels, converted
from fewsight.episodes.data.source import Classes, DataSource, Subset, select_classes
from fewsight.episodes.data.splits import Part, split_classes
from fewsight.episodes.data.unpickle import as_text, entries, load_pickle
from fewsight.errors import FewsightError

# MetaOptNet's train_phase_val and train_phase_test files hold training classes, and are not read.
PART_IN_FILE_NAME = {"train": ("train", "train_phase_train"), "val": ("val", "validation"), "test": ("test",)}


class PickleFormat(NamedTuple):
    split: str
    layout: str
    file_names: tuple[str, ...]
    # Takes a prefix for the names of classes that have only numbers, then the files.
    read: Callable[..., LabelledImages]


def _ren_mini(prefix: str, path: Path) -> LabelledImages:
    images, rows_by_class = entries(load_pickle(path), path, "image_data", "class_dict")
    check_pixels(images, path)
    for name, rows in rows_by_class.items():
        if not all(0 <= row < len(images) for row in rows):
            raise FewsightError(f"Class {as_text(name)} in {path} lists images that the file does not hold.")
        yield from ((as_text(name), images[row]) for row in rows)


def _metaoptnet(prefix: str, path: Path) -> LabelledImages:
    content = load_pickle(path)
    images, labels = entries(content, path, "data", "labels")
    check_pixels(images, path)
    names = {label: as_text(name) for name, label in content.get("catname2label", {}).items()}
    return zip(_class_names(prefix, labels, len(images), path, names), images, strict=True)


def _ren_tiered(prefix: str, path: Path, labels_path: Path) -> LabelledImages:
    (labels,) = entries(load_pickle(labels_path), labels_path, "label_specific")
    files = load_pickle(path)
    if not isinstance(files, list) or not all(isinstance(file, np.ndarray) for file in files):
        raise FewsightError(f"{path} should be a pickled list of arrays, each an encoded PNG.")
    return zip(
        _class_names(prefix, labels, len(files), path, {}), (file.tobytes() for file in files), strict=True
    )


def _tiered_npz(prefix: str, path: Path, labels_path: Path) -> LabelledImages:
    """Read Ren's or MetaOptNet's arrays, which both put blue first.

    Ren's code fills them through OpenCV. MetaOptNet's do not say, but Meta-Baseline (Chen et al., 2021)
    reverses their channels.
    """
    content = load_pickle(labels_path)
    is_rens = isinstance(content, dict) and "label_specific" in content
    (labels,) = entries(content, labels_path, "label_specific" if is_rens else "labels")
    for name, image in zip(
        _class_names(prefix, labels, len(labels), path, {}), _npz_images(path, len(labels)), strict=True
    ):
        yield name, image[..., ::-1]


FORMATS = (
    PickleFormat("mini-imagenet", "Ren's pickles", ("mini-imagenet-cache-{}.pkl",), _ren_mini),
    PickleFormat(
        "mini-imagenet", "MetaOptNet's pickles", ("miniImageNet_category_split_{}.pickle",), _metaoptnet
    ),
    PickleFormat("tiered-imagenet", "Ren's pickles", ("{}_images_png.pkl", "{}_labels.pkl"), _ren_tiered),
    PickleFormat(
        "tiered-imagenet",
        "Ren's pickles",
        ("tiered-imagenet-{}_images_png.pkl", "tiered-imagenet-{}_labels.pkl"),
        _ren_tiered,
    ),
    PickleFormat("tiered-imagenet", "npz arrays", ("{}_images.npz", "{}_labels.pkl"), _tiered_npz),
    PickleFormat("cifar-fs", "MetaOptNet's pickles", ("CIFAR_FS_{}.pickle",), _metaoptnet),
    PickleFormat("fc100", "MetaOptNet's pickles", ("FC100_{}.pickle",), _metaoptnet),
)


def pickled_sources(root: Path, part: Part) -> Iterator[DataSource]:
    """Yield a source for each format in which root holds this part."""
    for form in FORMATS:
        for spelling in PART_IN_FILE_NAME[part]:
            paths = [root / name.format(spelling) for name in form.file_names]
            if all(path.is_file() for path in paths):
                yield DataSource(
                    form.layout, {part: Subset(partial(_read, form, part, paths))}, (form.split,)
                )


def _read(form: PickleFormat, part: Part, paths: list[Path], wanted: Collection[str] | None) -> Classes:
    prefix = f"{form.split} {part} "
    classes = converted(paths, partial(form.read, prefix, *paths), _unpacked_size(paths[0]))
    if not all(name.startswith(prefix) for name in classes):
        return select_classes(classes, wanted)
    # Without names, the file's name and its number of classes are all that can be checked.
    if len(classes) != (expected := len(split_classes(form.split, part))):
        raise FewsightError(f"{paths[0]} has {len(classes)} classes, and {prefix}has {expected}.")
    return classes


def _class_names(
    prefix: str, labels: Sequence[Any], count: int, path: Path, names: dict[int, str]
) -> list[str]:
    _check_count(path, count, len(labels))
    return [names.get(label) or f"{prefix}{label:0>3}" for label in np.asarray(labels).tolist()]


def _check_count(path: Path, images: int, labels: int) -> None:
    if images != labels:
        raise FewsightError(f"{path} has {images} images for {labels} labels.")


def _unpacked_size(path: Path) -> int:
    if path.suffix == ".npz" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    return path.stat().st_size


def _npz_images(path: Path, count: int) -> Iterator[np.ndarray]:
    """Yield one image at a time, as np.load would hold all 9.5 GB of tieredImageNet's training set."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("images.npy") as file:
            np.lib.format.read_magic(file)
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
            check_pixels(np.broadcast_to(np.zeros((), dtype), shape), path)
            _check_count(path, shape[0], count)
            if is_fortran:
                raise FewsightError(f"The images in {path} are in Fortran order. Save them in C order.")
            for _ in range(count):
                yield np.frombuffer(file.read(int(np.prod(shape[1:]))), np.uint8).reshape(shape[1:])
    except FewsightError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError) as error:
        raise FewsightError(f"Cannot read the array 'images' of {path}: {error}.") from error
