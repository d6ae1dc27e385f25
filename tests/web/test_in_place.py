"""A folder of images that is opened where it lies, and large enough to need the quick head."""

from pathlib import Path

import httpx
import numpy as np
import pytest
from pictures import picture, snapshot, write_classes
from two_backbones import NOISE

from fewsight import Classifier, FewsightError
from fewsight.classifier import learning
from fewsight.features import Extractor


@pytest.fixture
def photos(tmp_path):
    return write_classes(tmp_path / "photos", ["cat", "dog", "good"], each=20, first=100, noise=NOISE)


@pytest.fixture
def encoded(monkeypatch):
    """The prefix of the backbone, for each picture that is encoded from here on."""
    seen, named = [], Extractor.named
    monkeypatch.setattr(
        Extractor, "named", lambda self, outputs: seen.append(self.prefix) or named(self, outputs)
    )
    return seen


def test_the_folder_is_never_changed_and_only_examples_are_copied(connect, photos, tmp_path):
    before, client = snapshot(photos), connect(answers := tmp_path / "answers", images=photos)
    first, second, third, *_ = (image["id"] for image in client.state()["images"])
    client.edit("label", answers={first: "cat", second: "none of these"})
    client.edit("remove", files=[third])
    assert [path for path in snapshot(answers) if path.suffix == ".png"] == [answers / "cat/100.png"]
    client.edit("empty-trash", agreed=0)

    rows = connect(answers, images=photos).rows()
    assert [(row["path"], row["label"], row["unknown"], row["confirmed"]) for row in rows[:2]] == [
        (str(photos / "cat/100.png"), "cat", "false", "yes"),
        (str(photos / "cat/101.png"), "", "true", "yes"),
    ]
    assert len(rows) == 59
    client.edit("bring-back")
    assert (len(client.rows()), snapshot(photos)) == (60, before)


def test_images_alone_keeps_the_answers_among_the_users_data(launch, photos, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("HOME", str(tmp_path / "data"))
    before, url = snapshot(photos), launch("--images", ".", "--backbone", tiny, cwd=photos).url
    httpx.post(f"{url}page/add-classes", json={"names": ["cat"]}).raise_for_status()
    folder = Path(httpx.get(f"{url}page/state").json()["folder"])
    assert (folder.is_relative_to(tmp_path / "data"), (folder / "cat").is_dir()) == (True, True)
    assert snapshot(photos) == before


def test_the_two_folders_may_not_mix(connect, photos, examples):
    for source, images in [(photos, photos), (examples, examples / "heron"), (examples, photos / "missing")]:
        with pytest.raises(FewsightError, match="--images"):
            connect(source, images=images)
    client = connect(write_classes(photos / "answers", ["egret"]), images=photos)
    assert client.listed()["progress"]["images"] == 60


def test_questions_come_in_rounds_and_are_never_asked_again(connect, photos, tmp_path):
    client, asked = connect(tmp_path / "answers", images=photos), []
    while images := client.listed(show="questions")["list"]["images"]:
        kinds = {image["id"]: image["name"].partition("/")[0] for image in images}
        assert asked or set(kinds.values()) == {"cat", "dog", "good"}
        asked += kinds
        client.edit("label", answers={k: "none of these" if v == "good" else v for k, v in kinds.items()})
    assert (len(asked), len(set(asked)), client.sizes()) == (60, 60, {"cat": 20, "dog": 20})
    client.edit("undo")
    assert [image["id"] for image in client.listed(show="questions")["list"]["images"]] == asked[-12:]


def test_a_large_folder_is_encoded_as_needed_and_only_once(
    connect, saved_pairs, pair, photos, tmp_path, monkeypatch, encoded
):
    monkeypatch.setattr(learning, "SMALLEST_SAMPLE", 45)
    monkeypatch.setattr(learning, "SAMPLE_PER_CLASS", 1)
    write_classes(photos, ["cat", "dog", "good"], each=40, first=3000, noise=NOISE)
    examples = write_classes(tmp_path / "answers", ["cat", "dog", "good"], each=4, noise=NOISE)
    encoded.clear()
    rows = (client := connect(examples, images=photos, **pair)).rows()
    assert encoded.count("") >= 120
    assert encoded.count("second/") < 120

    (path := tmp_path / "saved.fewsight").write_bytes(client.get("/page/classifier.fewsight").content)
    expected = list(Classifier.load(path).classify(photos))
    assert [(row["path"], row["label"], float(row["confidence"])) for row in rows] == [
        pytest.approx((each.path, each.label, each.confidence), abs=1e-4) for each in expected
    ]
    encoded.clear()
    assert (connect(examples, images=photos, **pair).rows(), encoded) == (rows, [])

    for _ in range(2):  # only some of the images have both backbones' features
        state = client.listed(show="questions")
        assert (len(state["list"]["images"]), state["problem"]) == (12, None)
        client.edit("label", answers={i["id"]: i["name"].partition("/")[0] for i in state["list"]["images"]})


def test_the_state_does_not_grow_with_the_folder(connect, examples, photos):
    state = connect(examples, images=photos).listed(order="name", start=30, count=5)
    assert [image["name"] for image in state["list"]["images"]] == [f"dog/{n}.png" for n in range(110, 115)]
    assert (state["list"]["total"], str(state).count(".png")) == (60, 5)


def test_an_empty_class_has_only_its_name(connect, pair, photos, examples):
    client = connect(examples, images=photos, **pair)
    client.edit("add-classes", names=["cat", "dog"])
    expected = (
        Classifier.from_folder(examples, **pair)
        .add_names(["cat", "dog"])
        .prepare_for([photos])
        .classify(photos)
    )
    assert [(row["label"], float(row["confidence"])) for row in client.rows()] == [
        pytest.approx((each.label, each.confidence), abs=1e-4) for each in expected
    ]
    for name in ("egret", "heron"):
        client.edit("remove-class", name=name)
    assert [row["label"] for row in client.rows()] == [
        each.label for each in Classifier.from_names(["cat", "dog"], **pair).classify(photos)
    ]


def test_finding_by_a_picture_and_by_words(connect, pair, tmp_path):
    photos = write_classes(tmp_path / "photos", ["cat", "dog", "good"], each=5)
    picture("dog", 2).save(photos / "twin.bmp")
    client = connect(tmp_path / "answers", images=photos, **pair)
    similar = [
        image["name"] for image in client.listed(like=client.image("twin.bmp")["id"])["list"]["images"]
    ]
    assert set(similar[:2]) == {"twin.bmp", "dog/002.png"}
    assert {name.partition("/")[0] for name in similar[2:6]} == {"dog"}

    (photos / "twin.bmp").unlink()
    client.edit("rescan")
    found = [image["name"] for image in client.listed(words="a good cat")["list"]["images"]]
    # With one name, novelty falls as the cosine with that name rises.
    by_name = list(Classifier.from_names(["a good cat"], **pair).classify([photos / name for name in found]))
    assert len(found) == 15
    assert np.corrcoef(range(15), np.argsort(np.argsort([each.novelty for each in by_name])))[0, 1] > 0.8


def test_it_says_when_more_answers_have_stopped_helping(connect, tmp_path):
    photos = write_classes(tmp_path / "photos", ["cat", "dog", "good"], each=20)
    client, said = connect(tmp_path / "answers", images=photos), []
    for _ in range(3):
        said.append((state := client.listed(show="questions"))["levelledOff"])
        client.edit("label", answers={i["id"]: i["name"].partition("/")[0] for i in state["list"]["images"]})
        assert not state["defects"]
    assert said == [False, False, True]
