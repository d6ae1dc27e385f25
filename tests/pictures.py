"""Pictures that even a random ViT tells apart: one coarse pattern of colours for each class, with noise."""

import zlib

import numpy as np
from PIL import Image


def picture(kind, number=0, noise=12, in_grey_too=False):
    """Unless the pattern is to show in grey too, its colours are equally bright, and so give no keypoints."""
    seed = zlib.crc32(str(kind).encode())
    pattern = np.random.default_rng(seed).integers(0, 256, (4, 4, 3))
    if not in_grey_too:  # with the same keypoints, a class's pictures would all be near copies
        pattern = 128 + 0.9 * (pattern - pattern @ [[0.299], [0.587], [0.114]])
    noisy = pattern + np.random.default_rng([seed, number]).normal(0, noise, pattern.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).resize((32, 32), Image.Resampling.NEAREST)


def write_classes(folder, kinds, each=3, first=0, noise=12, in_grey_too=False):
    for kind in kinds:
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for number in range(first, first + each):
            picture(kind, number, noise, in_grey_too).save(folder / kind / f"{number:03}.png")
    return folder


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
