"""The quick and the careful head: what each image costs, and what unlabelled images may change."""

import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from pictures import picture, write_classes
from two_backbones import NOISE, load, passed_on, queries

from fewsight import Classifier, FewsightWarning
from fewsight.features import Extractor


@pytest.fixture
def encoded(monkeypatch):
    """How many pictures each backbone encodes from here on, by its name."""
    counts, run = Counter(), Extractor.run

    def counting(extractor, pictures):
        for features in run(extractor, pictures):
            counts.update([extractor.backbone.name] * (features is not None))
            yield features

    monkeypatch.setattr(Extractor, "run", counting)
    return counts


def test_each_image_is_decoded_once_and_a_sure_one_never_reaches_the_second_backbone(
    saved_pairs, decoded, encoded
):
    classifier, paths = load(saved_pairs, "taught", cache=False), queries(saved_pairs)
    assert [each.size for each in classifier.settings_.features] == [112, 224]
    is_doubtful = passed_on(classifier, paths)
    assert (sorted(decoded), encoded) == (paths, {"tiny": 20, "siglip": 20})

    decoded.clear(), encoded.clear()
    classifier.predict(paths)
    assert (sorted(decoded), encoded) == (paths, {"tiny": 20, "siglip": is_doubtful.sum()})

    encoded.clear()
    classifier.predict(sure := np.array(paths)[~is_doubtful].tolist())
    assert encoded == {"tiny": len(sure)}


def test_an_image_whose_quick_features_are_cached_is_decoded_only_for_the_second_backbone(
    saved_pairs, tmp_path, encoded
):
    paths = sorted(write_classes(tmp_path, [tmp_path.parent.name, "cat"], each=10, first=900).glob("*/*"))
    classifier = load(saved_pairs, "taught")
    classifier.predict(paths)
    first_time = encoded.copy()
    encoded.clear()
    found = list(classifier.embed(paths))
    assert encoded == {"siglip": 20 - first_time["siglip"]}
    for cached, fresh in zip(found, load(saved_pairs, "taught", cache=False).embed(paths), strict=True):
        np.testing.assert_equal(cached.features, fresh.features)


def test_a_fully_cached_job_loads_no_encoder_and_no_text_side(
    saved_pairs, pair_options, cli, monkeypatch, decoded
):
    command = ["predict", saved_pairs / "examples", saved_pairs / "queries", *pair_options]
    first = cli(*command)
    decoded.clear()
    monkeypatch.setattr(Extractor, "encoder", property(lambda _: pytest.fail("An encoder was loaded.")))
    monkeypatch.setattr(
        "fewsight.features.embedder.encode_texts", lambda *_: pytest.fail("Text was encoded.")
    )
    assert cli(*command)[:2] == (0, first.out)
    assert (len(first.out.splitlines()), decoded) == (21, [])


def test_a_warm_start_with_new_class_names_imports_no_torch(saved_pairs, pair_options, tmp_path):
    script = """
import atexit, sys
from fewsight.cli import main
atexit.register(lambda: print({"torch", "transformers", "timm"} & set(sys.modules)))
main()
"""
    examples = write_classes(tmp_path / "examples", ["unheard of", "never seen"])
    command = ["predict", examples, saved_pairs / "queries", *pair_options, "--no-cache", "--device", "cpu"]
    done = subprocess.run(
        [sys.executable, "-c", script, *command], capture_output=True, text=True, check=True
    )
    *rows, imported = done.stdout.splitlines()
    assert (len(rows), imported, "Compiling" in done.stderr) == (21, "set()", False)


def test_unlabelled_images_leave_the_careful_head_as_it_is(saved_pairs):
    untaught, taught, paths = load(saved_pairs, "untaught"), load(saved_pairs, "taught"), queries(saved_pairs)
    assert len(taught.fitted().evidence.unlabelled) == 60
    assert taught.examples_ == untaught.examples_
    assert taught.evaluate() == untaught.evaluate()
    assert len(taught.evaluate().answers) == 12
    careful = [each.fitted().careful() for each in (untaught, taught)]
    np.testing.assert_array_equal(
        *([s.probabilities for s in each.score(each.embed(paths))] for each in careful)
    )
    assert np.abs(taught.predict_proba(paths) - untaught.predict_proba(paths)).max() > 0.01


def test_a_small_job_is_all_careful_and_a_large_one_teaches(saved_pairs, monkeypatch):
    paths, expected = queries(saved_pairs), load(saved_pairs, "untaught").fitted().careful()
    np.testing.assert_allclose(
        load(saved_pairs, "untaught").prepare_for(paths).predict_proba(paths),
        [each.probabilities for each in expected.score(expected.embed(paths))],
    )
    monkeypatch.setattr("fewsight.classifier.learning.sample_size", lambda _: 9)
    assert len(load(saved_pairs, "untaught").prepare_for(paths).fitted().evidence.unlabelled) == 9


def test_the_sample_depends_on_neither_names_nor_order(saved_pairs, tmp_path, monkeypatch):
    monkeypatch.setattr("fewsight.classifier.learning.sample_size", lambda _: 15)
    paths = sorted(saved_pairs.glob("unlabelled/*/*"))
    shuffled = np.random.default_rng(0).permutation(paths)
    renamed = [shutil.copy(path, tmp_path / f"{number}.png") for number, path in enumerate(shuffled)]
    first, *others = (
        load(saved_pairs, "untaught").teach(images)
        for images in (paths, paths[::-1], renamed, [path.read_bytes() for path in renamed])
    )
    assert len(first.fitted().evidence.unlabelled) == 15
    for other in others:
        assert list(other.fitted().evidence.unlabelled) == list(first.fitted().evidence.unlabelled)
        np.testing.assert_array_equal(*(c.predict_proba(queries(saved_pairs)) for c in (first, other)))


def test_copies_of_one_picture_do_not_fill_the_sample(saved_pairs, monkeypatch):
    monkeypatch.setattr("fewsight.classifier.learning.sample_size", lambda _: 15)
    paths = sorted(saved_pairs.glob("unlabelled/*/*"))
    once, often = (
        load(saved_pairs, "untaught").teach(paths * n).fitted().evidence.unlabelled for n in (1, 5)
    )
    assert list(often) == list(once)


def test_after_an_edit_the_quick_head_is_taught_again_from_stored_features(saved_pairs, encoded):
    new, paths = [picture("bad", number, NOISE) for number in range(3)], queries(saved_pairs)
    edited = load(saved_pairs, "taught", cache=False).add(new, "bad").remove("good")
    assert encoded == {"tiny": 3, "siglip": 3}
    untaught = load(saved_pairs, "untaught").add(new, "bad").remove("good")
    assert np.abs(edited.predict_proba(paths) - untaught.predict_proba(paths)).max() > 0.01
    taught_last = untaught.teach(saved_pairs / "unlabelled")
    np.testing.assert_allclose(edited.predict_proba(paths), taught_last.predict_proba(paths), atol=1e-6)


def test_the_command_teaches_as_python_does(saved_pairs, pair_options, cli, tmp_path):
    sources = [saved_pairs / "examples", "--unlabelled", saved_pairs / "unlabelled"]
    outcome = cli("fit", *sources, *pair_options, "-o", tmp_path / "taught.fewsight")
    assert (outcome.status, "60 unlabelled images" in outcome.err) == (0, True)
    ours, expected = (load(f, "taught").predict_proba(queries(saved_pairs)) for f in (tmp_path, saved_pairs))
    np.testing.assert_array_equal(ours, expected)


def test_unlabelled_images_that_cannot_be_read_are_not_used(saved_pairs, pair):
    with pytest.warns(FewsightWarning, match="not used"):
        classifier = Classifier.from_folder(saved_pairs / "examples", unlabelled=[b"junk"], **pair)
    assert not classifier.fitted().evidence.unlabelled


@pytest.mark.parametrize("kinds", [["cat"], ["cat", "dog"]])
def test_one_example_a_class_and_one_unlabelled_image_give_finite_answers(pair, recwarn, kinds):
    classifier = Classifier(**pair).fit(list(map(picture, kinds)), kinds, unlabelled=[picture("cat", 1)])
    rows = list(classifier.classify([picture(kind, 2) for kind in kinds]))
    assert [row.label for row in rows] == kinds
    assert np.isfinite([(row.confidence, row.novelty) for row in rows]).all()
    assert not [each for each in recwarn if each.category is RuntimeWarning]
