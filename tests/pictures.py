"""Pictures that even a random ViT tells apart: noisy copies of one coarse pattern for each class."""

import zlib

import numpy as np
from PIL import Image


def picture(kind, number=0, noise=12):
    seed = zlib.crc32(str(kind).encode())
    pattern = np.random.default_rng(seed).integers(0, 256, (4, 4, 3))
    noisy = pattern + np.random.default_rng([seed, number]).normal(0, noise, pattern.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).resize((32, 32), Image.Resampling.NEAREST)


def write_classes(folder, kinds, each=3, first=0, noise=12):
    for kind in kinds:
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for number in range(first, first + each):
            picture(kind, number, noise).save(folder / kind / f"{number:03}.png")
    return folder


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
