"""The images that some episodes draw from a data set."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from fewsight.episodes.data import ImageSet
from fewsight.episodes.sampling import Sampler
from fewsight.images import ImageInput, stored_size


def drawn_images(images: ImageSet, sampler: Sampler, episodes: Sequence[int]) -> dict[int, ImageInput]:
    classes = list(images.classes.values())
    places = ((int(number), *sampler.locate(number)) for number in sampler.drawn_by(episodes))
    return {number: classes[owner][place] for number, owner, place in places}


def describe_sizes(images: Sequence[ImageInput]) -> str:
    """Such as "84x84". Reading every header also finds most damaged files before any work is done."""
    sizes = Counter(map(stored_size, images))
    if len(sizes) == 1:
        return "{}x{}".format(*next(iter(sizes)))
    shorter = sorted(min(size) for size in sizes.elements())
    return f"varied, median shorter side {shorter[len(shorter) // 2]}"


def fingerprint(digests: Sequence[str]) -> str:
    return hashlib.sha256("".join(digests).encode()).hexdigest()
