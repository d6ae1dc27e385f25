import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageFile

from fewsight.images import Preprocessing, UnreadableImage, load_picture

OPEN = Preprocessing()


def ramp(low, high, dtype=np.uint16, channels=1):
    return np.linspace(low, high, 24 * 32 * channels).reshape(24, 32, channels).squeeze().astype(dtype)


def shown(image, preprocessing=OPEN):
    return np.asarray(load_picture(image, preprocessing)).astype(int)


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer, values, **{"photometric": "rgb" if values.ndim == 3 else "minisblack", **options}
    )
    return buffer.getvalue()


WRITERS = {
    "png": imagecodecs.png_encode,
    "tiff": tiff,
    "lzw big-endian": lambda values: tiff(values, compression="lzw", byteorder=">"),
    "int32": lambda values: tiff(values.astype(np.int32)),
    "float32": lambda values: tiff(values.astype(np.float32)),
    "float64": lambda values: tiff(values.astype(np.float64)),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("channels", [1, 3])
def test_12_bit_files_lose_nothing(writer, channels):
    values = ramp(0, 4095, channels=channels)
    data = WRITERS[writer](values)
    pixels = shown(data, OPEN.fitted_to([data]))
    assert np.array_equal(pixels, shown(values))
    assert len(np.unique(pixels)) > 190


@pytest.mark.parametrize("writer", WRITERS)
def test_truncated_deep_files_are_errors(writer):
    data = WRITERS[writer](ramp(0, 4095, channels=3))
    with pytest.raises(UnreadableImage, match="truncated"):
        shown(data[: len(data) * 3 // 4])


def test_tiff_layouts():
    colour, grey = ramp(0, 65535, channels=3), ramp(0, 65535)
    assert np.array_equal(shown(tiff(np.moveaxis(colour, 2, 0), planarconfig="separate")), shown(colour))
    negative = tiff(grey, photometric="miniswhite")
    for image in (negative, Image.open(io.BytesIO(negative))):
        assert np.array_equal(shown(image), shown(65535 - grey))
    assert np.array_equal(shown(tiff(grey, extratags=[(274, "H", 1, 6)])), np.rot90(shown(grey), -1))


@pytest.mark.parametrize("span", [(0, 255), (100, 130), (0, 40)])
@pytest.mark.parametrize(
    "copy",
    [
        lambda a: a * np.uint16(257),
        lambda a: a / 255,
        lambda a: a / np.float32(255),
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.int64),
    ],
)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_deep_copy_looks_like_the_8_bit_picture(span, copy, channels):
    picture = ramp(*span, np.uint8, channels)
    for preprocessing in (OPEN, OPEN.fitted_to([copy(picture)])):
        assert np.array_equal(shown(copy(picture), preprocessing), shown(picture))


@pytest.mark.parametrize(
    ("low", "high"), [(0, 4095), (0, 16383), (29000, 31000), (-1000, 400), (0.001, 0.002)]
)
def test_brightness_differences_survive_with_headroom(low, high):
    dtype = np.int32 if isinstance(low, int) else np.float32
    dark, bright, brighter = (
        ramp(low + (high - low) * start, low + (high - low) * (start + 0.5), dtype) for start in (0, 0.5, 0.7)
    )
    fitted = OPEN.fitted_to([dark, bright])
    assert np.ptp(shown(dark, fitted)) > 80
    assert shown(bright, fitted).mean() - shown(dark, fitted).mean() > 80
    assert shown(bright, fitted).max() < shown(brighter, fitted).max() < 255


def test_hot_and_dead_pixels_do_not_set_the_range():
    values = ramp(29000, 31000)
    values[3, 3], values[9, 9] = 65535, 0
    assert OPEN.fitted_to([values]).integer_range == pytest.approx((28500, 31500), abs=10)


def test_values_that_are_not_finite():
    values = ramp(10, 12, np.float32)
    values[0, :3] = np.nan, -np.inf, np.inf
    pixels = shown(values, OPEN.fitted_to([values, np.full((4, 4), np.nan)]))
    assert pixels[0, :3, 0].tolist() == [0, 0, 255]
    assert np.ptp(pixels[1:]) > 150


def test_integers_and_floats_share_a_range_only_in_the_same_units():
    counts, fractions = ramp(0, 4095), ramp(0, 1, np.float32)
    both = OPEN.fitted_to([counts, fractions])
    assert min(np.ptp(shown(image, both)) for image in (counts, fractions)) > 200
    dim = counts // 2
    for fitted in (OPEN.fitted_to([counts]), OPEN.fitted_to([counts, dim.astype(float)])):
        assert np.array_equal(shown(dim.astype(float), fitted), shown(dim, fitted))


def test_a_fixed_range_stays_fixed():
    fitted = OPEN.fitted_to([ramp(0, 4095)])
    assert fitted.fitted_to([ramp(0, 60000)]) == fitted


def test_fitting_decodes_no_8_bit_file_and_skips_bad_ones(tmp_path, monkeypatch):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    loaded = []
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: loaded.append(image))
    assert OPEN.fitted_to([tmp_path / "a.png", tmp_path / "missing.png", b"junk"]) == OPEN
    assert not loaded


@given(
    st.sampled_from(["u2", ">u2", "i1", "i8", "u8", "f2", "f4", "f8"]).flatmap(lambda t: arrays(t, (9, 9)))
)
def test_a_larger_value_is_never_darker(values):
    pixels = shown(values, OPEN.fitted_to([values]))[..., 0]
    known = ~np.isnan(values)
    assert (np.diff(pixels[known][np.argsort(values[known])]) >= 0).all()
