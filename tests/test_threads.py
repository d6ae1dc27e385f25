import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np  # noqa: F401  (loads the BLAS library)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fewsight import threads
from fewsight.threads import beside_the_encoder, one_blas_thread, thread_limit

PATIENCE = 30  # seconds, after which a thread counts as blocked
V1 = "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/docker/1f\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Fake a machine of 64 cores, with these cgroups and files."""

    def fake(groups, files, affinity=64):
        for name, text in {"own": groups, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(threads, "OWN_CGROUPS", tmp_path / "own", raising=False)
        monkeypatch.setattr(threads, "CGROUP_ROOT", tmp_path, raising=False)
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(affinity)), raising=False)
        monkeypatch.delenv("FEWSIGHT_THREADS", raising=False)

    return fake


@pytest.mark.parametrize(
    ("groups", "files", "affinity", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 64, 2),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 64, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64, None),
        ("0::/\n", {"cpu.max": "9000000 100000\n"}, 64, None),
        ("0::/\n", {"cpu.max": "800000 100000\n"}, 3, 3),
        ("0::/pod/job\n", {"pod/cpu.max": "250000 100000\n", "pod/job/cpu.max": "max 100000\n"}, 64, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64, None),
        ("", {}, 6, 6),
    ],
)
def test_the_limit_follows_quota_and_affinity(machine, groups, files, affinity, expected):
    machine(groups, files, affinity)
    assert thread_limit() == expected


def test_the_users_number_overrides_a_quota(machine, monkeypatch):
    machine("0::/\n", {"cpu.max": "200000 100000\n"})
    monkeypatch.setenv("FEWSIGHT_THREADS", "5")
    assert thread_limit() == 5


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@contextmanager
def in_another_thread(block):
    """Enter the block in a new thread, and yield a function that leaves it."""
    entered, may_leave = threading.Event(), threading.Event()

    def stay():
        with block():
            entered.set()
            may_leave.wait()

    def leave():
        may_leave.set()
        thread.join(PATIENCE)

    (thread := threading.Thread(target=stay, daemon=True)).start()
    try:
        assert entered.wait(PATIENCE)
        yield leave
    finally:
        leave()


@pytest.mark.parametrize("first", [one_blas_thread, partial(one_blas_thread, False), beside_the_encoder])
def test_blocks_overlap_without_waiting_and_the_counts_are_restored(first, machine):
    import torch

    machine("", {})
    usual = torch.get_num_threads()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with in_another_thread(first) as leave_first:
            during = blas_threads()
            with in_another_thread(beside_the_encoder):
                leave_first()
                assert blas_threads() == during
        assert blas_threads() == before
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == usual
