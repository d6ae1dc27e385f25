"""Accuracy over episodes, with its interval."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

import numpy as np

from fewsight.encoder import Readout
from fewsight.episodes.sampling import Sampler
from fewsight.methods import Method
from fewsight.progress import track

QUERIES_AT_ONCE = 15  # their tokens then stay in the CPU's cache
EXAMPLES_AT_ONCE = 200  # over all the episodes under way, which bounds memory on a machine with many cores


class Estimate(NamedTuple):
    mean: float
    ci95: float  # half the width of the 95% interval

    def __str__(self) -> str:
        return f"{self.mean:.2f} ± {self.ci95:.2f}"


def estimate(by_episode: np.ndarray) -> Estimate:
    """Return the mean over episodes, with its 95% interval."""
    return Estimate(float(by_episode.mean()), float(1.96 * by_episode.std(ddof=1) / np.sqrt(len(by_episode))))


def episode_accuracies(
    methods: Sequence[Method],
    load: Callable[[np.ndarray], dict[Readout, np.ndarray]],
    sampler: Sampler,
    shots: Sequence[int],
    episodes: Sequence[int],
) -> np.ndarray:
    """Score every method on the same episodes. Returns percent correct: (methods, shots, episodes)."""
    ways = sampler.shape.ways

    def count_correct(index: int) -> np.ndarray:
        episode = sampler.episode(index)
        support, labels = load(episode.support), episode.support_labels
        scorers = {
            (row, column): method.fit(support[method.readout][: k * ways], labels[: k * ways])
            for row, method in enumerate(methods)
            for column, k in enumerate(shots)
        }
        correct = np.zeros((len(methods), len(shots)))
        for start in range(0, len(episode.queries), QUERIES_AT_ONCE):
            part = slice(start, start + QUERIES_AT_ONCE)
            queries = load(episode.queries[part])
            for (row, column), scorer in scorers.items():
                answers = scorer(queries[methods[row].readout]).argmax(1)
                correct[row, column] += np.sum(answers == episode.query_labels[part])
        return correct

    correct = np.zeros((len(methods), len(shots), len(episodes)))
    # torch crashes if two threads use Apple's GPU (pytorch#197805).
    on_mps = any(hasattr(method, "hardware") and method.hardware.device == "mps" for method in methods)
    max_threads = 1 if on_mps else EXAMPLES_AT_ONCE // (ways * sampler.shape.shots)
    with closing(_map_on_threads(count_correct, episodes, max_threads)) as results:
        for index, counts in enumerate(track(results, "Episodes", len(episodes))):
            correct[..., index] = counts
    return 100 * correct / (ways * sampler.shape.queries)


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
