"""Stacks, bands, pages and thumbnails: which parts of a file make up its picture."""

import io

import numpy as np
import pillow_heif
import pytest
import tifffile
from pictures import picture
from PIL import Image

from fewsight.errors import FewsightWarning
from fewsight.images import Preprocessing, UnreadableImage, decode_ahead, load_pixels, opening

OPEN = Preprocessing(size=32)


def grey(number):
    return np.asarray(picture(number, in_grey_too=True).convert("L"))


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def last(stack):
    return np.moveaxis(stack, 0, -1)


def as_rgb(extra):
    return lambda stack: tiff(last(stack), photometric="rgb", extrasamples=[extra] * (len(stack) - 3))


LAYOUTS = {
    "imagej": lambda stack: tiff(stack, imagej=True, metadata={"axes": "CYX"}),
    "ome": lambda stack: tiff(stack, ome=True, photometric="minisblack", metadata={"axes": "CYX"}),
    "pages of an array": lambda stack: tiff(stack, photometric="minisblack"),
    "planar": lambda stack: tiff(stack, photometric="minisblack", planarconfig="separate", metadata=None),
    "interleaved": lambda stack: tiff(last(stack), photometric="minisblack", planarconfig="contig"),
    "array": last,
    "rgb and unspecified": as_rgb("unspecified"),
    "rgb and alpha": as_rgb("unassalpha"),
    "rgb and premultiplied alpha": as_rgb("assocalpha"),
}


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(16)])
@pytest.mark.parametrize(
    ("layout", "count"),
    [(name, n) for name in LAYOUTS for n in (2, 3, 4, 5, 13) if n > 3 or "rgb" not in name],
)
def test_every_channel_counts_in_every_layout(layout, count, gain):
    stack = np.stack([grey(number) for number in range(count)]) * gain
    fitted = OPEN.fitted_to([LAYOUTS[layout](stack)])
    pixels = load_pixels(LAYOUTS[layout](stack), fitted)
    assert np.array_equal(pixels, load_pixels(last(stack), fitted))
    for channel in range(count):
        brighter = stack.copy()
        brighter[channel, :8] = brighter[channel, :8] // 2
        change = pixels.astype(int) - load_pixels(LAYOUTS[layout](brighter), fitted)
        assert change[:8].max() > 5
        assert change.min() == 0  # as transparency, less of it would lighten the picture


def test_a_faint_channel_shows_and_keeps_its_brightness_differences():
    def stack(number, gain):
        return np.dstack([grey(0) * np.uint16(200), grey(number) * np.uint16(gain)])

    fitted = OPEN.fitted_to([stack(1, 4), stack(2, 2)])
    bright, dim = (load_pixels(stack(1, gain), fitted)[..., 1] for gain in (4, 2))
    assert np.ptp(bright) > 100
    assert dim.mean() == pytest.approx(bright.mean() / 2, abs=1)


CUT_OUT = np.pad(np.full((16, 16), 255, np.uint8), 8)
FADE = np.tile(np.linspace(0, 255, 32).astype(np.uint8), (32, 1))


@pytest.mark.parametrize("alpha", [CUT_OUT, FADE, CUT_OUT | 255], ids=["cut-out", "fade", "opaque"])
@pytest.mark.parametrize("extra", ["unassalpha", "assocalpha"])
def test_real_transparency_is_shown_as_pillow_shows_it(alpha, extra):
    values = np.dstack([picture(0), alpha])
    file = tiff(values, photometric="rgb", extrasamples=[extra])
    assert np.array_equal(load_pixels(file, OPEN), load_pixels(Image.open(io.BytesIO(file)), OPEN))
    assert np.array_equal(load_pixels(values, OPEN), load_pixels(Image.fromarray(values), OPEN))


@pytest.mark.parametrize("filler", [0, 255])
def test_a_filler_channel_is_dropped(filler):
    file = tiff(np.dstack([picture(0), np.full((32, 32), filler, np.uint8)]), extrasamples=["unspecified"])
    assert np.array_equal(load_pixels(file, OPEN), picture(0))


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_slices_that_are_not_used_are_named(tmp_path, kind):
    stack = np.stack([grey(number) for number in range(6)]).reshape(3, 2, 32, 32)
    (tmp_path / "cell.tif").write_bytes(tiff(stack, metadata={"axes": "ZCYX"}, **{kind: True}))
    with pytest.warns(FewsightWarning, match=r"cell.tif \(4 unused\)"):
        (decoded,) = decode_ahead([tmp_path / "cell.tif"], OPEN)
    assert np.array_equal(decoded.pixels, load_pixels(last(stack[0]), OPEN))


@pytest.mark.parametrize("subifds", [0, 1])
@pytest.mark.parametrize("metadata", [None, {}])
def test_a_tiffs_thumbnail_is_passed_over(subifds, metadata):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(
            np.asarray(picture("stale"))[:16, :16], subfiletype=1, subifds=subifds, metadata=metadata
        )
        writer.write(np.asarray(picture(0)), metadata=metadata)
    (decoded,) = decode_ahead([file.getvalue()], OPEN)
    assert np.array_equal(decoded.pixels, picture(0))


def test_a_heics_thumbnail_is_passed_over():
    large = Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8))
    files = [io.BytesIO(), io.BytesIO()]
    for file, thumbnails in zip(files, ([], [128]), strict=True):
        pillow_heif.from_pillow(large).save(file, thumbnails=thumbnails)
    assert np.array_equal(*(load_pixels(file.getvalue(), OPEN) for file in files))


def test_channels_count_towards_the_pixel_limit():
    side = int(opening.MAX_PIXELS**0.5) // 2
    with pytest.raises(UnreadableImage, match="limit"):
        load_pixels(np.broadcast_to(np.uint8(0), (side, side, 40)), OPEN)
