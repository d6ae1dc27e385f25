"""Files whose end is missing, zeroed or padded."""

import io

import numpy as np
import pillow_heif
import pytest
import tifffile
from pictures import picture
from PIL import Image

from fewsight.images import Preprocessing, UnreadableImage, load_pixels

SMALL = Preprocessing(size=32)
GRAIN = np.random.default_rng(0).integers(0, 40, (128, 128, 3), np.uint8)
PHOTO = Image.fromarray(np.asarray(picture(0).resize((128, 128))) // 2 + GRAIN)
JPEGS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True}]
FORMATS = [
    *(("JPEG", options) for options in JPEGS),
    ("PNG", {"compress_level": 0}),
    ("GIF", {}),
    ("WEBP", {}),
    ("WEBP", {"lossless": True}),
    ("AVIF", {"speed": 10}),
    ("HEIF", {}),
    ("JPEG2000", {}),
    *(("TIFF", {"compression": name}) for name in ("lzw", "zlib", "jpeg")),
]


def encoded(kind, options, image=PHOTO):
    file = io.BytesIO()
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(file, **options)
    elif kind == "TIFF":
        tifffile.imwrite(file, np.asarray(image), **options)
    else:
        image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("options", JPEGS)
@pytest.mark.parametrize("end", [b"", b"\xff", bytes(500), b"\xff\xd9 a phone's own data"])
def test_a_jpeg_with_every_pixel_is_read_however_it_ends(options, end):
    whole = encoded("JPEG", options)
    assert np.array_equal(load_pixels(whole[:-2] + end, SMALL), load_pixels(whole, SMALL))


@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_that_lacks_pixels_is_refused_wherever_it_stops(options):
    thumbnail = b"Exif\0\0" + encoded("JPEG", {}, picture(1))  # it has an end marker of its own
    whole = encoded("JPEG", options | {"exif": thumbnail})
    markers = [at for at in range(len(whole) // 2, len(whole) - 2) if whole[at] == 0xFF and whole[at + 1]]
    for length in [*range(len(whole) // 2, len(whole) - 20, 97), *markers]:
        with pytest.raises(UnreadableImage, match="truncated"):
            load_pixels(whole[:length], Preprocessing())


@pytest.mark.parametrize(("kind", "options"), FORMATS)
def test_a_tail_of_zeros_is_damage_but_padding_is_not(kind, options):
    whole = encoded(kind, options)
    for share in (0.3, 0.6, 0.9):
        with pytest.raises(UnreadableImage, match="damaged"):
            load_pixels(whole[: int(len(whole) * share)].ljust(len(whole), b"\0"), SMALL)
    assert np.array_equal(load_pixels(whole + bytes(512), SMALL), load_pixels(whole, SMALL))


@pytest.mark.parametrize(("kind", "options"), [*FORMATS, ("BMP", {}), ("PPM", {}), ("TIFF", {})])
def test_a_black_lower_part_is_no_damage(kind, options):
    page = Image.new("RGB", (640, 640))
    page.paste(picture(0))
    assert load_pixels(encoded(kind, options, page), SMALL)[8:].max() < 8


@pytest.mark.parametrize("kind", ["WEBP", "HEIF", "AVIF"])
def test_padded_exif_at_the_end_is_no_damage(kind):
    exif = Image.Exif()
    exif[0x927C] = bytes(400)  # a maker's note
    assert load_pixels(encoded(kind, {"exif": exif.tobytes()}), SMALL).any()
