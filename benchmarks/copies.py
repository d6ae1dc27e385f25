"""Near copies of pictures, as bursts and augmented exports hold them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from fewsight.images import Preprocessing, content_hash, load_picture
from fewsight.storage import cache_folder

Random = np.random.Generator


def _window(picture: Image.Image, share: float, random: Random) -> Image.Image:
    size = np.array(picture.size)
    corner = random.uniform(0, 1 - share, 2) * size
    return picture.crop(tuple(np.concatenate([corner, corner + share * size]).round()))


KINDS: dict[str, Callable[[Image.Image, Random], Image.Image]] = {
    "shifted": lambda picture, random: _window(picture, random.uniform(0.92, 0.99), random),
    "mirrored": lambda picture, _: ImageOps.mirror(picture),
    "turned": lambda picture, random: picture.rotate(90 * random.integers(1, 4), expand=True),
    "tilted": lambda picture, random: picture.rotate(
        random.choice([-1, 1]) * random.uniform(3, 15), Image.Resampling.BILINEAR
    ),
    "scaled": lambda picture, random: ImageOps.scale(_window(picture, random.uniform(0.8, 0.9), random), 0.8),
    "brightened": lambda picture, random: ImageEnhance.Brightness(picture).enhance(random.uniform(1.1, 1.3)),
    "re-saved": lambda picture, _: picture,
}


def near_copy(path: str, kind: str) -> Path:
    """Give the file of a picture's copy, which is made once and kept in the cache."""
    digest = content_hash(path)
    file = cache_folder("datasets") / "near-copies" / kind / f"{digest[:20]}.jpg"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        copy = KINDS[kind](load_picture(path, Preprocessing()), np.random.default_rng(int(digest[:8], 16)))
        copy.save(file, quality=50 if kind == "re-saved" else 92)
    return file
