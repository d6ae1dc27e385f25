"""Checking the result: the labels stay fixed, and the figures are those of an audit."""

import csv

import pytest
from pictures import write_classes

from fewsight import Audit, Prediction
from fewsight.workspace import checks, edits


@pytest.fixture
def checking(connect, examples, tmp_path, monkeypatch):
    """A client whose check of 20 images has begun, and the images."""
    for module in (checks, edits):
        monkeypatch.setattr(module, "IMAGES_IN_A_ROUND", 20)
    photos = write_classes(tmp_path / "photos", ["egret", "heron", "stork"], each=20, first=50, noise=70)
    client = connect(examples, images=photos)
    client.listed()
    client.edit("check/draw")
    return client, photos


def truth(client):
    sample = client.listed(show="check")["list"]["images"]
    return {
        image["id"]: image["name"].partition("/")[0].replace("stork", "none of these") for image in sample
    }


def test_the_figures_are_an_audits_and_outlast_a_restart(connect, examples, checking):
    client, photos = checking
    images, rows, answers = client.state()["images"], client.rows(), truth(client)
    last = dict([answers.popitem()])
    client.edit("check/answer", answers=answers)
    assert client.listed()["check"] == {"size": 20, "open": 1, "images": 60, "result": None}
    client.edit("check/answer", answers=last)
    assert client.sizes() == {"egret": 3, "heron": 3}
    assert [image["ranked"] for image in client.state()["images"]] == [image["ranked"] for image in images]

    audit = Audit(
        Prediction(path=i["id"], label=r["label"], confidence=float(r["confidence"]), unknown=not i["label"])
        for i, r in zip(images, rows, strict=True)
    )
    expected = audit.estimate({place: (answers | last)[images[place]["id"]] for place in audit.sample(20)})
    restarted = connect(examples, images=photos)
    for result in (restarted.listed()["check"]["result"], client.get("/page/result.json").json()):
        assert [result[key] for key in ("accuracy", "counts")] == [
            expected.as_dict()[key] for key in ("accuracy", "counts")
        ]
    header, *counts = csv.reader(client.get("/page/counts.csv").text.splitlines())
    assert header == ["class", "count", "low", "high"]
    assert {name: list(map(int, cells)) for name, *cells in counts} == {
        name: [count["value"], count["low"], count["high"]]
        for name, count in expected.as_dict()["counts"].items()
    }
    assert sum(row["confirmed"] == "yes" for row in restarted.rows()) == 20

    client.edit("check/draw")
    assert client.listed()["check"] == {"size": 40, "open": 20, "images": 60, "result": None}


def test_a_new_example_ends_the_check_and_an_undo_brings_it_back(checking):
    client, _ = checking
    client.edit("check/skip", files=list(truth(client))[:1])
    client.edit("check/answer", answers=dict(list(truth(client).items())[1:]))
    assert (check := client.listed()["check"])["result"]["skipped"] == 1
    client.label(client.state()["images"][0]["id"], "egret")
    assert (client.listed()["check"], client.get("/page/result.json").status_code) == (None, 409)
    client.edit("undo")
    assert client.listed()["check"] == check


def test_answers_follow_their_class(checking):
    client, _ = checking
    client.edit("check/answer", answers=dict.fromkeys(truth(client), "egret"))
    client.edit("rename-class", name="egret", to="ibis")
    assert [row["label"] for row in client.rows() if row["confirmed"]] == ["ibis"] * 20
    client.edit("remove-class", name="ibis")
    assert not any(row["confirmed"] for row in client.rows())
