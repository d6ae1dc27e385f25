"""Accuracy over episodes, with its interval."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from fewsight.encoder import Readout
from fewsight.episodes.sampling import Sampler
from fewsight.methods import Method
from fewsight.progress import track

QUERIES_AT_ONCE = 15  # their tokens then stay in the CPU's cache
EXAMPLES_AT_ONCE = 200  # over all the episodes under way, which bounds memory on a machine with many cores
EPISODES_FOR_INTERVAL = 10  # fewer often score alike by chance, which would read as certainty

Load = Callable[[np.ndarray], dict[Readout, np.ndarray]]  # from images' numbers to their features


class Estimate(NamedTuple):
    mean: float
    ci95: float | None  # half the width of the 95% interval, if there were enough episodes for one

    def __format__(self, sign: str) -> str:
        """Give two decimals of each. The format "+" shows the sign of a positive mean."""
        return f"{self.mean:{sign}.2f}" + ("" if self.ci95 is None else f" ± {self.ci95:.2f}")


def estimate(by_episode: np.ndarray) -> Estimate:
    """Return the mean over episodes, with its 95% interval by Student's t."""
    count, mean = len(by_episode), float(by_episode.mean())
    if count < EPISODES_FOR_INTERVAL:
        return Estimate(mean, None)
    return Estimate(mean, float(stdtrit(count - 1, 0.975) * by_episode.std(ddof=1) / np.sqrt(count)))


def episode_accuracies(
    methods: Sequence[Method], load: Load, sampler: Sampler, shots: Sequence[int], episodes: Sequence[int]
) -> np.ndarray:
    """Score every method on the same episodes. Returns percent correct: (methods, shots, episodes)."""
    answers = episode_answers(methods, load, sampler, shots, episodes)
    truth = np.reshape([sampler.episode(index).query_labels for index in episodes], answers.shape[2:])
    return 100 * (answers == truth).mean(-1)


def episode_answers(
    methods: Sequence[Method], load: Load, sampler: Sampler, shots: Sequence[int], episodes: Sequence[int]
) -> np.ndarray:
    """Label the same episodes' queries with every method: (methods, shots, episodes, queries)."""
    ways = sampler.shape.ways
    query_count = ways * sampler.shape.queries
    at_once = query_count if any(getattr(m, "transductive", False) for m in methods) else QUERIES_AT_ONCE

    def label_queries(index: int) -> np.ndarray:
        episode = sampler.episode(index)
        support, labels = load(episode.support), episode.support_labels
        scorers = {
            (row, column): method.fit(support[method.readout][: k * ways], labels[: k * ways])
            for row, method in enumerate(methods)
            for column, k in enumerate(shots)
        }
        given = np.zeros((len(methods), len(shots), query_count), np.int32)
        for start in range(0, query_count, at_once):
            part = slice(start, start + at_once)
            queries = load(episode.queries[part])
            for (row, column), scorer in scorers.items():
                given[row, column, part] = scorer(queries[methods[row].readout]).argmax(1)
        return given

    answers = np.zeros((len(methods), len(shots), len(episodes), query_count), np.min_scalar_type(ways))
    # torch crashes if two threads use Apple's GPU (pytorch#197805).
    on_mps = any(hasattr(method, "hardware") and method.hardware.device == "mps" for method in methods)
    max_threads = 1 if on_mps else EXAMPLES_AT_ONCE // (ways * sampler.shape.shots)
    with closing(_map_on_threads(label_queries, episodes, max_threads)) as results:
        for index, given in enumerate(track(results, "Episodes", len(episodes))):
            answers[:, :, index] = given
    return answers


def _map_on_threads(
    run: Callable[[int], np.ndarray], episodes: Sequence[int], max_threads: int
) -> Generator[np.ndarray]:
    """Give each core whole episodes, as an episode's operations are too small to share between cores."""
    import torch

    cores = torch.get_num_threads()
    workers = min(cores, max_threads)
    if workers <= 1:
        yield from map(run, episodes)
        return
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(cores // workers,))
    try:
        yield from pool.map(run, episodes)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
