import dataclasses
import io
import json
import os
import pickle
import struct
import subprocess
import sys
import warnings
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from fewsight.errors import FewsightError
from fewsight.images import (
    Preprocessing,
    UnreadableImage,
    content_hash,
    load_picture,
    load_pixels,
    stored_size,
)

SMALL = Preprocessing(size=32)
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "HEIF", "JPEG2000", "PPM"]


def scene(width=96, height=64):
    coarse = np.random.default_rng(0).integers(0, 256, (4, 6, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def encoded(picture, kind="PNG", **options):
    buffer = io.BytesIO()
    if kind == "HEIF":
        pillow_heif.from_pillow(picture).save(buffer)
    else:
        picture.save(buffer, kind, **options)
    return buffer.getvalue()


def difference(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def png_header(width, height):
    data = bytearray(encoded(Image.new("1", (1, 1))))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize("kind", FORMATS)
def test_format_is_known_by_content(tmp_path, kind):
    (tmp_path / "picture.JPG").write_bytes(encoded(scene(), kind))
    assert difference(load_pixels(tmp_path / "picture.JPG", SMALL), load_pixels(scene(), SMALL)) < 7


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_truncated_files_are_errors(kind, share, capfd):
    data = encoded(scene(), kind)
    with pytest.raises(UnreadableImage, match=r"truncated|not an image"):
        load_pixels(data[: int(len(data) * share)], SMALL)
    assert capfd.readouterr().err == ""


def test_every_kind_of_input_gives_the_same_pixels(tmp_path):
    path = tmp_path / "a.png"
    scene().save(path)
    array = np.asarray(scene())
    for image in (
        path,
        str(path),
        path.read_bytes(),
        array,
        np.asfortranarray(array),
        scene().convert("RGBA"),
    ):
        assert np.array_equal(load_pixels(image, SMALL), load_pixels(scene(), SMALL))


def test_grey_and_boolean_arrays():
    mask = np.eye(32, dtype=bool)
    for image in (mask, mask[..., None], mask * np.uint8(255), mask.astype(int), Image.fromarray(mask)):
        assert np.array_equal(load_pixels(image, SMALL), np.dstack([mask * 255] * 3))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(kind, orientation):
    stored = scene()
    stored.getexif()[0x0112] = orientation
    picture = load_picture(encoded(scene(), kind, exif=stored.getexif()), SMALL)
    assert difference(picture, ImageOps.exif_transpose(stored)) < 7
    assert np.array_equal(load_picture(picture, SMALL), picture)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01"])
def test_broken_metadata_is_ignored_in_silence(kind, exif):
    data = encoded(scene(), kind, exif=exif, icc_profile=b"not a profile")
    with warnings.catch_warnings(record=True) as caught:
        assert np.array_equal(load_pixels(data, SMALL), load_pixels(encoded(scene(), kind), SMALL))
    assert not caught


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
def test_colour_profiles_are_applied(mode):
    if mode.startswith("L"):
        linear = imagecodecs.cms_profile("gray", whitepoint=[0.3457, 0.3585, 1.0], gamma=1.0)
    else:
        primaries = [0.64, 0.33, 1.0, 0.3, 0.6, 1.0, 0.15, 0.06, 1.0]
        linear = imagecodecs.cms_profile(
            "rgb", whitepoint=[0.3127, 0.329, 1.0], primaries=primaries, gamma=1.0
        )
    data = encoded(Image.new("L", (8, 8), 128).convert(mode), icc_profile=linear)
    assert difference(load_pixels(data, SMALL), 188) < 2  # half the light, in sRGB


def test_a_profile_for_another_mode_is_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = encoded(scene().convert("CMYK"), "TIFF", icc_profile=srgb)
    assert np.array_equal(load_picture(data, SMALL), scene())


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 112, 215, 255])
def test_shapes_on_transparency_stay_visible(mode, ink):
    icon = Image.new("RGBA", (64, 64), (ink, ink, ink, 0))
    icon.paste((ink, ink, ink, 255), (16, 16, 48, 48))
    pixels = load_pixels(encoded(icon.convert(mode)), SMALL)
    assert difference(pixels[16, 16], ink) < 5
    assert difference(pixels[16, 16], pixels[0, 0]) >= 35


def test_whole_sees_the_ends_of_a_strip_and_crop_does_not():
    strip = np.zeros((10, 5000), np.uint8)
    strip[:, :500] = 255
    assert load_pixels(strip, SMALL)[:, 0].min() == 255
    assert load_pixels(strip, Preprocessing(32, "crop")).max() == 0


def test_crop_is_the_usual_resize_and_centre_crop():
    expected = scene(500, 375).resize((341, 256), Image.Resampling.BICUBIC).crop((58, 16, 282, 240))
    assert difference(load_pixels(scene(500, 375), Preprocessing(transform="crop")), expected) < 0.1


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 40), st.sampled_from(["whole", "crop"]))
def test_any_shape_gives_a_square(width, height, size, transform):
    pixels = load_pixels(np.full((height, width), 77, np.uint8), Preprocessing(size, transform))
    assert pixels.shape == (size, size, 3)
    assert difference(pixels, 77) <= 1


def test_large_jpegs_are_decoded_small_but_a_callers_image_is_left_alone():
    data = encoded(scene(1600, 1200), "JPEG")
    assert load_picture(data, SMALL, at_least=200).size == (400, 300)
    theirs = Image.open(io.BytesIO(data))
    assert difference(load_pixels(theirs, SMALL), load_pixels(data, SMALL)) < 1.5
    assert theirs.size == (1600, 1200)


def test_pixel_limit_is_judged_from_the_header():
    with warnings.catch_warnings(record=True) as caught:
        assert stored_size(png_header(16320, 12240)) == (16320, 12240)
    assert not caught
    for image in (png_header(16000, 16000), np.broadcast_to(np.uint8(0), (16000, 16000))):
        with pytest.raises(UnreadableImage, match="limit of 250 megapixels"):
            load_pixels(image, SMALL)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jpg", b"", "empty"),
        ("a.jpg", b"<html>Not found</html>", "not an image"),
        ("a.png", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        ("a.DNG", encoded(scene(), "TIFF"), "not supported"),
        ("a.jpg", None, "no such file"),
    ],
    ids=["empty", "web page", "postscript", "camera raw", "missing"],
)
def test_errors_name_the_file_and_the_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UnreadableImage, match=name) as raised:
        load_pixels(tmp_path / name, SMALL)
    assert cause in raised.value.cause
    assert name not in raised.value.cause
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize(
    "image", [np.zeros((3, 9, 9)), np.zeros(9), np.zeros((0, 9)), np.zeros((9, 9), complex), None, [[1]]]
)
def test_what_is_no_image_is_refused(image):
    with pytest.raises(UnreadableImage, match=r"expected|no pixels"):
        load_pixels(image, SMALL)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
@pytest.mark.parametrize("read", [stored_size, content_hash])
def test_a_pipe_is_not_opened(tmp_path, read):
    os.mkfifo(tmp_path / "a.jpg")
    with pytest.raises(UnreadableImage, match="not a regular file"):
        read(tmp_path / "a.jpg")


def test_light_imports_and_heic_without_the_extra():
    script = """
import sys
sys.modules["pillow_heif"] = None
from fewsight.images import Preprocessing, decode_ahead
print(next(decode_ahead([sys.stdin.buffer.read()], Preprocessing())).error)
assert not {"torch", "imagecodecs", "tifffile"} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], input=encoded(scene(), "HEIF"), capture_output=True)
    assert run.returncode == 0
    assert b'pip install ".[heic]"' in run.stdout


def test_hash_follows_content(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(scene()))
    assert content_hash(tmp_path / "a.png") == content_hash(encoded(scene()))
    assert content_hash(scene()) == content_hash(scene())
    zeros = np.zeros((4, 6), np.uint8)
    red, blue = Image.new("P", (4, 4), (255, 0, 0)), Image.new("P", (4, 4), (0, 0, 255))
    assert len(set(map(content_hash, [zeros, zeros.T, zeros.view(np.int8), zeros + 1, red, blue]))) == 6


@pytest.mark.parametrize(
    "settings", [Preprocessing(), Preprocessing(84, "crop", (0, 4095), (-1.5, 2), (1, 40))]
)
def test_settings_survive_json(settings):
    assert Preprocessing.from_dict(json.loads(json.dumps(dataclasses.asdict(settings)))) == settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 0}, "positive"),
        ({"size": "224"}, "positive"),
        ({"transform": "corp"}, "Did you mean 'crop'"),
        ({"sise": 3}, "Did you mean 'size'"),
        ({"float_range": [1, 1]}, "lower first"),
        ({"float_range": [0, float("inf")]}, "finite"),
        ({"integer_range": 5}, "two finite"),
        ({"channel_gains": [1, 0]}, "positive"),
        (None, "names with values"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(FewsightError, match=message):
        Preprocessing.from_dict(settings)
