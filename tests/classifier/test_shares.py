"""Confidence allows for how common the classes are, and labels do not."""

import numpy as np
import pytest
from pictures import picture
from scipy.special import softmax

from fewsight import Classifier, FewsightError
from fewsight.classifier.shares import estimate_shares
from fewsight.classifier.tuning import ShareTuning

NOISE = 110


def pictures(**counts):
    return [picture(kind, 50 + n, NOISE) for kind, count in counts.items() for n in range(count)]


def fitted(tiny, **settings):
    images = [picture(kind, n, NOISE) for kind in "abc" for n in range(4)]
    return Classifier(backbone=tiny, **settings).fit(images, np.repeat(list("abc"), 4))


@pytest.mark.parametrize("truth", [(0.9, 0.07, 0.03), (0.1, 0.8, 0.1), (1 / 3, 1 / 3, 1 / 3)])
def test_shares_are_recovered_from_exact_posteriors(truth):
    random = np.random.default_rng(0)
    points = 2 * np.eye(3)[random.choice(3, 4000, p=truth)] + random.normal(size=(4000, 3))
    assert estimate_shares(softmax(2 * points, 1), ShareTuning(emphasis=1)) == pytest.approx(truth, abs=0.03)


def test_stated_shares_follow_bayes_rule_are_saved_and_leave_the_labels(tiny, tmp_path):
    queries, plain = pictures(a=5, b=5, c=5), fitted(tiny)
    fitted(tiny, shares={"a": 0.9}).rename("a", "z").save(tmp_path / "saved")
    told = Classifier.load(tmp_path / "saved").rename("z", "a")
    probabilities = told.predict_proba(queries)
    np.testing.assert_array_equal(probabilities, plain.predict_proba(queries))
    weights = probabilities * [0.9, 0.05, 0.05]
    expected = weights[np.arange(15), probabilities.argmax(1)] / weights.sum(1)
    answers = list(told.classify(queries))
    assert [answer.confidence for answer in answers] == pytest.approx(expected)
    assert [answer.label for answer in answers] == plain.predict(queries).tolist()
    assert told.add(picture("d"), "d").fitted().fit.shares == pytest.approx([0.9, *[0.1 / 3] * 3])


def test_an_uneven_job_lowers_confidence_in_the_rare_labels(tiny):
    job = pictures(a=90, b=5, c=5)
    before, after = (list(each.classify(job)) for each in (fitted(tiny), fitted(tiny).prepare_for(job)))
    assert [answer.label for answer in before] == [answer.label for answer in after]
    assert {old.label for old in before} == set("abc")
    assert all(
        (new.confidence > old.confidence) == (old.label == "a")
        for old, new in zip(before, after, strict=True)
    )


def test_a_job_is_encoded_once_even_without_a_cache(tiny, monkeypatch):
    job = pictures(a=3, b=3)
    classifier = fitted(tiny, cache=False).prepare_for(job)
    monkeypatch.delattr("fewsight.encoder.encoder.Encoder.run")
    assert len(classifier.predict(job)) == 6


@pytest.mark.parametrize(
    ("shares", "message"),
    [({"a": 90}, "Write 90% as 0.9"), ({"z": 0.5}, "'z'"), ({"a": 0}, "above 0"), ([0.5], "above 0")],
)
def test_impossible_shares_are_refused(tiny, shares, message):
    with pytest.raises(FewsightError, match=message):
        fitted(tiny, shares=shares)
