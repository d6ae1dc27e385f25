"""Miniature copies of the benchmarks, in which each image's pixels tell its class and number."""

import io
import pickle
import tarfile
import warnings
import zlib
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from fewsight.episodes.data import open_images, split_classes

PARTS = ("train", "val", "test")


def all_classes(split):
    return sorted(name for part in PARTS for name in split_classes(split, part))


def pixels(name, number, height=3, width=4):
    generator = np.random.default_rng([zlib.crc32(name.encode()), number])
    return generator.integers(0, 256, (height, width, 3), dtype=np.uint8)


@cache
def png(name, number):
    """Lossless whatever the file is then called, so that pixels can be compared exactly."""
    file = io.BytesIO()
    Image.fromarray(pixels(name, number)).save(file, "PNG")
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_pickle(path, value, protocol=2):
    return write(path, pickle.dumps(value, protocol))


def write_class_folders(folder, names, numbers=(0, 1), file_name="{number}.png"):
    for name in names:
        for number in numbers:
            write(folder / name / file_name.format(name=name, number=number), png(name, number))
    return folder


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@cache
def cifar_members():
    """Image 0 of each class is in CIFAR's train file, and image 1 in its test file."""
    names = all_classes("cifar-fs")
    labels = list(reversed(range(100)))
    files = {"meta": {b"fine_label_names": [name.encode() for name in names]}}
    for number, half in enumerate(("train", "test")):
        images = [pixels(names[label], number, 32, 32) for label in labels]
        planes = [np.concatenate([image[..., channel].ravel() for channel in range(3)]) for image in images]
        files[half] = {b"data": np.stack(planes), b"fine_labels": labels}
    return {f"cifar-100-python/{name}": pickle.dumps(value, 2) for name, value in files.items()}


def cub_members():
    images = {
        f"CUB_200_2011/images/{name}/{number}.jpg": png(name, number)
        for number in (1, 0)
        for name in all_classes("cub")
    }
    junk = {"CUB_200_2011/images/004.Groove_billed_Ani/._0.jpg": b"junk", "attributes.txt": b"1 bill"}
    return images | junk | {"CUB_200_2011/image_class_labels.txt": b"1 1\n"}


def open_miniature(*arguments, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*where the standard is")
        return open_images(*arguments, **options)


def decoded(image):
    if isinstance(image, np.ndarray):
        return image
    with Image.open(image if isinstance(image, Path) else io.BytesIO(image)) as picture:
        return np.asarray(picture)


def assert_holds(image_set, names, numbers=(0, 1), size=(3, 4)):
    assert list(image_set.classes) == sorted(names)
    assert_pixels(image_set, sorted(names), numbers, size)


def assert_pixels(image_set, names, numbers=(0, 1), size=(3, 4)):
    for name, images in zip(names, image_set.classes.values(), strict=True):
        expected = np.stack([pixels(name, number, *size) for number in numbers])
        np.testing.assert_array_equal([decoded(image) for image in images], expected, strict=True)
