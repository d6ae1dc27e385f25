import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from miniatures import assert_holds, assert_pixels, open_miniature, pixels, png, write, write_pickle

from fewsight.episodes.data import open_images, split_classes
from fewsight.episodes.data.converted import converted
from fewsight.episodes.data.unpickle import load_pickle
from fewsight.errors import FewsightError

MINI_TEST = split_classes("mini-imagenet", "test")


def interleaved(names, numbers=(0, 1)):
    images = np.stack([pixels(name, number) for number in numbers for name in names])
    return images, list(range(len(names))) * len(numbers)


def write_ren_mini(folder, names=MINI_TEST, part="test", numbers=(0, 1), protocol=2):
    rows = {name: [index, index + len(names)] for index, name in enumerate(names)}
    content = {"image_data": interleaved(names, numbers)[0], "class_dict": rows}
    return write_pickle(folder / f"mini-imagenet-cache-{part}.pkl", content, protocol)


@pytest.mark.parametrize(("part", "spelling", "protocol"), [("test", "test", 2), ("val", "validation", 5)])
def test_rens_mini_imagenet(tmp_path, part, spelling, protocol):
    names = split_classes("mini-imagenet", part)
    write_ren_mini(tmp_path, names, spelling, protocol=protocol)
    write(tmp_path / "mini-imagenet-cache-train.pkl", b"never opened")
    found = open_miniature(tmp_path, part=part)
    assert_holds(found, names)
    assert (found.split, found.part) == ("mini-imagenet", part)


def test_a_pickle_of_other_classes_is_refused(tmp_path):
    write_ren_mini(tmp_path, [*MINI_TEST[1:], "n00000000"])
    with pytest.raises(FewsightError, match=f"lacks 1 of the 20 .*{MINI_TEST[0]}"):
        open_images(tmp_path)


def test_metaoptnets_mini_imagenet(tmp_path):
    for part, spelling in {"train": "train_phase_train", "test": "test"}.items():
        names = split_classes("mini-imagenet", part)[::-1]
        images, labels = interleaved(names)
        content = {
            b"data": images,
            b"labels": labels,
            b"catname2label": {n.encode(): i for i, n in enumerate(names)},
        }
        write_pickle(tmp_path / f"miniImageNet_category_split_{spelling}.pickle", content)
        write(tmp_path / "miniImageNet_category_split_train_phase_test.pickle", b"never opened")
        assert_holds(open_miniature(tmp_path, part=part), names)


@pytest.mark.parametrize(
    ("split", "other", "name"), [("cifar-fs", "fc100", "CIFAR_FS"), ("fc100", "cifar-fs", "FC100")]
)
def test_numbered_classes_serve_only_their_own_benchmark(tmp_path, split, other, name):
    names = split_classes(split, "test")
    images, labels = interleaved(names)
    path = write_pickle(tmp_path / f"{name}_test.pickle", {"data": images, "labels": np.add(labels, 90)})
    found = open_miniature(tmp_path)
    assert_pixels(found, names)
    assert (found.split, next(iter(found.classes))) == (split, f"{split} test 090")
    with pytest.raises(FewsightError, match=f"holds {split}, not {other}"):
        open_images(tmp_path, other)
    write_pickle(path, {"data": images[:19], "labels": labels[:19]})
    with pytest.raises(FewsightError, match="has 19 classes"):
        open_images(tmp_path)


TIERED_TEST = split_classes("tiered-imagenet", "test")


@pytest.mark.parametrize("prefix", ["", "tiered-imagenet-"])
def test_rens_tiered_imagenet(tmp_path, prefix):
    files = [np.frombuffer(png(name, 0), np.uint8)[:, None] for name in TIERED_TEST]
    write_pickle(tmp_path / f"{prefix}test_images_png.pkl", files)
    write_pickle(tmp_path / f"{prefix}test_labels.pkl", {"label_specific": np.arange(160, dtype=np.int32)})
    found = open_miniature(tmp_path)
    assert_pixels(found, TIERED_TEST, numbers=[0])
    assert found.split == "tiered-imagenet"


@pytest.mark.parametrize(("key", "save"), [("label_specific", np.savez), ("labels", np.savez_compressed)])
def test_rens_and_metaoptnets_npz_are_blue_first(tmp_path, key, save):
    images, labels = interleaved(TIERED_TEST)
    save(tmp_path / "test_images.npz", images=images[..., ::-1])
    write_pickle(tmp_path / "test_labels.pkl", {key: labels})
    assert_pixels(open_miniature(tmp_path), TIERED_TEST)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.zeros((3, 2, 2, 3), np.uint8)}, "3 images for 2 labels"),
        ({"images": np.array([{}, {}])}, "should be uint8"),
        ({"other": np.zeros(2)}, "Cannot read the array 'images'"),
    ],
)
def test_bad_npz(tmp_path, arrays, message):
    np.savez(tmp_path / "test_images.npz", **arrays)
    write_pickle(tmp_path / "test_labels.pkl", {"label_specific": [0, 1]})
    with pytest.raises(FewsightError, match=message):
        open_images(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>Quota exceeded</html>", "Cannot read the pickle"),
        (pickle.dumps({"data": np.zeros(99)})[:-50], "Cannot read the pickle"),
        (pickle.dumps([1]), "keys data, labels"),
        (pickle.dumps({"data": np.zeros((1, 3, 4, 4), np.uint8), "labels": [0]}), r"shape \(1, 3, 4, 4\)"),
        (pickle.dumps({"data": np.zeros((1, 4, 4, 3), np.uint8), "labels": [0, 1]}), "1 images for 2 labels"),
    ],
    ids=["web page", "truncated", "no dictionary", "channels first", "too many labels"],
)
def test_bad_pickles_leave_nothing_in_the_cache(tmp_path, empty_cache, content, message):
    write(tmp_path / "FC100_test.pickle", content)
    with pytest.raises(FewsightError, match=message):
        open_images(tmp_path)
    assert {path.suffix for path in (empty_cache / "datasets").iterdir()} <= {".lock"}


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_pickle(tmp_path / "FC100_test.pickle", MakesAFolder())
    with pytest.raises(FewsightError, match=r"calls \w+\.mkdir"):
        open_images(tmp_path)
    assert not (tmp_path / "made").exists()


def test_a_python_2_pickle(tmp_path):
    # {"data": np.array([1, 200, 255], np.uint8)}, with 8-bit strings and NumPy 1's module names.
    content = (
        b"\x80\x02}U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x03\x85cnumpy\ndtype\nU\x02u1\x89\x88\x87R"
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x03\x01\xc8\xfftbs."
    )
    assert load_pickle(write(tmp_path / "old.pkl", content))["data"].tolist() == [1, 200, 255]


def test_a_changed_source_is_converted_again(tmp_path):
    path = write_ren_mini(tmp_path, protocol=4)
    before = path.stat()
    assert_holds(open_miniature(tmp_path), MINI_TEST)
    write_ren_mini(tmp_path, numbers=(2, 3), protocol=4)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert_holds(open_miniature(tmp_path), MINI_TEST, numbers=(2, 3))


def test_runs_at_once_convert_once(tmp_path):
    source = write(tmp_path / "source", b"")
    reads = []

    def read():
        reads.append(1)
        return [("a", pixels("a", 0)), ("b", b"encoded")]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: converted([source], read, 100), range(4)))
    assert reads == [1]
    for classes in results:
        np.testing.assert_array_equal(classes["a"][0], pixels("a", 0))
        assert list(classes["b"]) == [b"encoded"]


def test_a_class_goes_to_a_worker_without_its_pixels(tmp_path):
    image = pixels("a", 0, 100, 100)
    sent = pickle.dumps(converted([write(tmp_path / "source", b"")], lambda: [("a", image)], image.size)["a"])
    assert len(sent) < 2000
    np.testing.assert_array_equal(pickle.loads(sent)[0], image)


def test_free_space_is_checked_first(tmp_path, monkeypatch):
    write(tmp_path / "FC100_test.pickle", b"never opened")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1))
    with pytest.raises(FewsightError, match=r"Converting FC100_test\.pickle needs"):
        open_images(tmp_path)
