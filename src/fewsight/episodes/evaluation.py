"""Accuracy over episodes, with its interval."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fewsight.encoder import Readout
from fewsight.episodes.sampling import Sampler
from fewsight.methods import Method
from fewsight.progress import track

QUERIES_AT_ONCE = 25  # their tokens then stay in the CPU's cache


class Estimate(NamedTuple):
    mean: float
    ci95: float  # half the width of the 95% interval

    def __str__(self) -> str:
        return f"{self.mean:.2f} ± {self.ci95:.2f}"


def estimate(by_episode: np.ndarray) -> Estimate:
    return Estimate(float(by_episode.mean()), float(1.96 * by_episode.std(ddof=1) / np.sqrt(len(by_episode))))


def episode_accuracies(
    methods: Sequence[Method],
    load: Callable[[np.ndarray], dict[Readout, np.ndarray]],
    sampler: Sampler,
    shots: Sequence[int],
    episodes: Sequence[int],
) -> np.ndarray:
    """Percent correct, (methods, shots, episodes). Every method sees the same episodes."""
    ways = sampler.shape.ways
    correct = np.zeros((len(methods), len(shots), len(episodes)))
    for index, episode in enumerate(track(map(sampler.episode, episodes), "Episodes", len(episodes))):
        support = load(episode.support)
        scorers = {
            (row, column): method.fit(support[method.readout][: k * ways], episode.support_labels[: k * ways])
            for row, method in enumerate(methods)
            for column, k in enumerate(shots)
        }
        for start in range(0, len(episode.queries), QUERIES_AT_ONCE):
            part = slice(start, start + QUERIES_AT_ONCE)
            queries = load(episode.queries[part])
            for (row, column), scorer in scorers.items():
                answers = scorer(queries[methods[row].readout]).argmax(1)
                correct[row, column, index] += np.sum(answers == episode.query_labels[part])
    return 100 * correct / (ways * sampler.shape.queries)
