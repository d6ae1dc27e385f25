"""Files written by other programs, against what their SOURCES.md says of them."""

import numpy as np
import pytest
from PIL import Image

from fewsight.errors import FewsightWarning
from fewsight.images import Preprocessing, decode_ahead, find_images, load_picture, load_pixels, stored_size


@pytest.fixture
def formats(test_data):
    return test_data / "formats"


@pytest.fixture
def shown(formats):
    return lambda name: np.asarray(load_picture(formats / name, Preprocessing()), dtype=float)


def test_every_file_is_found_and_shows_something(formats):
    with pytest.warns(FewsightWarning, match=r"multipage.tiff \(2 unused\)"):
        results = list(decode_ahead(find_images([formats]), Preprocessing()))
    assert len(results) == 85
    for source, pixels, error, *_ in results:
        assert error is None
        assert (pixels.shape, pixels.dtype) == ((224, 224, 3), np.uint8)
        assert np.ptp(pixels) > 100, source


@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation(formats, orientation):
    def small(number):
        return np.asarray(load_picture(formats / f"exif/Landscape_{number}.jpg", Preprocessing(), 150), float)

    assert small(orientation).shape == (150, 225, 3)
    assert np.abs(small(orientation) - small(1)).mean() < 4


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("exif/Landscape_6.jpg", (1800, 1200)),
        ("jpeg/cat.jpg", (320, 240)),
        ("webp/simple.webp", (300, 300)),
        ("avif/rot0mir0.avif", (640, 427)),
        ("avif/rot1mir0.avif", (640, 427)),
        ("heic/arrow.heic", (3024, 4032)),
        ("heic/zPug_3.heic", (64, 64)),
        ("tiff/multipage.tiff", (10, 10)),
        ("bmp/rgb24.bmp", (127, 64)),
    ],
)
def test_size_as_shown(formats, name, size):
    assert load_picture(formats / name, Preprocessing()).size == size


def test_stored_size_is_before_the_turn(formats):
    assert stored_size(formats / "exif/Landscape_6.jpg") == (1200, 1800)


@pytest.mark.parametrize(
    ("one", "other", "most"),
    [
        *[
            (name, "tiff/hopper.tif", 5)
            for name in (
                "jpeg/hopper.jpg",
                "webp/hopper.webp",
                "webp/hopper_orientation_6.webp",
                "avif/hopper.avif",
                "bmp/hopper.bmp",
                "gif/hopper.gif",
            )
        ],
        ("tiff/hopper_lzw.tif", "tiff/hopper.tif", 0),
        ("tiff/16bit.cropped.tif", "tiff/16bit.MM.cropped.tif", 0),
        ("jpeg/pil_sample_cmyk.jpg", "jpeg/pil_sample_rgb.jpg", 6),
        ("avif/rot0mir0.avif", "avif/rot1mir0.avif", 9),
        ("bmp/pal8.bmp", "bmp/pal8rle.bmp", 0),
        ("bmp/pal8.bmp", "bmp/pal8topdown.bmp", 0),
        ("bmp/rgb24.bmp", "bmp/rgb32.bmp", 0),
    ],
)
def test_twins_agree(shown, one, other, most):
    assert np.abs(shown(one) - shown(other)).mean() <= most


def test_interlacing_changes_nothing(formats, shown):
    plain = sorted(path.name for path in (formats / "png").glob("basn*"))
    assert len(plain) == 15
    for name in plain:
        assert np.array_equal(shown(f"png/{name}"), shown(f"png/{name.replace('basn', 'basi')}")), name


@pytest.mark.parametrize("name", ["tbbn0g04", "tbwn0g16", "tbrn2c08", "tbgn2c16", "tbbn3p08", "tp1n3p08"])
def test_png_transparency_is_white(shown, name):
    assert (shown(f"png/{name}.png")[0, 0] == 255).all()


@pytest.mark.parametrize("name", ["jpeg/hopper_gray.jpg", "heic/L_8__128x128.heif", "heic/zPug_3.heic"])
def test_grey_stays_grey(shown, name):
    assert np.ptp(shown(name), axis=2).max() <= 1


@pytest.mark.parametrize("name", ["gif/iss634.gif", "webp/iss634.webp", "avif/star.avifs"])
def test_animations_give_their_first_frame(formats, name):
    with Image.open(formats / name) as animation:
        first = load_pixels(animation, Preprocessing())
        animation.seek(3)
        later = load_pixels(animation, Preprocessing())
    assert np.array_equal(load_pixels(formats / name, Preprocessing()), first)
    assert not np.array_equal(first, later)


@pytest.mark.parametrize("name", ["16bit.cropped.tif", "10ct_32bit_128.tiff"])
def test_deep_files_keep_their_values_in_order(formats, shown, name):
    with Image.open(formats / "tiff" / name) as stored:
        values = np.asarray(stored, dtype=float)
        assert np.array_equal(load_picture(stored, Preprocessing()), shown(f"tiff/{name}"))
    assert np.corrcoef(values.ravel(), shown(f"tiff/{name}")[..., 0].ravel())[0, 1] > 0.999
