import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fewsight.encoder import Hardware
from fewsight.episodes.evaluation import episode_accuracies
from fewsight.episodes.sampling import EpisodeShape, Sampler


@pytest.mark.parametrize("device", ["cpu", "mps"])
def test_apples_gpu_is_used_only_from_the_calling_thread(device, request):
    threads = set()

    def score(queries):
        threads.add(threading.current_thread())
        return queries

    def fit(support, labels):
        threads.add(threading.current_thread())
        return lambda queries: score(queries @ support.T)

    usual = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(usual))
    torch.set_num_threads(4)
    method = SimpleNamespace(readout="class", fit=fit, hardware=Hardware(device, "float32", "torch"))
    sampler = Sampler({"a": range(4), "b": range(4)}, EpisodeShape(2, 1, 2), seed=0)
    accuracies = episode_accuracies(
        [method], lambda numbers: {"class": np.eye(2)[numbers // 4]}, sampler, [1], range(8)
    )
    assert accuracies.tolist() == [[[100] * 8]]
    assert (threads == {threading.current_thread()}) == (device == "mps")
