"""Confidence, novelty, evaluation, explanations and suggestions."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import picture, write_classes
from PIL import Image
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fewsight import Classifier, FewsightError, FewsightWarning
from fewsight.classifier.analysis import measures
from fewsight.classifier.analysis.explanation import greyed
from fewsight.classifier.calibration import fit_inverse_temperature, softmax
from fewsight.classifier.tuning import ONE_BACKBONE
from fewsight.images import load_pixels


def labelled(kinds="abc", each=4, first=0, noise=12):
    numbers = range(first, first + each)
    return [picture(kind, n, noise) for kind in kinds for n in numbers], np.repeat(list(kinds), each)


def real(task, part):
    folders = sorted(task.iterdir())
    pairs = [(path, folder.name) for folder in folders for path in sorted(folder.iterdir())[part]]
    return [list(column) for column in zip(*pairs, strict=True)]


@pytest.mark.parametrize("truth", [2.0, 6.0, 15.0])
def test_enough_examples_overrule_the_prior_and_none_leave_it(truth):
    random = np.random.default_rng(0)
    scores = random.normal(0, 0.25, (1500, 4))
    labels = (truth * scores + random.gumbel(size=scores.shape)).argmax(1)
    weights, tuning = np.ones(len(labels)), ONE_BACKBONE.calibration
    assert fit_inverse_temperature(6.0, scores, labels, weights, tuning) == pytest.approx(truth, rel=0.15)
    assert fit_inverse_temperature(truth, scores[:0], labels[:0], weights[:0], tuning) == pytest.approx(truth)


@given(right=st.integers(0, 30), wrong=st.integers(1, 30))
def test_the_interval_is_wilsons(right, wrong):
    expected = binomtest(right, right + wrong).proportion_ci(method="wilson")
    assert measures.wilson(right / (right + wrong), right + wrong)[1:] == pytest.approx(expected, abs=1e-4)


def test_reliability_is_scikit_learns():
    random = np.random.default_rng(0)
    confidence = softmax(random.normal(0, 2, (300, 5))).max(1)
    right = random.random(300) < 1.2 - confidence  # too modest in some bins, and too sure in others
    bins = measures.reliability(confidence, right)
    expected = calibration_curve(right, confidence, n_bins=5)
    np.testing.assert_allclose(np.transpose([(b.accuracy, b.confidence) for b in bins]), expected)
    gaps, counts = np.subtract(*expected), np.histogram(confidence, 5, (0, 1))[0]
    assert gaps.min() < -0.2 < 0.2 < gaps.max()
    assert measures.calibration_error(bins) == pytest.approx(
        np.average(abs(gaps), weights=counts[counts > 0])
    )


def test_real_answers_are_calibrated_and_other_things_are_unknown(tasks):
    classifier = Classifier().fit(*real(tasks / "aerial", slice(5)))
    evaluation = classifier.evaluate(*real(tasks / "aerial", slice(5, 25)))
    assert evaluation.accuracy.value > 0.68
    assert evaluation.calibration_error < 0.12
    assert np.mean([answer.unknown for answer in evaluation.answers]) < 0.2  # of a single draw
    assert all(answer.unknown for answer in classifier.classify(real(tasks / "birds", slice(2))[0]))


def test_one_class_says_like_these_or_not(tasks):
    images, labels = real(tasks / "steel", slice(20))
    classifier = Classifier().fit(images[:8], labels[:8])
    unknown = np.array([answer.unknown for answer in classifier.classify(images[8:60])])
    assert unknown[:12].mean() < 0.2 < 0.8 < unknown[12:].mean()
    assert classifier.evaluate(images[8:60], labels[8:60]).accuracy is None


@pytest.mark.parametrize("method", ["auto", "vanilla", "cpes"])
def test_the_threshold_can_be_set_and_is_saved(tiny, tmp_path, method):
    classifier, images = Classifier(method, tiny).fit(*labelled()), [picture("a", 9), picture("z")]
    known, strange = classifier.classify(images)
    assert (known.unknown, strange.unknown, strange.label in list("abc")) == (False, True, True)
    for threshold, expected in ((known.novelty - 0.01, True), (np.inf, False)):
        classifier.set_params(unknown_above=threshold).save(tmp_path / "saved")
        assert [a.unknown for a in Classifier.load(tmp_path / "saved").classify(images)] == [expected] * 2
    with pytest.raises(FewsightError, match="must be a number"):
        classifier.set_params(unknown_above=np.nan).classify(images)


@pytest.mark.parametrize("method", ["auto", "vanilla"])
@pytest.mark.parametrize("each", [1, 3])
def test_identical_looking_examples_give_finite_answers(tiny, method, each):
    blank = [Image.new("RGB", (8, 8), "white")] * 2 * each
    with warnings.catch_warnings(action="ignore", category=FewsightWarning):
        classifier = Classifier(method, tiny).fit(blank, ["a", "b"] * each)
    same, other = classifier.classify([blank[0], picture("a")])
    assert (same.confidence, same.unknown, other.unknown) == (pytest.approx(0.5), False, True)


def test_evaluation_agrees_with_scikit_learn_and_lists_the_differences(tiny):
    examples = labelled("abcd", noise=90)
    classifier = Classifier(backbone=tiny).fit(*examples)
    images, labels = labelled("abc", each=12, first=10, noise=120)
    images, labels, guesses = images[5:], labels[5:], classifier.predict(images[5:])
    with pytest.warns(FewsightWarning, match="Cannot read"):
        extra = [picture("z"), examples[0][0], b"junk"]
        evaluation = classifier.evaluate([*images, *extra], [*labels, "z", "a", "a"])
    with warnings.catch_warnings(action="ignore"):
        assert 0.3 < evaluation.accuracy.value == pytest.approx(balanced_accuracy_score(labels, guesses))
    matrix = [[evaluation.confusion[truth, guess] for guess in "abcd"] for truth in "abcd"]
    assert matrix == confusion_matrix(labels, guesses, labels=list("abcd")).tolist()
    assert len(evaluation.mistakes) == np.sum(labels != guesses) > 0
    assert (evaluation.untested, [a.picture.label for a in evaluation.foreign]) == (["d"], ["z"])
    assert (evaluation.examples_passed_over, len(evaluation.unreadable)) == (1, 1)


@pytest.mark.parametrize(
    ("test", "message"),
    [(labelled(), "All of these images are examples"), (labelled("xy"), "x, y; .* a, b, c")],
)
def test_a_test_that_would_say_nothing_is_refused(tiny, test, message):
    with pytest.raises(FewsightError, match=message):
        Classifier(backbone=tiny).fit(*labelled()).evaluate(*test)


@pytest.mark.parametrize("method", ["auto", "vanilla", "imaformer"])
def test_examples_are_really_held_out_so_a_wrong_label_is_found(tiny, tmp_path, method):
    write_classes(tmp_path, "abc", each=4)
    write_classes(tmp_path, "d", each=1)
    picture("a", 9).save(tmp_path / "b" / "stray.png")
    evaluation = Classifier.from_folder(tmp_path, backbone=tiny, method=method).evaluate()
    assert [(a.picture.name, a.predicted) for a in evaluation.suspects[:1]] == [
        (str(tmp_path / "b/stray.png"), "a")
    ]
    assert (evaluation.untested, evaluation.by_class["b"]) == (["d"], (4, 5))


def test_copies_are_found_and_different_pictures_are_not(tasks, tmp_path):
    images, labels = real(tasks / "blood", slice(10))  # all very much alike
    assert Classifier().fit(images, labels).evaluate().duplicates == []
    birds, kinds = real(tasks / "birds", slice(2))
    original = Image.open(birds[0])
    original.resize((original.width * 3 // 2, original.height * 3 // 2)).save(
        tmp_path / "larger.jpg", quality=85
    )
    (tmp_path / "same.jpg").write_bytes(birds[2].read_bytes())
    copies = [tmp_path / "larger.jpg", tmp_path / "same.jpg"]
    assert Classifier().fit(birds, kinds).evaluate([copies[0], images[0]], kinds[:2]).near_examples == 1
    groups = Classifier().fit(birds + copies, kinds + kinds[:4:2]).evaluate().duplicates
    assert [[p.name for p in group] for group in groups] == [
        [str(birds[0]), str(copies[0])],
        [str(birds[2]), str(copies[1])],
    ]


@pytest.mark.parametrize(("method", "maps"), [("auto", 0), ("vanilla", 0), ("cpes", 1), ("imaformer", 1)])
def test_an_explanation_finds_the_one_patch_that_differs(tiny, method, maps):
    def marked(colour, number):
        pixels = np.array(picture("same", number, noise=3, in_grey_too=True))
        pixels[8:16, 16:24] = colour
        return pixels

    colours = [(255, 0, 0), (0, 60, 255)]
    images = [marked(colours[number % 2], number) for number in range(8)]
    classifier = Classifier(method, tiny).fit(images, ["red", "blue"] * 4)
    explanation = classifier.explain(marked(colours[0], 20))
    assert explanation.prediction.confidence == pytest.approx(
        classifier.predict_proba(marked(colours[0], 20))[0, 1]
    )
    assert np.unravel_index(explanation.relevance.argmax(), (4, 4)) == (1, 2)
    assert [neighbour.picture.label for neighbour in explanation.neighbours] == ["red"] * 4
    assert [values.shape for values in explanation.method_maps.values()] == [(4, 4)] * maps


def test_greying_what_decided_a_real_label_costs_more_than_greying_at_random(tasks):
    classifier = Classifier().fit(*real(tasks / "birds", slice(2)))
    path = real(tasks / "birds", slice(2, 3))[0][1]
    explanation, random = classifier.prepare_for([path]).explain(path), np.random.default_rng(0)
    first = explanation.relevance >= np.quantile(explanation.relevance, 0.9)
    pixels = load_pixels(path, explanation.preprocessing)
    masks = [np.zeros_like(first), first, random.permuted(first.ravel()).reshape(first.shape)]
    logits = np.log(classifier.predict_proba([greyed(pixels, mask) for mask in masks]))
    whole, ours, chance = logits[:, 1] - logits.mean(1)
    assert whole - ours > 2 * abs(whole - chance)


def test_suggestions_are_varied_new_and_not_what_is_already_clear(tiny):
    examples = labelled("ab")
    clear, one, other = labelled("ab", 10, first=10)[0], labelled("x", 6)[0], labelled("y", 6)[0]
    classifier = Classifier(backbone=tiny).fit(*examples)
    picks = classifier.suggest([*examples[0], *clear, *one, *other, *other], count=100)
    assert len(picks) == len(clear + one + other)
    assert sorted((pick.image in one, pick.image in other) for pick in picks[:2]) == [
        (False, True),
        (True, False),
    ]
    assert picks[0].benefit > picks[-1].benefit > 0
    assert sum(pick.benefit for pick in picks) <= 1


@pytest.mark.parametrize("method", ["imaformer", "cpes", "cpea"])
@pytest.mark.parametrize("each", [1, 4])
def test_heads_adapt_repeatably_and_leave_the_rest_alone(tiny, method, each):
    import torch

    state = torch.get_rng_state()
    first, second = (Classifier(method, tiny).fit(*labelled(each=each, noise=60)).fitted() for _ in range(2))
    neutral = {name: value.detach().numpy() for name, value in first.model.method.head_parameters().items()}
    scorer, again = (each.fit.cascade.careful.scorer for each in (first, second))
    assert any(not np.array_equal(scorer.head[name], neutral[name]) for name in neutral)
    np.testing.assert_equal(scorer.head, again.head)
    assert scorer.method.vit is first.model.method.vit
    assert torch.equal(state, torch.get_rng_state())


def test_an_adapted_head_is_saved_and_adapts_again_after_an_edit(tiny, tmp_path, monkeypatch):
    images, queries = labelled()[0], labelled("abcd", 1, first=9)[0]
    Classifier("imaformer", tiny).fit(images, labelled()[1]).save(tmp_path / "saved")
    with monkeypatch.context() as patch:
        patch.delattr("fewsight.training.adaptation.MetaLearner")
        assert Classifier.load(tmp_path / "saved").predict(queries[:3]).tolist() == list("abc")
    edited = Classifier.load(tmp_path / "saved").add(*labelled("d"))
    fresh = Classifier("imaformer", tiny).fit(*labelled("abcd"))
    np.testing.assert_allclose(edited.predict_proba(queries), fresh.predict_proba(queries), atol=1e-6)


def test_scikit_learn_takes_it_for_one_of_its_own(tiny, tmp_path):
    paths = sorted(map(str, write_classes(tmp_path, "abc", each=4).glob("*/*")))
    labels, classifier = np.repeat(list("abc"), 4), Classifier(backbone=tiny)
    assert cross_val_score(classifier, paths, labels, cv=2).tolist() == [1, 1]  # the folds are stratified
    assert cross_val_score(classifier, np.array(paths), labels, cv=2, scoring="neg_log_loss").min() > -0.5
    pipeline = make_pipeline(FunctionTransformer(lambda each: [Image.open(p) for p in each]), classifier)
    search = GridSearchCV(pipeline, {"classifier__method": ["auto", "vanilla"]}, cv=2).fit(paths, labels)
    assert search.predict(paths[::4]).tolist() == list("abc")


def test_a_used_classifier_can_be_sent_to_another_process(tiny):
    classifier, query = Classifier(backbone=tiny).fit(*labelled()), np.array(picture("b", 9, noise=70))
    expected = str(classifier.predict_proba(query).tolist())
    script = (
        "import pickle, sys; classifier, query = pickle.load(sys.stdin.buffer); "
        "print(classifier.predict_proba(query).tolist(), {'sklearn', 'torch'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((classifier, query)))
    assert printed.decode().strip() == f"{expected} set()"


def test_a_far_image_still_gets_its_true_nearest_examples(tiny):
    orders = [
        [
            n.picture.label
            for n in Classifier(backbone=tiny).fit(*labelled(kinds)).explain(picture("z")).neighbours
        ]
        for kinds in ("abc", "cba")
    ]
    assert orders[0] == orders[1]


def test_a_warning_points_at_the_callers_line(tiny):
    with pytest.warns(FewsightWarning) as caught:
        Classifier(backbone=tiny).fit(*labelled("a", each=2))
    assert caught[0].filename == __file__
