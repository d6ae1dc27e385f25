"""Presets and the feature cache: they save time, and must not change answers unasked."""

import os
import shutil
import sqlite3

import numpy as np
import pytest
from pictures import picture, write_classes

from fewsight import Classifier, FewsightError
from fewsight.encoder import choose_hardware
from fewsight.export import export_onnx
from fewsight.features import cache as feature_cache
from fewsight.images import prefetch


@pytest.fixture
def database(tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(feature_cache, "cache_folder", lambda _: tmp_path / "cache")
    return tmp_path / "cache" / "features.sqlite"


@pytest.fixture
def examples(tmp_path):
    return write_classes(tmp_path / "examples", "ab", noise=50)


def answers(examples, tiny, **settings):
    return list(Classifier.from_folder(examples, backbone=tiny, **settings).classify(examples))


@pytest.mark.parametrize("method", ["auto", "vanilla"])
def test_a_file_is_encoded_once_and_gets_the_same_answer(tiny, examples, database, decoded, method):
    uncached = answers(examples, tiny, method=method, cache=False)
    assert (len(decoded), database.exists()) == (12, False)
    assert answers(examples, tiny, method=method) == answers(examples, tiny, method=method) == uncached
    assert len(decoded) == 12 + 6
    answers(examples, tiny, method=method, transform="crop")
    assert len(decoded) == 12 + 12


def test_a_file_that_changes_but_keeps_its_size_and_date_is_not_stale(tiny, examples, database, tmp_path):
    classifier, path = Classifier.from_folder(examples, backbone=tiny), tmp_path / "query.bmp"
    for kind in "aba":
        picture(kind, 9).save(path)
        os.utime(path, (0, 0))
        assert classifier.predict(path) == [kind]


def test_a_file_that_changes_while_it_is_read_is_not_kept(tiny, examples, database, tmp_path, monkeypatch):
    classifier, path = Classifier.from_folder(examples, backbone=tiny), tmp_path / "query.png"
    load = prefetch.load
    picture("a", 9).save(path)
    with monkeypatch.context() as patch:
        patch.setattr(prefetch, "load", lambda *given: picture("b", 9).save(path) or load(*given))
        assert classifier.predict(path) == ["b"]
    picture("a", 9).save(path)
    assert classifier.predict(path) == ["a"]


def test_the_cache_is_bounded_and_keeps_nothing_of_images_in_memory(tiny, database, tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "MOST_BYTES", 80_000)
    classifier = Classifier(backbone=tiny).fit([picture("a"), picture("b")], ["a", "b"])
    assert sqlite3.connect(database).execute("SELECT count(*) FROM features").fetchone() == (0,)
    list(classifier.classify(write_classes(tmp_path / "many", "ab", each=150)))
    assert 0 < sqlite3.connect(database).execute("SELECT count(*) FROM features").fetchone()[0] < 120
    assert database.stat().st_size < 140_000


def test_a_damaged_or_locked_cache_does_not_stop_the_job(tiny, examples, database, decoded):
    expected = answers(examples, tiny, cache=False)
    database.write_bytes(b"junk" * 1000)
    assert answers(examples, tiny) == answers(examples, tiny) == expected
    decoded.clear()
    answers(examples, tiny)
    assert decoded == []  # it has mended itself
    other = sqlite3.connect(database)
    other.execute("BEGIN EXCLUSIVE")
    assert [a.label for a in answers(examples, tiny, transform="crop")] == list("aaabbb")


@pytest.mark.parametrize(
    ("preset", "size", "copies"), [("fast", 112, 1), ("balanced", 224, 1), ("best", 224, 4)]
)
def test_a_preset_is_saved_and_holds_for_later_examples(tiny, examples, tmp_path, preset, size, copies):
    Classifier.from_folder(examples, backbone=tiny, preset=preset).save(tmp_path / "saved")
    classifier = Classifier.load(tmp_path / "saved").add([picture("c")], "c")
    assert (classifier.preset, classifier.fitted().model.preprocessing.size) == (preset, size)
    assert {len(example.features["pooled"]) for example in classifier.fitted().examples} == {copies}
    assert classifier.predict([picture(kind, 9) for kind in "abc"]).tolist() == list("abc")


def test_a_misspelt_preset_is_refused(examples):
    with pytest.raises(FewsightError, match="Did you mean 'best'"):
        Classifier.from_folder(examples, preset="bset")


def test_int8_is_saved_and_gives_the_same_labels_where_it_cannot_be(tasks, tmp_path, capfd):
    folders = sorted((tasks / "steel").iterdir())
    examples, queries = (
        [p for f in folders for p in sorted(f.iterdir())[part]] for part in (slice(5), slice(5, 12))
    )
    classifier = Classifier(preset="fast", precision="int8").fit(
        examples, [path.parent.name for path in examples]
    )
    classifier.save(tmp_path / "saved")
    assert capfd.readouterr().out == ""
    chosen = Classifier(preset="fast").fit(examples[::5], range(6)).settings_.precision
    assert chosen == {"bfloat16": "int8", "float32": "float32"}[choose_hardware("cpu").precision]
    assert (
        Classifier.load(tmp_path / "saved").fitted().model.embedder.extractors[0].hardware.precision == "int8"
    )
    ours, floats = (
        c.predict_proba(queries)
        for c in (classifier, Classifier.load(tmp_path / "saved", precision="float32"))
    )
    assert 0 < np.abs(ours - floats).max(1).mean() < 0.04
    assert np.mean(ours.argmax(1) == floats.argmax(1)) > 0.95
    with pytest.raises(FewsightError, match="runs in int8"):
        export_onnx(classifier, tmp_path / "other.onnx")


def test_a_fast_classifier_that_is_kept_is_not_int8(tasks, cli, tmp_path):
    for name in ("glass", "metal"):
        (tmp_path / "examples" / name).mkdir(parents=True)
        shutil.copy(min((tasks / "waste" / name).iterdir()), tmp_path / "examples" / name)
    assert cli("fit", tmp_path / "examples", "--preset", "fast", "-o", tmp_path / "saved").status == 0
    assert Classifier.load(tmp_path / "saved").settings_.precision == choose_hardware("cpu").precision
