"""The page with 16-bit images, and with failures while labelling."""

import io

import numpy as np
import pytest
from pictures import picture
from PIL import Image

from fewsight.classifier.fitted import Fitted
from fewsight.workspace import pool


def deep(kind, gain, offset=0):
    values = np.asarray(picture(kind, in_grey_too=True).convert("L"), np.uint16) * gain + offset
    Image.fromarray(values).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def answers(client):
    return {image["name"]: (image["status"], image.get("novelty")) for image in client.state()["images"]}


@pytest.fixture
def narrowed(client):
    """Gives the answers from before a picture with a narrow range of values was confirmed."""
    client.drop({"narrow.png": deep("cell", 1, 300), **{f"{n}.png": deep(n, 200, 9000) for n in range(4)}})
    before = answers(client)
    client.label(client.image("narrow.png")["id"], "heron")
    return before


def test_the_value_range_goes_with_the_example_that_fixed_it(client, narrowed):
    assert "clipped" in client.image("0.png")["note"]
    client.edit("undo")
    assert answers(client) == {name: pytest.approx(each, abs=2e-3) for name, each in narrowed.items()}


def test_pictures_that_the_range_clips_stay_apart(client, narrowed, examples):
    for name, label in [("0.png", "heron"), ("1.png", "egret")]:
        client.label(client.image(name)["id"], label)
    assert [name for name, (status, _) in answers(client).items() if status == "confirmed"] == [
        "0.png",
        "1.png",
        "narrow.png",
    ]
    assert (examples / "heron/0.png").read_bytes() == deep(0, 200, 9000)
    assert (examples / "egret/1.png").read_bytes() == deep(1, 200, 9000)


@pytest.mark.parametrize(("owner", "step"), [(pool, "under_mps_lock"), (Fitted, "classify_embedded")])
def test_an_unexpected_failure_is_shown_and_tried_again(client, png, monkeypatch, owner, step):
    def fail(*_):
        raise RuntimeError("CUDA out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(owner, step, fail)
        client.drop({"a.png": png("heron")})
        assert "CUDA out of memory" in client.image("a.png")["note"]
    client.drop({"b.png": png("heron", 8)}, "heron")
    assert client.image("a.png")["label"] == "heron"
