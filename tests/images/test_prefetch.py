import itertools
import threading

import numpy as np
import pytest
from PIL import Image

from fewsight.images import Preprocessing, decode_ahead, prefetch

TINY = Preprocessing(size=4)


def flat(level):
    return np.full((8, 8), level, np.uint8)


def test_results_keep_their_order_and_an_error_stops_nothing():
    images = [b"junk" if level % 7 == 0 else flat(level) for level in range(100)]
    for level, (image, result) in enumerate(zip(images, decode_ahead(images, TINY), strict=True)):
        assert result.source is image
        if level % 7:
            assert (result.pixels[0, 0, 0], result.error) == (level, None)
        else:
            assert result.pixels is None
            assert "not an image" in result.error.cause


@pytest.mark.parametrize(("budget", "taken"), [(1 << 20, prefetch.MOST_IMAGES_AHEAD), (100, 2)])
def test_look_ahead_is_bounded_and_closing_ends_the_threads(monkeypatch, budget, taken):
    monkeypatch.setattr(prefetch, "MOST_BYTES_AHEAD", budget)
    others = set(threading.enumerate())
    counter = itertools.count()
    results = decode_ahead((flat(0) for _ in counter), TINY)
    next(results)
    assert next(counter) == taken
    workers = set(threading.enumerate()) - others
    results.close()
    for worker in workers:
        worker.join(30)
        assert not worker.is_alive()


@pytest.mark.parametrize("frame", [flat(0), Image.new("L", (8, 8))], ids=["array", "PIL"])
def test_a_frame_that_the_caller_reuses(frame):
    def frames():
        for level in range(50):
            frame.fill(level) if isinstance(frame, np.ndarray) else frame.paste(level, (0, 0, 8, 8))
            yield frame

    assert [result.pixels[0, 0, 0] for result in decode_ahead(frames(), TINY)] == list(range(50))
