"""Edits, as the page makes them, and what they leave on the disk."""

import csv
import io
import shutil

import numpy as np
import pytest
from pictures import picture
from PIL import Image
from web.clients import outside_the_trash

from fewsight import Classifier, FewsightError
from fewsight.features import Embedder
from fewsight.images import read_examples


def assert_as_after_a_restart(client, restarted):
    def rounded(state):
        return [(i["name"], i["status"], i["label"], i["novelty"], i["confidence"]) for i in state["images"]]

    assert client.sizes() == restarted.sizes()
    assert rounded(client.state()) == [pytest.approx(row, abs=2e-3) for row in rounded(restarted.state())]


def test_from_nothing_by_labelling_dropped_images(connect, png, tmp_path):
    client = connect(folder := tmp_path / "new" / "birds")
    client.drop({"trip/a.png": png("heron"), "trip/b.png": png("heron", 8), "c.png": png("egret")})
    assert {image["status"] for image in client.state()["images"]} == {"waiting"}
    for name, label in [("trip/a.png", "héron"), ("c.png", "=egret")]:
        client.edit("add-classes", names=[label])
        client.label(client.image(name)["id"], label)
        assert client.image("trip/b.png")["label"] == "héron"

    assert read_examples(folder) == [(folder / "=egret/c.png", "=egret"), (folder / "héron/a.png", "héron")]
    rows = list(csv.DictReader(io.StringIO(client.get("/page/labels.csv").text)))
    assert [(row["path"], row["label"]) for row in rows] == [
        ("c.png", "'=egret"),
        ("trip/a.png", "héron"),
        ("trip/b.png", "héron"),
    ]
    assert rows[0]["confidence"] == "1.0"


def test_a_correction_encodes_only_its_own_image(connect, examples, png, monkeypatch):
    client = connect(examples, cache=False)
    client.drop({f"{number}.png": png("stork", number) for number in range(6)})
    assert {image["status"] for image in client.state()["images"]} == {"unknown"}
    encode, encoded = Embedder.embed, []

    def counted(self, images, *more, **named):
        encoded.extend(images := list(images))
        return encode(self, images, *more, **named)

    monkeypatch.setattr(Embedder, "embed", counted)
    client.label(client.image("0.png")["id"], "stork")
    assert {image["ranked"][0][0] for image in client.state()["images"]} == {"stork"}
    assert encoded == [examples / "stork" / "0.png"]


def test_every_edit_matches_a_restart_and_is_undone_after_one(connect, client, examples, png):
    client.drop({"000.png": png("heron"), "b.png": png("stork"), "c.png": png("egret")})
    dropped, other = client.image("000.png")["id"], client.image("b.png")["id"]
    steps = [
        lambda: client.label(dropped, "egret"),
        lambda: client.label(dropped, "heron"),
        lambda: client.drop({"s.png": png("stork", 1), "twin.png": png("egret", 0)}, "stork"),
        lambda: client.edit("rename-class", name="heron", to="Heron"),
        lambda: client.edit("remove", files=[client.image("s.png", "examples")["id"]]),
        lambda: client.edit("remove-class", name="egret"),
        lambda: client.edit("remove", files=[other]),
        lambda: client.edit("remove", files=[image["id"] for image in client.state()["images"]]),
    ]
    earlier = []
    for step in steps:
        earlier.append(outside_the_trash(examples))
        step()
        assert outside_the_trash(examples) != earlier[-1]
        assert_as_after_a_restart(client, restarted := connect(examples))
    assert client.sizes() == {"Heron": 4, "stork": 1}

    while earlier:
        restarted.edit("undo")
        assert outside_the_trash(examples) == earlier.pop()
    assert restarted.sizes() == {"egret": 3, "heron": 3}


def test_no_file_is_replaced(client, examples, png):
    original = (examples / "heron/000.png").read_bytes()
    for _ in range(2):  # the same file again is not kept twice
        client.drop({"000.png": png("heron")}, "heron")
    assert client.sizes()["heron"] == 4
    assert (examples / "heron/000.png").read_bytes() == original

    client.edit("remove", files=[client.image("000-2.png", "examples")["id"]])
    (examples / "heron/000-2.png").write_bytes(png("heron", 20))
    client.edit("undo")
    assert (examples / "heron/000-2.png").read_bytes() == png("heron", 20)
    assert client.sizes()["heron"] == 5


def test_bad_files_are_named(client, examples, png):
    files = {"cut.png": png("heron")[:60], "notes.txt": b"text", "a.svg": b"<svg/>", "__MACOSX/._a.png": b""}
    message = client.send_drop(files, "heron").json()["message"]
    assert ("cut.png (truncated" in message, "a.svg (.svg files are not" in message) == (True, True)
    assert client.drop(files) == ["notes.txt"]
    assert "truncated" in client.image("cut.png")["note"]
    assert "truncated" in client.get("/page/labels.csv").text

    (examples / "heron/by hand.png").touch()
    client.edit("rescan")
    assert client.image("by hand.png", "examples")["note"] == "the file is empty"
    assert client.sizes() == {"egret": 3, "heron": 3}


def test_removing_every_class_and_starting_again(client, examples, png):
    client.drop({"a.png": png("stork")})
    client.edit("remove-class", name="heron")
    shutil.rmtree(examples / "egret")
    client.edit("rescan")
    assert (client.state()["ready"], client.image("a.png")["status"]) == (False, "waiting")
    assert client.get("/page/classifier.fewsight").status_code == 409
    client.drop({"b.png": png("stork", 1)}, "stork")
    assert client.image("a.png")["label"] == "stork"


def test_images_are_encoded_again_once_a_value_range_is_fixed(connect, client, examples):
    def deep(kind, gain):
        Image.fromarray(np.asarray(picture(kind, in_grey_too=True).convert("L"), np.uint16) * gain).save(
            file := io.BytesIO(), "PNG"
        )
        return file.getvalue()

    client.drop({"dim.png": deep("cell", 32)})
    client.state()
    client.drop({"bright.png": deep("cell", 256)}, "cell")
    assert_as_after_a_restart(client, connect(examples))


def test_the_downloaded_classifier_has_the_edits(client, png, tmp_path):
    client.drop({"a.png": png("stork")}, "stork")
    (path := tmp_path / "saved.fewsight").write_bytes(client.get("/page/classifier.fewsight").content)
    assert Classifier.load(path).predict([png("stork", 1)]).tolist() == ["stork"]


def test_mistakes_are_met_at_the_start(connect, examples, tmp_path):
    with pytest.raises(FewsightError, match="Unknown method"):
        connect(tmp_path / "new", method="autumn")
    with pytest.raises(FewsightError, match=r"missing\.fewsight"):
        connect(tmp_path / "missing.fewsight")
    shutil.copytree(examples, tmp_path / "split" / "train")
    with pytest.raises(FewsightError, match="splits"):
        connect(tmp_path / "split")


def test_an_example_dropped_on_another_class_moves(client, examples):
    before, content = outside_the_trash(examples), (examples / "egret/000.png").read_bytes()
    answer = client.send_drop({"a.png": content, "b.png": content}, "heron")
    assert "Moved a.png from egret to heron" in answer.json()["message"]
    assert client.sizes() == {"egret": 2, "heron": 4}
    client.edit("undo")
    assert outside_the_trash(examples) == before


def test_dropped_namesakes_keep_their_name(client, examples, png):
    for number in (10, 11, 11):
        client.drop({"a.png": png("heron", number)})
    client.edit("remove", files=[client.state()["images"][0]["id"]])
    (examples / ".fewsight/inbox/a.png").write_bytes(png("heron", 12))  # where the undo wants to put it back
    client.edit("rescan")
    client.edit("undo")
    assert len(client.state()["images"]) == 3
    assert {row["path"] for row in csv.DictReader(io.StringIO(client.get("/page/labels.csv").text))} == {
        "a.png"
    }
