"""Folders of images for timing."""

import shutil
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from random import Random

from PIL import Image, ImageChops


def all_images(tasks: Path) -> list[Path]:
    images = sorted(tasks.glob("*/*/*"))
    Random(0).shuffle(images)
    return images


def copy_examples(task: Path, target: Path) -> list[Path]:
    """Five examples of each class. Gives the task's other images."""
    rest = []
    for folder in sorted(task.iterdir()):
        images = sorted(folder.iterdir())
        (target / folder.name).mkdir(parents=True)
        for image in images[:5]:
            shutil.copy(image, target / folder.name)
        rest += images[5:]
    return rest


def copy_images(images: list[Path], count: int, target: Path) -> Path:
    """Each copy ends in other bytes, so that no cache could know it."""
    target.mkdir()
    for number, image in enumerate(islice(cycle(images), count)):
        copy = target / f"{number:05} {image.parent.name}{image.suffix}"
        copy.write_bytes(image.read_bytes() + Random().randbytes(8))
    return target


def resized_images(images: list[Path], size: tuple[int, int], count: int, target: Path) -> Path:
    """Copies of a few images at this size, with a sensor's grain so that they compress as photos do."""
    originals = target.with_name(f"{target.name}-originals")
    originals.mkdir()
    grain = Image.effect_noise(size, 6).convert("RGB")
    for number, image in enumerate(images[:8]):
        picture = Image.open(image).convert("RGB").resize(size)
        ImageChops.add(picture, grain, offset=-128).save(originals / f"{number}.jpg", quality=90)
    return copy_images(sorted(originals.iterdir()), count, target)


def cropped_classes(images: list[Path], classes: int, each: int, target: Path) -> Path:
    """Any number of classes: each is random crops of one image."""
    random = Random(0)

    def crops(picture: Image.Image) -> Iterator[Image.Image]:
        while True:
            left, top, right, bottom = (random.uniform(0, 0.3) * side for side in picture.size * 2)
            yield picture.resize((160, 160), box=(left, top, picture.width - right, picture.height - bottom))

    for number, image in enumerate(islice(cycle(images), classes)):
        (target / str(number)).mkdir(parents=True)
        for place, crop in enumerate(islice(crops(Image.open(image).convert("RGB")), each)):
            crop.save(target / str(number) / f"{place}.jpg")
    return target
