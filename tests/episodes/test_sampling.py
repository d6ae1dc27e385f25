import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fewsight.episodes.evaluation import estimate
from fewsight.episodes.sampling import EpisodeShape, Sampler

CLASSES = {str(label): range(9 + label) for label in range(7)}


@given(
    st.integers(2, 7), st.integers(1, 4), st.integers(1, 5), st.integers(0, 2**32 - 1), st.integers(0, 10**6)
)
def test_an_episode_is_disjoint_balanced_and_labelled_by_class(ways, shots, queries, seed, index):
    sampler = Sampler(CLASSES, EpisodeShape(ways, shots, queries), seed)
    episode = sampler.episode(index)
    numbers = episode.numbers
    labels = np.concatenate([episode.support_labels, episode.query_labels])
    assert len(set(numbers)) == ways * (shots + queries)
    assert np.bincount(episode.query_labels).tolist() == [queries] * ways
    pairs = {(label, sampler.locate(number)[0]) for label, number in zip(labels, numbers, strict=True)}
    assert len(pairs) == len({owner for _, owner in pairs}) == ways
    assert list(sampler.images_in([index])) == sorted(numbers)

    one_shot = Sampler(CLASSES, EpisodeShape(ways, 1, queries), seed).episode(index)
    assert one_shot.queries.tolist() == episode.queries.tolist()
    assert one_shot.support.tolist() == episode.support[:ways].tolist()


def test_a_position_says_nothing_of_the_label():
    sampler = Sampler(CLASSES, EpisodeShape(5, 1, 3), seed=0)
    labels = np.array([sampler.episode(index).query_labels for index in range(500)])
    assert stats.chisquare([np.bincount(column) for column in labels.T], axis=None).pvalue > 0.01


@pytest.mark.parametrize("count", [10, 1000])
def test_the_interval_is_scipys(count):
    values = np.random.default_rng(0).normal(80, 9, count)
    low, high = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert estimate(values) == pytest.approx(((low + high) / 2, (high - low) / 2))
