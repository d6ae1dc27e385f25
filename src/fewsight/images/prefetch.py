"""Decoding in threads, a little ahead of whoever takes the pixels."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from PIL import Image

from fewsight.errors import listing, warn
from fewsight.images.loading import load
from fewsight.images.preprocessing import Preprocessing
from fewsight.images.sources import ImageInput, UnreadableImage, name_of
from fewsight.threads import thread_limit

MOST_THREADS = 8
MOST_IMAGES_AHEAD = 32
MOST_BYTES_AHEAD = 128 << 20  # of inputs that are themselves in memory


class Decoded(NamedTuple):
    """An input with its pixels, (size, size, 3) uint8, or with the reason that it has none."""

    source: ImageInput | None
    pixels: np.ndarray | None
    error: UnreadableImage | None
    digest: str = ""  # the picture's identity, if it has pixels
    other_sizes: Mapping[int, np.ndarray] = MappingProxyType({})
    unused_pages: int = 0  # of a TIFF


def decode_ahead(
    images: Iterable[ImageInput | None], preprocessing: Preprocessing, other_sizes: Sequence[int] = ()
) -> Generator[Decoded, None, None]:
    """Yield one result for each image, in order. Closing the iterator drops the work not yet begun.

    None passes through, with neither pixels nor an error. Files with unused pages are named at the end.
    other_sizes: more sides to resize each image to. They change neither `pixels` nor `digest`.
    """
    pool = ThreadPoolExecutor(min(MOST_THREADS, thread_limit() or os.cpu_count() or 1), "fewsight-decode")
    ahead: deque[tuple[Future[Decoded], int]] = deque()
    partly_used: list[str] = []

    def take() -> Decoded:
        decoded = ahead.popleft()[0].result()
        if decoded.unused_pages:
            partly_used.append(f"{name_of(decoded.source)} ({decoded.unused_pages} unused)")
        return decoded

    try:
        for image in images:
            if image is None and not ahead:
                yield Decoded(None, None, None)
                continue
            ahead.append((_start(pool, image, preprocessing, other_sizes), _bytes_held(image)))
            while len(ahead) >= MOST_IMAGES_AHEAD or sum(held for _, held in ahead) > MOST_BYTES_AHEAD:
                yield take()
        while ahead:
            yield take()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if partly_used:
        warn(
            f"Only the first page, slice or time point is used of {listing(partly_used)}. "
            "To use the others, save each as a file of its own."
        )


def each_readable(images: Iterable[ImageInput], preprocessing: Preprocessing) -> Iterator[np.ndarray]:
    """Yield each image's pixels, and raise at the first that cannot be read."""
    for decoded in decode_ahead(images, preprocessing):
        if decoded.pixels is None:
            raise decoded.error or UnreadableImage("None", "it is no image")
        yield decoded.pixels


def _start(
    pool: ThreadPoolExecutor, image: ImageInput | None, preprocessing: Preprocessing, sizes: Sequence[int]
) -> Future[Decoded]:
    # The caller may refill an array, or close or seek a PIL image, as soon as the next one is asked for.
    if image is None or isinstance(image, Image.Image):
        done: Future[Decoded] = Future()
        done.set_result(
            Decoded(None, None, None) if image is None else _decode(image, image, preprocessing, sizes)
        )
        return done
    content = image.copy() if isinstance(image, np.ndarray) else image
    return pool.submit(_decode, image, content, preprocessing, sizes)


def _decode(
    source: ImageInput, content: ImageInput, preprocessing: Preprocessing, sizes: Sequence[int]
) -> Decoded:
    try:
        return Decoded(source, error=None, **load(content, preprocessing, sizes)._asdict())
    except UnreadableImage as error:
        # A fresh error, since the traceback of this one holds on to the half-decoded image.
        return Decoded(source, None, UnreadableImage(error.name, error.cause))


def _bytes_held(image: ImageInput | None) -> int:
    if isinstance(image, Image.Image):
        return image.width * image.height * 4
    if isinstance(image, np.ndarray):
        return image.nbytes
    return len(image) if isinstance(image, bytes) else 0
