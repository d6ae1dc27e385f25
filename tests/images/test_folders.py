import os
from pathlib import Path

import pytest
from PIL import Image

from fewsight.errors import FewsightError, FewsightWarning
from fewsight.images import LabelledFile, class_folders, find_images, read_examples


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("BMW and other text")


def found(*paths, exclude=()):
    return [path.as_posix() for path in find_images(paths, map(Path, exclude))]


def classes(folder):
    return {name: [path.name for path in paths] for name, paths in class_folders(Path(folder)).items()}


def test_folders_are_sorted_and_recursive_and_named_files_always_count():
    make("in/c.JPG", "in/a.png", "in/b/z.Tif", "in/notes.txt", "notes.txt")
    assert found("notes.txt", "in/../in") == [
        "notes.txt",
        "in/../in/a.png",
        "in/../in/b/z.Tif",
        "in/../in/c.JPG",
    ]


def test_overlapping_paths_give_each_file_once():
    make("in/a.png", "in/b/c.png")
    assert found("in/b", "in", "in/a.png") == ["in/b/c.png", "in/a.png"]


def test_a_missing_path_is_refused_at_once():
    make("a.png")
    with pytest.raises(FewsightError, match="typo"):
        find_images(["a.png", "typo"])


def test_junk_is_never_an_image_or_a_class():
    make("in/a/1.jpg", "in/a/._1.jpg", "in/.DS_Store", "in/a/Thumbs.db", "in/README", "in/a/notes.txt")
    make("in/__MACOSX/a/1.jpg", "in/.ipynb_checkpoints/1.jpg", "in/a/@eaDir/1.jpg")
    assert read_examples(Path("in")) == [LabelledFile(Path("in/a/1.jpg"), "a")]


def test_outputs_are_not_entered_even_by_a_link():
    make("in/a/1.jpg", "in/out/2.jpg", "in/a/plot.png")
    Path("in/a/link.jpg").symlink_to("../out/2.jpg")
    outputs = [Path("in/out").absolute(), Path("in/a/plot.png"), Path("not-yet")]
    assert found("in", exclude=outputs) == ["in/a/1.jpg"]
    assert read_examples(Path("in"), outputs) == [LabelledFile(Path("in/a/1.jpg"), "a")]


def test_links_are_followed_once_and_loops_mix_no_classes():
    make("in/a/1.jpg", "in/b/2.jpg", "elsewhere/3.jpg")
    for link, target in {"self": ".", "up": "..", "0.jpg": "1.jpg", "x": "../../elsewhere", "y": "x"}.items():
        Path("in/a", link).symlink_to(target)
    Path("elsewhere/back").symlink_to("../in")
    assert classes("in") == {"a": ["1.jpg", "3.jpg"], "b": ["2.jpg"]}
    assert found("in") == ["in/a/1.jpg", "in/a/x/3.jpg", "in/b/2.jpg"]


def test_a_file_linked_into_two_classes_is_in_both():
    make("in/a/1.jpg", "in/b/2.jpg")
    Path("in/b/soft.jpg").symlink_to("../a/1.jpg")
    Path("in/b/hard.jpg").hardlink_to("in/b/2.jpg")
    assert classes("in") == {"a": ["1.jpg"], "b": ["2.jpg", "hard.jpg", "soft.jpg"]}


def test_an_image_with_no_usual_suffix_is_found():
    for name in ("scan", "photo.jpg_large"):
        Image.new("L", (2, 2)).save(name, "JPEG")
    assert found(".") == ["photo.jpg_large", "scan"]


def test_unsupported_pictures_are_named():
    make("a.jpg", "a.CR2", "b.svg")
    with pytest.warns(FewsightWarning, match=r"unsupported.*a\.CR2, b\.svg"):
        assert found(".") == ["a.jpg"]


def test_broken_links_are_named_or_left_for_decoding_to_name():
    for link, target in {"a.jpg": "gone.jpg", "drive": "gone", "knot": "knot"}.items():
        Path(link).symlink_to(target)
    with pytest.warns(FewsightWarning, match="broken links.*drive, knot"):
        assert found(".") == ["a.jpg"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_does_not_stall_the_walk():
    os.mkfifo("pipe")
    assert found(".") == []


def test_a_folder_that_cannot_be_read_is_named(monkeypatch):
    make("in/a.jpg", "in/locked/b.jpg")
    scandir = os.scandir

    def guarded(path):  # permissions would not stop the superuser
        if path == Path("in/locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    with pytest.warns(FewsightWarning, match="Permission denied.*locked"):
        assert found("in") == ["in/a.jpg"]


def test_empty_classes_and_loose_images_are_named():
    make("in/a/deep/1.jpg", "in/hollow/notes.txt", "in/loose.jpg")
    with pytest.warns(FewsightWarning, match="hollow"), pytest.warns(FewsightWarning, match="loose.jpg"):
        assert classes("in") == {"a": ["1.jpg"]}


def test_class_names_are_returned_as_given():
    names = sorted(["grey heron", "サギ", "a,b", "=1+1", "train", "test"])
    make(*(f"in/{name}/1.jpg" for name in names))
    assert [example.label for example in read_examples(Path("in"))] == names


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["in/notes.txt"], "no images"),
        (["in/train/a/1.jpg", "in/test/a/1.jpg", "in/docs/1.jpg"], "test/, train/.*such as in.train"),
        (["in/Train/1.jpg", "in/val/1.jpg"], "not classes"),
        (["in/train/a/1.jpg", "in/train/b/1.jpg"], "not classes"),
    ],
)
def test_a_wrong_layout_is_explained(files, cause):
    make(*files)
    with pytest.raises(FewsightError, match=f"(?s){cause}.*heron/"):
        read_examples(Path("in"))
