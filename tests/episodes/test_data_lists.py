"""Layouts that list their images: Ravi's CSVs, with their own images or ILSVRC2012's, and Chen's JSON."""

import json

import pytest
from miniatures import all_classes, assert_holds, open_miniature, png, write, write_class_folders

from fewsight.episodes.data import open_images, split_classes
from fewsight.errors import FewsightError

MINI_TEST = split_classes("mini-imagenet", "test")
TIERED_TEST = split_classes("tiered-imagenet", "test")
ILSVRC_NAME = "{name}_{number}.JPEG"


def write_ravi_csv(path, names, positions):
    rows = [f"{name}{position:08}.jpg,{name}" for name in names for position in positions]
    return write(path, "\n".join(["filename,label", *rows]))


def write_flat_images(folder, names, positions):
    for name in names:
        for position in positions:
            write(folder / f"{name}{position:08}.jpg", png(name, position))


@pytest.mark.parametrize(
    ("csv", "images"),
    [("test.csv", "images"), ("mini_224/split/test.csv", "mini_224/images"), ("test.csv", "images_224")],
)
def test_ravis_csvs(tmp_path, csv, images):
    write_ravi_csv(tmp_path / csv, MINI_TEST, [7, 5, 7])
    write_flat_images(tmp_path / images, MINI_TEST, [5, 6, 7])
    found = open_miniature(tmp_path)
    assert_holds(found, MINI_TEST, numbers=[5, 7])
    assert found.split == "mini-imagenet"


def test_bad_csvs_are_refused(tmp_path):
    write_flat_images(tmp_path / "images", MINI_TEST, [1])
    write_ravi_csv(tmp_path / "test.csv", MINI_TEST, [1, 2])
    with pytest.raises(FewsightError, match=f"lacks 1 listed images .*{MINI_TEST[0]}00000002.jpg"):
        open_images(tmp_path)
    write_ravi_csv(tmp_path / "train.csv", MINI_TEST[3:4], [1])
    with pytest.raises(FewsightError, match=f"share classes: {MINI_TEST[3]}"):
        open_images(tmp_path)
    write(tmp_path / "train.csv", "filename,label\na.jpg,a\nb.jpg\n")
    with pytest.raises(FewsightError, match="lacks a file name or a label on lines: 3"):
        open_images(tmp_path)


def test_feats_cub_split_is_not_reported_as_chens(tmp_path):
    names = all_classes("cub")
    write_flat_images(tmp_path / "images", names, [0])
    for part, chosen in {"train": names[:100], "val": names[100:150], "test": names[150:]}.items():
        rows = [f"{name}00000000.jpg,{name},extra" for name in chosen]
        write(tmp_path / "split" / f"{part}.csv", "\n".join(["filename,label", *rows]))
    as_divided = open_images(tmp_path)
    assert_holds(as_divided, names[150:], numbers=[0])
    assert as_divided.split is None
    regrouped = open_miniature(tmp_path, "cub")
    assert_holds(regrouped, split_classes("cub", "test"), numbers=[0])
    assert "regrouped" in regrouped.layout


def test_chens_json_with_another_machines_paths(tmp_path):
    names = split_classes("cub", "test")
    write_class_folders(tmp_path / "CUB_200_2011" / "images", names)
    paths = [f"/elsewhere/CUB_200_2011/images/{name}/1.png" for name in names]
    write(tmp_path / "novel.json", json.dumps({"image_names": paths}))
    found = open_miniature(tmp_path)
    assert_holds(found, names, numbers=[1])
    assert found.split == "cub"
    write(tmp_path / "novel.json", "[]")
    with pytest.raises(FewsightError, match="image_names"):
        open_images(tmp_path)


@pytest.fixture
def ilsvrc(tmp_path):
    write_class_folders(tmp_path / "train", MINI_TEST, [2, 10, 31, 100], ILSVRC_NAME)
    write_class_folders(tmp_path / "val", MINI_TEST, [1], "ILSVRC2012_val_{number:08}.JPEG")
    return tmp_path


@pytest.mark.parametrize("folder", [".", "train"])
def test_ravis_digits_are_positions_in_numeric_order(ilsvrc, folder):
    write_ravi_csv(ilsvrc / "test.csv", MINI_TEST, [2, 3])
    found = open_miniature(ilsvrc / folder)
    assert_holds(found, MINI_TEST, numbers=[10, 31])
    assert found.split == "mini-imagenet"


def test_a_position_beyond_the_class_is_refused(ilsvrc):
    write_ravi_csv(ilsvrc / "test.csv", MINI_TEST, [5])
    with pytest.raises(FewsightError, match=r"means image 5 of .* which has 4"):
        open_images(ilsvrc)


def test_ilsvrc_alone_is_not_mini_imagenet(ilsvrc):
    with pytest.raises(FewsightError, match=r"Put Ravi's train\.csv"):
        open_images(ilsvrc, "mini-imagenet")
    with pytest.raises(FewsightError, match="--split mini-imagenet or --split tiered-imagenet"):
        open_images(ilsvrc)


def test_class_folders_of_over_600_images_are_not_mini_imagenet(tmp_path):
    write_class_folders(tmp_path / "test", MINI_TEST, [0])
    for number in range(1, 601):
        (tmp_path / "test" / MINI_TEST[0] / f"{number}.png").touch()
    with pytest.raises(FewsightError, match="600 images a class"):
        open_images(tmp_path, "mini-imagenet")
    assert open_images(tmp_path).split is None


def test_tiered_takes_all_of_ilsvrcs_training_images_and_no_others(tmp_path):
    root = tmp_path / "ILSVRC" / "Data" / "CLS-LOC"
    write_class_folders(root / "train", TIERED_TEST, file_name=ILSVRC_NAME)
    write_class_folders(root / "val", TIERED_TEST[:2], [9], "ILSVRC2012_val_{number:08}.JPEG")
    write_ravi_csv(root / "test.csv", MINI_TEST, [1])
    found = open_miniature(tmp_path, "tieredImageNet")
    assert_holds(found, TIERED_TEST)
    assert found.layout == "ILSVRC2012"


def test_tiered_class_folders_keep_ilsvrcs_file_names(tmp_path):
    write_class_folders(tmp_path / "train", split_classes("tiered-imagenet", "train")[:2], [0], ILSVRC_NAME)
    write_class_folders(tmp_path / "test", TIERED_TEST, [0], ILSVRC_NAME)
    found = open_miniature(tmp_path)
    assert_holds(found, TIERED_TEST, numbers=[0])
    assert (found.split, found.layout) == ("tiered-imagenet", "class folders")
