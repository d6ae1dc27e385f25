import pytest
from miniatures import PARTS, all_classes, assert_holds, open_miniature, write, write_class_folders

from fewsight.episodes.data import open_images, split_classes
from fewsight.errors import FewsightError, FewsightWarning

CIFAR_TEST = split_classes("cifar-fs", "test")


def write_divided(root, split, folders=PARTS):
    for part, folder in zip(PARTS, folders, strict=True):
        write_class_folders(root / folder, split_classes(split, part))


@pytest.mark.parametrize("wrapper", [".", "download/photos"])
def test_an_undivided_folder_gives_every_class(tmp_path, wrapper):
    names = ["bus", "images", "train", "grüne Ente"]
    write_class_folders(tmp_path / wrapper, names)
    write(tmp_path / "__MACOSX" / "._0.png", b"junk")
    found = open_images(tmp_path, part="val")
    assert_holds(found, names)
    assert (found.split, found.part, found.layout) == (None, None, "class folders")
    assert list(found.classes["bus"][1:]) == [tmp_path / wrapper / "bus" / "1.png"]


def test_a_class_called_train_may_have_subfolders(tmp_path):
    write_class_folders(tmp_path, ["bus", "train/steam"])
    assert list(open_images(tmp_path).classes) == ["bus", "train"]


def test_own_data_divided_by_class(tmp_path):
    write_class_folders(tmp_path / "train", ["a", "b"])
    write_class_folders(tmp_path / "test", ["c", "d"])
    found = open_images(tmp_path)
    assert_holds(found, ["c", "d"])
    assert (found.split, found.part) == (None, "test")
    with pytest.raises(FewsightError, match="no val set"):
        open_images(tmp_path, part="val")


@pytest.mark.parametrize(
    ("split", "wrapper", "folders"),
    [
        ("cifar-fs", "cifar_fs", ("meta-train", "meta-val", "meta-test")),
        ("fc100", "FC100", PARTS),
        ("mini-imagenet", ".", ("train", "validation", "test")),
    ],
)
def test_a_divided_benchmark_is_known_by_its_classes(tmp_path, split, wrapper, folders):
    write_divided(tmp_path / wrapper, split, folders)
    for part in PARTS:
        found = open_miniature(tmp_path, part=part)
        assert_holds(found, split_classes(split, part))
        assert (found.split, found.part) == (split, part)


def test_the_split_picks_its_folder_from_among_other_data_sets(tmp_path):
    write_class_folders(tmp_path / "cifarfs" / "processed" / "test", CIFAR_TEST)
    write_class_folders(tmp_path / "FC100" / "test", split_classes("fc100", "test"), numbers=[5])
    assert_holds(open_miniature(tmp_path, "cifar_fs"), CIFAR_TEST)
    assert_holds(open_miniature(tmp_path, "fc100"), split_classes("fc100", "test"), numbers=[5])


def test_only_the_asked_part_need_be_there_and_odd_counts_warn_once(tmp_path):
    write_class_folders(tmp_path, CIFAR_TEST)
    with pytest.warns(FewsightWarning, match="20 of the 20 .* 2 images where the standard is 600") as caught:
        assert_holds(open_images(tmp_path, "cifar-fs"), CIFAR_TEST)
    assert len(caught) == 1
    with pytest.raises(FewsightError, match="lacks 16 of the 16 val classes of cifar-fs: beaver"):
        open_images(tmp_path, "cifar-fs", "val")


def test_an_empty_class_is_missing(tmp_path):
    write_class_folders(tmp_path, CIFAR_TEST[1:])
    (tmp_path / "baby").mkdir()
    with pytest.raises(FewsightError, match=r"lacks 1 of the 20 test classes of cifar-fs: baby\."):
        open_images(tmp_path, "cifar-fs")


def test_another_division_is_regrouped_by_class_name(tmp_path):
    write_divided(tmp_path, "fc100")
    found = open_miniature(tmp_path, "cifar-fs")
    assert_holds(found, CIFAR_TEST)
    assert (found.split, found.layout) == ("cifar-fs", "class folders, regrouped by class")


def test_cifars_own_division_of_images_is_merged(tmp_path):
    write_class_folders(tmp_path / "train", all_classes("cifar-fs"), numbers=[0])
    write_class_folders(tmp_path / "test", all_classes("cifar-fs"), numbers=[1])
    assert_holds(open_miniature(tmp_path, "cifar-fs"), CIFAR_TEST)


@pytest.mark.parametrize("split", [None, "cifar-fs"])
def test_overlapping_parts_are_refused(tmp_path, split):
    write_class_folders(tmp_path / "train", ["apple", "fox", "rose"])
    write_class_folders(tmp_path / "test", CIFAR_TEST)
    with pytest.raises(FewsightError, match=r"train and test sets .* share classes: fox, rose\."):
        open_images(tmp_path, split)


def test_bertinettos_lists(tmp_path):
    write_class_folders(tmp_path / "cifar100" / "data", [*CIFAR_TEST, "apple"])
    write(tmp_path / "cifar100" / "splits" / "bertinetto" / "test.txt", "\n".join(CIFAR_TEST))
    found = open_miniature(tmp_path)
    assert_holds(found, CIFAR_TEST)
    assert found.split == "cifar-fs"


@pytest.mark.parametrize(
    ("path", "split", "message"),
    [
        ("absent", "cub", "does not exist. Add --download"),
        ("loose/fc100.zip", None, "unpack it"),
        ("loose", None, "Found no classes .* holds fc100.zip"),
        ("loose", "cifar-fs", r"no test classes of cifar-fs \(baby"),
        ("hollow", None, "no class with images"),
    ],
)
def test_no_data(tmp_path, path, split, message):
    for name in ("loose/fc100.zip", "hollow/a/notes.txt", "hollow/b/notes.txt"):
        write(tmp_path / name, "text")
    with pytest.raises(FewsightError, match=message):
        open_images(tmp_path / path, split)
