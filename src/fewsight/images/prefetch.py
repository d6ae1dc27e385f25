"""Decoding in threads, a little ahead of whoever takes the pixels."""

import os
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image

from fewsight.images.loading import load_pixels
from fewsight.images.preprocessing import Preprocessing
from fewsight.images.sources import ImageInput, UnreadableImage
from fewsight.threads import thread_limit

MOST_THREADS = 8
MOST_IMAGES_AHEAD = 32
MOST_BYTES_AHEAD = 128 << 20  # of inputs that are themselves in memory


class Decoded(NamedTuple):
    """An input with its pixels, (size, size, 3) uint8, or with the reason that it has none."""

    source: ImageInput | None
    pixels: np.ndarray | None
    error: UnreadableImage | None


def decode_ahead(
    images: Iterable[ImageInput | None], preprocessing: Preprocessing
) -> Generator[Decoded, None, None]:
    """One result for each image, in order. Closing the iterator drops the work not yet begun.

    None passes through, with neither pixels nor an error.
    """
    pool = ThreadPoolExecutor(min(MOST_THREADS, thread_limit() or os.cpu_count() or 1), "fewsight-decode")
    ahead: deque[tuple[Future[Decoded], int]] = deque()
    try:
        for image in images:
            ahead.append((_start(pool, image, preprocessing), _bytes_held(image)))
            while len(ahead) >= MOST_IMAGES_AHEAD or sum(held for _, held in ahead) > MOST_BYTES_AHEAD:
                yield ahead.popleft()[0].result()
        while ahead:
            yield ahead.popleft()[0].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _start(
    pool: ThreadPoolExecutor, image: ImageInput | None, preprocessing: Preprocessing
) -> Future[Decoded]:
    # The caller may refill an array, or close or seek a PIL image, as soon as the next one is asked for.
    if image is None or isinstance(image, Image.Image):
        done: Future[Decoded] = Future()
        done.set_result(Decoded(None, None, None) if image is None else _decode(image, image, preprocessing))
        return done
    return pool.submit(
        _decode, image, image.copy() if isinstance(image, np.ndarray) else image, preprocessing
    )


def _decode(source: ImageInput, content: ImageInput, preprocessing: Preprocessing) -> Decoded:
    try:
        return Decoded(source, load_pixels(content, preprocessing), None)
    except UnreadableImage as error:
        # A fresh error, since the traceback of this one holds on to the half-decoded image.
        return Decoded(source, None, UnreadableImage(error.name, error.cause))


def _bytes_held(image: ImageInput | None) -> int:
    if isinstance(image, Image.Image):
        return image.width * image.height * 4
    if isinstance(image, np.ndarray):
        return image.nbytes
    return len(image) if isinstance(image, bytes) else 0
