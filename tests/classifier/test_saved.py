import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import picture, write_classes
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tiny import write_tiny_vit

from fewsight import Classifier, FewsightError
from fewsight.classifier import format_1, formats
from fewsight.classifier.saved import METADATA_KEY


@pytest.fixture(scope="module")
def saved(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-folder")
    Classifier.from_folder(write_classes(folder / "examples", "ab"), backbone=tiny).save(
        folder / "ab.fewsight"
    )
    return folder / "ab.fewsight"


@pytest.mark.parametrize(
    ("method", "options"), [("auto", {}), ("cpes", {"m": 5, "depth": 2}), ("imaformer", {})]
)
def test_the_same_scores_in_a_new_process_with_the_examples_deleted(tiny, tmp_path, method, options):
    examples, query = write_classes(tmp_path / "examples", "abc"), tmp_path / "query.png"
    picture("b", 9, noise=60).save(query)
    classifier = Classifier.from_folder(examples, backbone=tiny, method=method, options=options)
    classifier.save(tmp_path / "saved")
    shutil.rmtree(examples)
    script = "import fewsight as f; print(f.Classifier.load('saved').predict_proba('query.png').tolist())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == str(classifier.predict_proba(query).tolist())


def test_editing_after_loading(saved):
    classifier = Classifier.load(saved).add([picture("c", 0)], "c").remove("a")
    assert classifier.predict([picture("c", 9), picture("b", 9)]).tolist() == ["c", "b"]


def test_the_file_holds_no_folder_names(saved, tiny):
    assert b"000.png" in saved.read_bytes()
    assert b"private-folder" not in saved.read_bytes()
    assert os.fsencode(tiny.parent.name) not in saved.read_bytes()


@given(where=st.floats(0, 0.999), cut=st.booleans())
def test_any_damage_is_refused_or_harmless(saved, where, cut):
    contents = bytearray(saved.read_bytes())
    position = int(where**3 * len(contents))  # most often in the header
    contents[position] ^= 1
    damaged = saved.with_name("damaged.fewsight")
    damaged.write_bytes(contents[:position] if cut else contents)
    try:
        loaded = Classifier.load(damaged)
    except FewsightError as error:
        assert "damaged" in str(error)
    else:
        np.testing.assert_array_equal(
            *(c.predict_proba(picture("a", 9)) for c in (loaded, Classifier.load(saved)))
        )


def test_a_newer_format_is_refused(saved, tmp_path):
    with safe_open(saved, "numpy") as file:
        save_file(
            load_file(saved), tmp_path / "new", {key: "9" + text[1:] for key, text in file.metadata().items()}
        )
    with pytest.raises(FewsightError, match="newer fewsight"):
        Classifier.load(tmp_path / "new")


def test_changed_weights_are_refused_and_moved_ones_accepted(tmp_path):
    backbone = write_tiny_vit(tmp_path / "mine", seed=3)
    Classifier(backbone=backbone).fit([picture("a"), picture("b")], ["a", "b"]).save(tmp_path / "saved")
    shutil.copytree(backbone, tmp_path / "moved")
    write_tiny_vit(backbone, seed=4)
    with pytest.raises(FewsightError, match="different weights"):
        Classifier.load(tmp_path / "saved")
    assert Classifier.load(tmp_path / "saved", backbone=tmp_path / "moved").predict(picture("b", 1)) == ["b"]


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file(saved, tmp_path, monkeypatch, failure):
    target = tmp_path / "ab.fewsight"
    shutil.copy(saved, target)
    classifier = Classifier.load(target).rename("a", "z")

    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        classifier.save(target)
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_bytes() == saved.read_bytes()


def test_classifiers_of_different_methods_do_not_merge(saved, tiny):
    other = Classifier("vanilla", tiny).fit([picture("c"), picture("d")], ["c", "d"])
    with pytest.raises(FewsightError, match="differ in method"):
        Classifier.load(saved).merge(other)


def test_a_file_in_format_1_opens_whole(tiny):
    """The file was written by the first release, and must never be made again. Its backbone is gone."""
    stored = Path(__file__).parents[1] / "released" / "format-1" / "mixed-copies.fewsight"
    with safe_open(stored, "numpy") as file:
        text = file.metadata()[METADATA_KEY].split(" ", 2)[2]
    fields, arrays = format_1.renamed(json.loads(text), load_file(stored))
    settings, evidence = formats._settings(fields["settings"]), formats._evidence(fields, arrays)
    assert (settings.method, settings.options["m"], settings.preset) == ("cpes", 2, "fast")
    assert (settings.features[0].names, settings.preprocessing.size) == (
        (*format_1.DESCRIPTORS, "tokens-0-left"),
        112,
    )
    assert [
        (e.label, e.name, len(e.features), e.features["mean"].shape, e.features["tokens-0-left"].shape)
        for e in evidence.examples
    ] == [
        ("é", "000.png", 9, (1, 8), (1, 7, 8)),
        ("é", "001.png", 9, (1, 8), (1, 7, 8)),
        ("b", "000.png", 9, (4, 8), (4, 7, 8)),
    ]
    assert (fields["unknown_above"], arrays["head.correction.weight"].shape) == (1.5, (8, 8))
    with pytest.raises(FewsightError, match="needs the backbone it was made with"):  # and so is not damaged
        Classifier.load(stored, backbone=tiny)
