"""No-data values, and images that the examples' range would clip or flatten."""

import io

import numpy as np
import pytest
import tifffile
from pictures import picture

from fewsight.images import Preprocessing, UnreadableImage, load_pixels

OPEN = Preprocessing(size=32)


def scene(number, top, dtype=np.uint16, bottom=0):
    """A coarse pattern with fine grain, from `bottom` to `top`."""
    pattern = np.asarray(picture(number, in_grey_too=True).convert("L"), float)
    pattern += np.random.default_rng(number).uniform(0, 8, pattern.shape)
    return (bottom + (top - bottom) * (pattern - pattern.min()) / np.ptp(pattern)).astype(dtype)


def raster(values, no_data=None):
    tags = [] if no_data is None else [(42113, "s", 0, str(no_data), True)]
    tifffile.imwrite(file := io.BytesIO(), values, extratags=tags)
    return file.getvalue()


def difference(one, other):
    return np.abs(one.astype(int) - other).max()


@pytest.mark.parametrize("rows", [2, 16, 29, 32])
@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    ("no_data", "dtype", "bottom", "top"),
    [
        (-9999, np.float32, 0, 1),
        (-9999, np.int16, 0, 10000),
        (-3.4e38, np.float32, -5, 30),
        (9.97e36, np.float32, 270, 300),
        (-7777.7, np.float32, 0, 1),
        (np.nan, np.float32, 0, 1),
        (65535, np.uint16, 0, 4095),
        (-32768, np.int16, -100, 3000),
        (0, np.uint16, 29000, 31000),
    ],
)
def test_no_data_neither_sets_the_range_nor_counts_as_clipped(no_data, dtype, bottom, top, declared, rows):
    clean = [scene(number, top, dtype, bottom) for number in range(3)]
    holed = clean[0].copy()
    holed[:rows] = no_data
    file = raster(holed, no_data if declared else None)
    expected, fitted = OPEN.fitted_to(clean), OPEN.fitted_to([file, *clean[1:]])
    assert difference(load_pixels(clean[1], fitted), load_pixels(clean[1], expected)) <= 1
    if rows < 32:
        assert difference(load_pixels(file, fitted)[rows:], load_pixels(clean[0], expected)[rows:]) <= 1


def test_two_kinds_of_no_data_in_one_image():
    clean = scene(0, 4095, np.int32)
    holed = np.vstack([clean, np.full((8, 32), -9999), np.full((8, 32), 54321)])
    assert OPEN.fitted_to([holed]).integer_range == pytest.approx(
        OPEN.fitted_to([clean]).integer_range, abs=20
    )


def test_a_declared_value_next_to_the_data_is_no_data_too():
    values = scene(0, 3000, bottom=2000)
    holed = np.vstack([values[:16], np.full((16, 32), 3500, np.uint16)])
    fitted = OPEN.fitted_to([values, raster(holed, 3500)])
    assert fitted == OPEN.fitted_to([values, values[:16]])
    assert not load_pixels(raster(holed, 3500), fitted)[16:].any()


@pytest.mark.parametrize(
    ("examples", "query", "dtype", "cause"),
    [
        (4095, 65535, np.uint16, "clipped"),
        (255, 4095, np.uint16, "clipped"),
        (1, 255, np.float32, "clipped"),
        (65535, 4095, np.uint16, "flattened"),
        (4095, 255, np.uint16, "flattened"),
        (255, 1, np.float32, "flattened"),
    ],
)
def test_an_image_on_another_scale_is_refused(examples, query, dtype, cause):
    usual, odd = [scene(number, examples, dtype) for number in range(3)], scene(3, query, dtype)
    for fitted in (OPEN.fitted_to(usual), OPEN.fitted_to([*usual, odd])):
        assert np.ptp(load_pixels(usual[0], fitted)) > 190
        with pytest.raises(UnreadableImage, match=f"{cause}.* same bit depth"):
            load_pixels(odd, fitted)


def test_a_dark_image_with_bright_spots_on_a_larger_scale_is_refused():
    spots = scene(3, 2000)
    spots[:3] = scene(3, 60000, bottom=2000)[:3]
    with pytest.raises(UnreadableImage, match="clipped"):
        load_pixels(spots, OPEN.fitted_to([scene(0, 4095)]))


def test_dim_blank_and_partly_hot_images_are_read():
    hot = scene(1, 4095)
    hot[:4] = scene(1, 9000, bottom=6000)[:4]
    noise = np.random.default_rng(0).integers(90, 110, (32, 32), np.uint16)
    fitted = OPEN.fitted_to([scene(0, 4095)])
    means = [
        load_pixels(each, fitted).mean() for each in (noise * 0, noise, scene(1, 500), scene(1, 4095), hot)
    ]
    assert means == sorted(set(means))
