"""The audit's sample and figures, on made-up predictions whose truth is known."""

import numpy as np
import pytest
from scipy.stats import binomtest, hypergeom

from fewsight import Audit, FewsightError, FewsightWarning, Prediction
from fewsight.classifier.analysis.audit.intervals import Tally, exact_interval, split_interval


def made_up(labels, confidence=0.9, unknown=False):
    columns = (np.broadcast_to(each, len(labels)).tolist() for each in (labels, confidence, unknown))
    return [
        Prediction(path=f"{number}.jpg", label=label, confidence=sure, unknown=flag)
        for number, (label, sure, flag) in enumerate(zip(*columns, strict=True))
    ]


def audited(predictions, truth, count=100, **settings):
    audit = Audit(predictions)
    return audit.estimate({position: truth[position] for position in audit.sample(count)}, **settings)


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_the_sample_takes_each_class_in_proportion_from_any_row_order():
    predictions = made_up(np.repeat(["a", "b", "c"], [700, 250, 50]))
    sample = Audit(predictions).sample(100)
    assert [list(sample.values()).count(name) for name in "abc"] == [70, 25, 5]
    assert [999 - position for position in Audit(predictions[::-1]).sample(100)] == list(sample)


def test_a_second_round_extends_the_first():
    audit = Audit(made_up(np.arange(500) % 3))
    first = audit.sample(30)
    assert [*first, *audit.sample(20, after=first)] == list(audit.sample(50))


def test_the_order_stays_the_same_between_releases():
    assert list(Audit(made_up(np.arange(50) % 2, np.linspace(0.5, 1, 50))).sample(5)) == [8, 41, 15, 35, 18]


def test_checking_everything_gives_the_exact_figures():
    predictions = [*made_up(list("aaabb")), Prediction(path="broken.jpg", error="empty")]
    result = audited(predictions, ["a", "a", "b", "stork", "None of these"])
    assert result.accuracy == (0.4, 0.4, 0.4)
    assert result.counts == {"a": (2, 2, 2), "b": (1, 1, 1), "none of these": (1, 1, 1), "stork": (1, 1, 1)}
    assert (result.images, result.checked, result.more_checks) == (5, 5, 0)


@pytest.mark.parametrize("right", [0, 1, 50, 93, 100])
def test_in_a_large_folder_accuracy_has_the_clopper_pearson_interval(right):
    _, *limits = np.divide(exact_interval(10**6, 100, 0, right), 10**6)
    assert limits == pytest.approx(binomtest(right, 100).proportion_ci(), abs=1e-4)


@pytest.mark.parametrize(("images", "drawn"), [(101, 100), (120, 100), (300, 100)])
def test_in_a_small_folder_any_count_is_held_93_times_in_100(images, drawn):
    found, truth = np.arange(drawn + 1), np.arange(images + 1)[:, None]
    nothing, everything = (
        Tally(*np.broadcast_arrays(*each)) for each in ((0, 0, 0, 0 * found), (images, drawn, 0, found))
    )
    _, low, high = split_interval(nothing, everything, 0 * found).round()
    chances = np.exp(hypergeom.logpmf(found, images, truth, drawn))
    assert (chances * ((low <= truth) & (truth <= high))).sum(1).min() >= 0.93


@pytest.mark.parametrize("skips_mistakes", [False, True])
def test_figures_hold_when_the_surest_labels_are_the_wrong_ones(skips_mistakes):
    held, false_claims = [], []
    for seed in range(100):
        random = np.random.default_rng(seed)
        labels, confidence = random.choice(3, 600, p=[0.9, 0.07, 0.03]), random.uniform(0.5, 1, 600).round(6)
        truth = np.where(confidence > 0.965, (labels + 1) % 3, labels)
        audit, right = Audit(made_up(labels, confidence)), truth == labels
        result = audit.estimate({i: truth[i] for i in audit.sample(100) if right[i] or not skips_mistakes})
        counts = [holds(result.counts[label], (truth == label).sum()) for label in range(3)]
        held.append([holds(result.accuracy, right.mean()), *counts])
        false_claims.append(
            result.accept.images and right[confidence >= result.accept.threshold].mean() < 0.95
        )
    assert np.mean(held, 0).min() >= 0.93
    assert np.mean(false_claims) <= 0.05


def test_the_threshold_stops_short_of_the_mistakes_and_of_unknown_images():
    confidence, labels = np.linspace(0, 1, 2000).round(6), np.arange(2000) % 2
    unknown = np.arange(2000) % 25 == 0
    truth = np.where(confidence < 0.2, 1 - labels, labels)
    _, threshold, images = audited(made_up(labels, confidence, unknown), truth).accept
    assert 0.16 < threshold < 0.22
    assert images == ((confidence >= threshold) & ~unknown).sum()


def test_a_rate_of_95_percent_takes_59_right_answers():
    labels = np.zeros(20_000, int)
    assert [audited(made_up(labels), labels, count).accept.threshold for count in (58, 59)] == [None, 0.9]


def test_in_a_large_sample_one_sure_mistake_does_not_end_the_search():
    labels = np.arange(5000) % 2
    audit = Audit(made_up(labels, np.linspace(0.5, 1, 5000)))
    answers = audit.sample(600)
    assert audit.estimate(answers | {max(answers): "other"}).accept.images == 5000


def test_the_checks_that_are_asked_for_halve_the_interval():
    labels = np.arange(3000) % 2
    predictions, truth = made_up(labels), np.random.default_rng(0).integers(2, size=3000)
    first = audited(predictions, truth)
    second = audited(predictions, truth, 100 + first.more_checks)
    assert np.ptp(second.accuracy) / np.ptp(first.accuracy) == pytest.approx(0.5, abs=0.03)


def test_with_one_class_unknown_is_the_guess_none_of_these():
    predictions = made_up(["good"] * 4, 1.0, [False, False, True, True])
    assert Audit(predictions).sample() == {0: "good", 1: "good", 2: "none of these", 3: "none of these"}
    assert audited(predictions, ["good", "good", "good", "scratch"]).accuracy.value == 0.75


def test_an_image_of_no_class_is_right_only_if_it_was_called_unknown():
    predictions = made_up(list("abab"), unknown=[True, True, False, True])
    assert audited(predictions, ["a", "_unknown", "_unknown", "a"]).accuracy.value == 0.5


def test_classes_that_the_sample_misses_keep_their_predicted_count():
    labels = np.arange(3000) % 150
    counts = audited(made_up(labels), labels).counts
    assert {counts[label].value for label in range(150)} == {20}
    assert all(holds(counts[label], 20) for label in range(150))


def test_answers_that_were_not_drawn_give_no_figures():
    labels = np.arange(3000) % 3
    audit = Audit(made_up(labels))
    of_other_predictions = Audit(made_up([1, *labels[1:]])).sample()
    for answers in (dict(enumerate(labels[:100])), of_other_predictions):
        with pytest.raises(FewsightError, match="not a random sample"):
            audit.estimate(answers)
    *_, stray = audit.sample(3000)
    with pytest.warns(FewsightWarning, match="Left out 1 of the 101"):
        assert audit.estimate(audit.sample() | {stray: "other"}) == audit.estimate(audit.sample())
