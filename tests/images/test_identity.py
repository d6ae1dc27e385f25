"""A picture's digest, and several sizes from one decode."""

import io
import warnings

import numpy as np
import pytest
from pictures import picture
from PIL import Image

from fewsight import Classifier, FewsightWarning
from fewsight.images import Preprocessing, content_hash, decode_ahead, load_pixels


def deep(kind):
    return np.asarray(picture(kind, in_grey_too=True).convert("L"), np.uint16) * 16


def with_other_border(values, level):
    changed = np.array(values)
    changed[0] = level
    return changed


def test_an_8_bit_picture_is_known_by_the_encoders_pixels():
    (decoded,) = decode_ahead([picture("heron")], Preprocessing())
    assert decoded.digest == content_hash(decoded.pixels)


@pytest.mark.parametrize("transform", ["whole", "crop"])
def test_other_sizes_change_nothing_else(transform):
    picture("heron").resize((800, 600)).save(file := io.BytesIO(), "JPEG")
    preprocessing, images = Preprocessing(32, transform), [file.getvalue(), picture("egret")]
    alone, together = (list(decode_ahead(images, preprocessing, sizes)) for sizes in ((), (16, 300)))
    for one, other in zip(alone, together, strict=True):
        assert (one.digest, one.other_sizes) == (other.digest, {})
        assert np.array_equal(one.pixels, other.pixels)
        assert [pixels.shape for pixels in other.other_sizes.values()] == [(16, 16, 3), (300, 300, 3)]
    smaller = Image.fromarray(alone[1].pixels).resize((16, 16), Image.Resampling.BICUBIC)
    assert np.array_equal(together[1].other_sizes[16], smaller)


def test_pictures_that_differ_only_where_clipped_are_two(tiny):
    classifier = Classifier(backbone=tiny).fit([deep("heron"), deep("egret")], ["heron", "egret"])
    classifier.add([with_other_border(deep("stork"), level) for level in (7000, 8000)], "stork")
    assert len(classifier.examples_) == 4


def test_pictures_that_differ_only_where_cropped_are_two(tiny):
    large = picture("stork").resize((256, 256))
    images = [picture("heron"), *(with_other_border(large, level) for level in (0, 255))]
    assert len(Classifier(backbone=tiny, transform="crop").fit(images, ["a", "b", "b"]).examples_) == 3


@pytest.mark.parametrize("transform", ["whole", "crop"])
def test_examples_saved_with_the_digest_of_their_pixels_are_still_known(tiny, tmp_path, transform):
    paths = [tmp_path / f"{number}.png" for number in range(6)]
    for path in paths:
        Image.fromarray(deep(path.name)).save(path)
    classifier = Classifier(backbone=tiny, transform=transform).fit(paths, list("aaabbb"))
    preprocessing = classifier.settings_.preprocessing
    classifier.fitted().examples[:] = [
        example._replace(digest=content_hash(load_pixels(example.paths[0], preprocessing)))
        for example in classifier.fitted().examples
    ]
    classifier.save(tmp_path / "old.fewsight")

    with warnings.catch_warnings(action="error", category=FewsightWarning):
        loaded = Classifier.load(tmp_path / "old.fewsight").locate(tmp_path).remove("a", [paths[0]])
        assert loaded.suggest(paths[1:]) == []
    with pytest.warns(FewsightWarning, match="moved to their new class"):
        loaded.add([paths[1]], "b")
    assert sorted(loaded.examples_) == [(f"{n}.png", "a" if n == 2 else "b") for n in range(1, 6)]
