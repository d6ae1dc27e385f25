"""What can be served: two backbones, names alone, and folders as they come."""

from pathlib import Path

import pytest
from pictures import write_classes
from PIL import Image, ImageDraw
from two_backbones import every_head, load, queries, rows_of

from fewsight import Classifier


def uploads(paths):
    return {f"{number:02}.png": Path(path).read_bytes() for number, path in enumerate(paths)}


def assert_serves(client, classifier, paths):
    """Check the API, in one request and alone, and the page."""
    files, expected = uploads(paths), list(classifier.classify(paths, top=2))
    rows = client.predict(files, "?top=2").json()
    assert [row | {"path": path} for row, path in zip(rows, paths, strict=True)] == rows_of(expected)
    assert client.predict({"03.png": files["03.png"]}, "?top=2").json() == [pytest.approx(rows[3], abs=1e-4)]

    assert client.drop(files) == []
    state = client.state()
    assert [each["name"] for each in state["classes"]] == classifier.classes_.tolist()
    assert [(image["ranked"][0][0], image["confidence"], image["novelty"]) for image in state["images"]] == [
        pytest.approx((p.label, p.confidence, p.novelty), abs=1e-4) for p in expected
    ]


@every_head
def test_a_saved_classifier_answers_as_in_python(connect, saved_pairs, pair, head):
    client = connect(saved_pairs / f"{head}.fewsight", **pair)
    assert_serves(client, load(saved_pairs, head), queries(saved_pairs))


def test_a_file_of_names(connect, saved_pairs, pair, tmp_path):
    (tmp_path / "names.txt").write_text("cat: a good cat\ndog\nbad\n")
    client = connect(tmp_path / "names.txt", **pair)
    assert not client.state()["editable"]
    assert_serves(client, load(saved_pairs, "names"), queries(saved_pairs))


def test_an_edited_folder_answers_as_its_downloaded_classifier(connect, saved_pairs, pair, examples, png):
    client = connect(examples, **pair)
    client.drop({"a.png": png("stork")}, "stork")
    assert_serves(client, Classifier.from_folder(examples, **pair), queries(saved_pairs))


def test_masks_are_not_examples(connect, examples):
    mask = Image.new("L", (32, 32))
    ImageDraw.Draw(mask).ellipse((8, 8, 24, 20), fill=255)
    for path in list(examples.glob("*/*.png")):
        mask.save(path.with_stem(f"{path.stem}_mask"))
    client = connect(examples)
    assert client.sizes() == {"egret": 3, "heron": 3}
    assert [example["name"] for example in client.state()["examples"]] == [
        "000.png",
        "001.png",
        "002.png",
    ] * 2


def test_a_wrapping_folder_is_entered_at_every_start(connect, tmp_path, png):
    inner = write_classes(tmp_path / "unzipped" / "birds", ["egret", "heron"])
    connect(inner.parent).drop({"new.png": png("stork")}, "stork")
    assert (inner / "stork" / "new.png").exists()
    assert connect(inner.parent).sizes() == {"egret": 3, "heron": 3, "stork": 1}


@pytest.mark.parametrize("labels", [["train", "test"], ["birds"]])
def test_a_folder_that_the_page_has_used_opens_as_the_page_showed_it(connect, tmp_path, labels):
    client = connect(tmp_path / "new")
    client.edit("add-classes", names=labels)
    for label in labels:
        write_classes(tmp_path / "new" / label, ["egret", "heron"], each=1, first=len(label))
    client.edit("rescan")
    assert connect(tmp_path / "new").sizes() == client.sizes() == dict.fromkeys(labels, 2)


@pytest.mark.parametrize("is_saved", [False, True])
def test_good_parts_give_the_chance_of_a_defect(connect, tiny, png, tmp_path, is_saved):
    good = write_classes(tmp_path, ["egret"], each=5) / "egret"
    (classifier := Classifier(backbone=tiny)).fit(sorted(good.iterdir()), ["egret"] * 5)
    classifier.save(saved := tmp_path / "good.fewsight")
    client, files = (
        connect(saved if is_saved else good),
        {"a.png": png("egret"), "b.png": png("stork"), "c.png": b""},
    )
    expected = pytest.approx([each.defect for each in classifier.classify(files.values())], abs=1e-4)
    assert [row["defect"] for row in client.predict(files).json()] == expected
    client.drop(files)
    assert [float(row["defect"]) if row["defect"] else None for row in client.rows()] == expected
    assert len(list(good.iterdir())) == 5
