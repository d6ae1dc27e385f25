"""Which folders are the classes, and which files in them are masks."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from fewsight.errors import FewsightError, FewsightWarning
from fewsight.images import find_images, read_examples


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tree(outer, inner):
    for top in outer.split():
        for sub in inner.split():
            Path("in", top, sub).mkdir(parents=True, exist_ok=True)
            for name in ("1.jpg", "2.jpg"):
                Path("in", top, sub, name).touch()


def labels():
    return sorted({example.label for example in read_examples(Path("in"))})


@pytest.mark.parametrize(
    ("outer", "inner", "advised"),
    [
        ("seg_train/seg_train seg_test/seg_test", "sea street", "in/seg_train/seg_train"),
        ("lernen pruefen", "sea street", "in/lernen"),
        ("A/data B C", "0 1 2", "in/A/data"),
        ("fold1 fold2 fold3 fold4 fold5", "sea street", "in/fold1"),
        ("TrainSet TestSet", "2023 2024", "in/TrainSet"),
        ("train_images test_images", ".", "in/train_images"),
        ("x/y/first x/y/second", "sea street", "in/x/y/first"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_splits_are_known_under_any_name(outer, inner, advised):
    tree(outer, inner)
    with pytest.raises(FewsightError, match="data splits") as refusal:
        labels()
    assert f"such as {Path(advised)}." in str(refusal.value)


def test_a_split_without_labels_does_not_hide_the_others():
    tree("first second", "sea street")
    tree("new/new", ".")
    with pytest.raises(FewsightError, match="first/, second/, which look like data splits"):
        labels()


@pytest.mark.parametrize("outer", ["egret heron", "good", "test_tube train_station"])
@pytest.mark.parametrize(
    "inner",
    [
        "2023 2024",
        "2024-05-01 2024-06-01",
        "cam1 cam2",
        "CameraA CameraB",
        "train test",
        "day night",
        "2024/05 2024/06",
    ],
)
def test_classes_may_have_like_named_subfolders(outer, inner):
    tree(outer, inner)
    assert labels() == outer.split()


def test_many_folders_with_the_same_subfolders_are_classes():
    tree("a b c d e f", "male female")
    assert labels() == list("abcdef")


@pytest.mark.parametrize("outer", ["photos", "archive/photos", "seg_train/seg_train"])
def test_the_classes_inside_a_lone_folder_are_read(outer):
    tree(outer, "field forest")
    Path("in", outer, "cover.jpg").touch()
    with pytest.warns(FewsightWarning, match="classes are read from"), pytest.warns(match="cover.jpg"):
        assert labels() == ["field", "forest"]


def test_a_lone_folder_named_as_a_container_is_no_class():
    tree("photos", "day night")
    with pytest.warns(FewsightWarning, match="classes are read from"):
        assert labels() == ["day", "night"]


def test_a_lone_class_with_images_of_its_own_keeps_its_name():
    tree("heron", ". young adult")
    assert labels() == ["heron"]


def test_folders_nested_too_deep_are_refused():
    tree("a", "/".join("d" * 99))
    assert len(list(find_images(["in"]))) == 2
    tree("a", "/".join("d" * 101))
    with pytest.raises(FewsightError, match="more than 100 deep"):
        list(find_images(["in"]))
    with pytest.raises(FewsightError, match="more than 100 deep"):
        labels()


def save(image, name):
    Path("in", name).parent.mkdir(parents=True, exist_ok=True)
    image.save(Path("in", name))
    return Path("in", name)


def photo(name):
    return save(Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)), name)


def shape(name, size=(64, 48), value=255):
    image = Image.new("L", size)
    ImageDraw.Draw(image).ellipse((10, 10, 40, 30), fill=value)
    return save(image, name)


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("{c}/p{n}.jpg", "{c}/p{n}_mask.png"),
        ("{c}/p{n}.png", "{c}/p{n}-Segmentation.jpg"),
        ("{c}/p{n}.png", "{c}/p{n}_mask_1.png"),
        ("{c}/p{n}.jpg", "{c}/gt_p{n}.tif"),
        ("{c}/p{n}.jpg", "{c}/p{n}.png"),
        ("{c}/p{n}.jpg", "{c}/p{n}_maske.png"),
        ("{c}/img{n}.jpg", "{c}/mask{n}.png"),
        ("{c}/lesion_{n}.jpg", "{c}/lesion_{n}_mask.png"),
        ("{c}/images/{n}.png", "{c}/masks/{n}.png"),
        ("{c}/case{n}/scan.png", "{c}/case{n}/mask.png"),
        ("{c}/{c}{n}.jpg", "masks/{c}{n}.png"),
        ("images/{c}/{n}.jpg", "ground_truth/{c}/{n}.png"),
    ],
)
@pytest.mark.parametrize("value", [1, 255])
def test_masks_are_left_out_and_named(photos, masks, value):
    places = [{"c": label, "n": number} for label in ("a", "b") for number in (1, 2)]
    expected = [(photo(photos.format(**place)), place["c"]) for place in places]
    first, *_ = [shape(masks.format(**place), value=value) for place in places]
    with warnings.catch_warnings(record=True, action="always") as said:
        assert read_examples(Path("in")) == expected
    assert "Skipped 4 segmentation masks" in str(said[0].message)
    assert str(first) in str(said[0].message)


def test_real_examples_that_look_or_sound_like_masks_are_kept():
    files = [
        *(
            photo(name)
            for name in ("bare/1.jpg", "mask/1.jpg", "mask/2.jpg", "bare/ann.jpg", "bare/ann_mask.jpg")
        ),
        *(shape(name) for name in ("outline/1.png", "glyph/1.png", "glyph/1_bold.png", "glyph/1.bmp")),
        *(shape(name) for name in ("bare/sketch.png", "bare/1_2.png", "bare/label_7.png")),
        shape("bare/ann_signature.png", size=(200, 40)),
        shape("bare/label/barcode.png"),
        save(
            Image.fromarray(np.random.default_rng(0).integers(0, 20, (48, 64), np.uint8)), "bare/ann_roi.png"
        ),
    ]
    assert sorted(example.path for example in read_examples(Path("in"))) == sorted(files)
