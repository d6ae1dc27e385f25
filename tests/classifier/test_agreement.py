"""A classifier with two backbones gives an image one answer, however it is asked."""

import pickle
from itertools import islice

import numpy as np
import pytest
from pictures import picture
from PIL import Image
from two_backbones import NOISE, every_head, load, passed_on, queries, read_rows, rows_of

from fewsight import Classifier


def as_rows(predictions):
    return [prediction.as_dict() for prediction in predictions]


@pytest.mark.parametrize("head", ["untaught", "taught"])
def test_the_queries_reach_both_heads(saved_pairs, head):
    assert 2 <= passed_on(load(saved_pairs, head), queries(saved_pairs)).sum() <= 18


@every_head
def test_alone_in_any_batch_in_two_halves_and_pickled(saved_pairs, head):
    classifier, paths = load(saved_pairs, head, cache=False), queries(saved_pairs)
    expected = rows_of(classifier.classify(paths, top=3), 1e-5)
    assert as_rows(next(classifier.classify([path], top=3)) for path in paths) == expected
    among_others = as_rows(classifier.classify([b"junk", *paths[::-1], picture("x")], top=3))
    assert among_others[-2:0:-1] == expected
    assert as_rows(classifier.classify_embedded(list(classifier.embed(paths)), top=3)) == expected
    assert as_rows(pickle.loads(pickle.dumps(classifier)).classify(paths, top=3)) == expected
    for _ in ("to fill the cache", "from the cache"):
        assert as_rows(load(saved_pairs, head).classify(paths, top=3)) == expected
    probabilities = classifier.predict_proba(paths)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert probabilities.max(1) == pytest.approx([row.expected["confidence"] for row in expected], abs=1e-5)


def test_saving_changes_no_answer(saved_pairs, pair):
    fresh = Classifier.from_folder(saved_pairs / "examples", unlabelled=saved_pairs / "unlabelled", **pair)
    paths = queries(saved_pairs)
    assert as_rows(fresh.classify(paths, 3)) == rows_of(load(saved_pairs, "taught").classify(paths, 3), 1e-9)


@every_head
def test_explain_suggest_and_evaluate_agree_with_classify(saved_pairs, head):
    classifier, paths = load(saved_pairs, head), queries(saved_pairs)
    expected = dict(zip(paths, rows_of(classifier.classify(paths)), strict=True))

    picks = classifier.suggest(paths, count=len(paths))
    assert {pick.image: pick.prediction.as_dict() for pick in picks} == expected

    evaluation = classifier.evaluate(saved_pairs / "queries")
    tested = {
        a.picture.name: (a.predicted, a.confidence, a.novelty)
        for a in evaluation.answers + evaluation.foreign
    }
    assert len(tested) + evaluation.near_copies + evaluation.near_examples == len(paths)
    assert tested == {
        p.path: pytest.approx((p.label, p.confidence, p.novelty), abs=1e-4)
        for p in classifier.classify(list(tested))
    }

    is_passed_on = passed_on(classifier, paths)
    for path in {paths[is_passed_on.argmin()], paths[is_passed_on.argmax()]}:
        explanation = classifier.explain(path)
        assert as_rows([explanation.prediction]) == rows_of(classifier.classify([path], top=2))
        assert np.isfinite(explanation.relevance).all()
        assert np.ptp(explanation.relevance) > 0
        assert len(explanation.neighbours) == (0 if head == "names" else 4)


@every_head
def test_the_command_resumes_with_the_same_rows(saved_pairs, cli, tmp_path, monkeypatch, head):
    def stopped(classifier, paths, top, classify=Classifier.classify):
        yield from islice(classify(classifier, paths, top), 7)
        raise KeyboardInterrupt

    command = [
        "predict",
        saved_pairs / f"{head}.fewsight",
        saved_pairs / "queries",
        "-o",
        tmp_path / "a.jsonl",
    ]
    with monkeypatch.context() as patch:
        patch.setattr(Classifier, "classify", stopped)
        cli(*command)
    assert "Resuming: 7 of 20" in cli(*command).err
    assert read_rows(tmp_path / "a.jsonl") == rows_of(load(saved_pairs, head).classify(queries(saved_pairs)))


def test_a_job_that_teaches_its_own_quick_head_resumes(saved_pairs, pair_options, cli, tmp_path, monkeypatch):
    def stopped(classifier, paths, top, classify=Classifier.classify):
        assert len(classifier.fitted().evidence.unlabelled) == 25
        yield from islice(classify(classifier, paths, top), 7)
        raise KeyboardInterrupt

    monkeypatch.setattr("fewsight.classifier.learning.sample_size", lambda _: 25)
    command = ["predict", saved_pairs / "examples", saved_pairs / "unlabelled", *pair_options, "-o"]
    with monkeypatch.context() as patch:
        patch.setattr(Classifier, "classify", stopped)
        cli(*command, tmp_path / "resumed.jsonl", "--no-cache")
    assert "Resuming: 7 of 60" in cli(*command, tmp_path / "resumed.jsonl").err
    cli(*command, tmp_path / "whole.jsonl")
    expected = [pytest.approx(row, abs=1e-5) for row in read_rows(tmp_path / "whole.jsonl")]
    assert read_rows(tmp_path / "resumed.jsonl") == expected


@every_head
def test_renaming_keeps_the_scores_also_after_a_later_save(saved_pairs, tmp_path, head):
    classifier, paths = load(saved_pairs, head), queries(saved_pairs)
    before = dict(zip(classifier.classes_, classifier.predict_proba(paths).T, strict=True))
    classifier.rename("cat", "zebra").save(tmp_path / "renamed")
    before["zebra"] = before.pop("cat")
    for each in (classifier, Classifier.load(tmp_path / "renamed")):
        assert each.classes_.tolist() == sorted(before)
        np.testing.assert_array_equal(each.predict_proba(paths).T, [before[label] for label in each.classes_])


@pytest.mark.parametrize("head", ["taught", "mixed"])
def test_an_edit_gives_the_same_scores_before_and_after_a_rename(saved_pairs, head):
    example, paths = picture("dog", 30, NOISE), queries(saved_pairs)
    first = load(saved_pairs, head).rename("cat", "zebra").add([example], "dog")
    last = load(saved_pairs, head).add([example], "dog").rename("cat", "zebra")
    np.testing.assert_allclose(first.predict_proba(paths), last.predict_proba(paths), atol=1e-5)


def test_a_cropping_classifier_explains_the_answer_that_it_gives(saved_pairs, pair):
    classifier = Classifier.from_folder(saved_pairs / "examples", transform="crop", **pair)
    image = picture("dog", 60, NOISE).resize((500, 300), Image.Resampling.NEAREST)
    assert as_rows([classifier.explain(image).prediction]) == rows_of(classifier.classify([image], top=2))
