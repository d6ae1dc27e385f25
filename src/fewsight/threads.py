"""How many cores the encoder, the decoders and NumPy may use."""

import importlib
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from threadpoolctl import ThreadpoolController

from fewsight.errors import FewsightError

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

_controller = cache(ThreadpoolController)


def thread_limit() -> int | None:
    """Return the number of cores that this process may use, or None if it may use the whole machine.

    FEWSIGHT_THREADS decides. Without it, a container's CPU quota and the process's affinity do.
    """
    if text := os.environ.get("FEWSIGHT_THREADS"):
        if not (text.isdecimal() and int(text)):
            raise FewsightError(f"FEWSIGHT_THREADS must be a positive whole number, not '{text}'.")
        return int(text)
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    cores = min([allowed, *_cpu_quotas()])
    return cores if cores < machine else None


def _cpu_quotas() -> Iterator[int]:
    """Yield the CPU quotas of this process's cgroups and of their ancestors, rounded up to whole cores."""
    lines = []
    with suppress(OSError):  # only Linux has cgroups
        lines = os.fsdecode(OWN_CGROUPS.read_bytes()).splitlines()
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers:  # cgroup v2
            root, names = CGROUP_ROOT, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, names = CGROUP_ROOT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents):  # a container sees its own group at the root
            with suppress(OSError, ValueError):  # no quota is "max" in v2, and -1 in v1
                text = " ".join((root / folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)


def imported_torch() -> Any:
    """Return torch if it is in use already, or else None. Another thread's import of it is awaited."""
    return importlib.import_module("torch") if "torch" in sys.modules else None


class _Overlap:
    """Process-wide state for blocks that overlap in time: the first sets it up, and the last undoes it."""

    def __init__(self) -> None:
        self._lock, self._blocks, self._stack = threading.Lock(), 0, ExitStack()
        self._value: Any = None

    @contextmanager
    def join(self, set_up: Callable[[ExitStack], Any]) -> Iterator[Any]:
        """Yield what the first block's `set_up` returned. No lock is held while the block runs."""
        with self._lock:
            if not self._blocks:
                self._value = set_up(self._stack)
            self._blocks += 1
        try:
            yield self._value
        finally:
            with self._lock:
                self._blocks -= 1
                if not self._blocks:
                    self._stack.close()


_blas_blocks, _torch_blocks = _Overlap(), _Overlap()


@contextmanager
def one_blas_thread(enabled: bool = True) -> Iterator[None]:
    """Run NumPy's products on one thread or, if not enabled, on no more threads than `thread_limit`.

    OpenBLAS's idle threads spin, and so take cores from the encoder. Its thread count is process-wide and
    must not change during a product, so a block that starts while another runs keeps that block's count.
    """

    def set_up(stack: ExitStack) -> None:
        blas, most = _controller().select(user_api="blas"), 1 if enabled else thread_limit()
        if most and any(library["num_threads"] > most for library in blas.info()):
            stack.enter_context(blas.limit(limits=most))

    with _blas_blocks.join(set_up):
        yield


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Run torch on no more threads than `thread_limit`. By itself, it ignores a container's quota."""
    with ExitStack() as stack:
        torch, most = imported_torch(), thread_limit()
        if torch and most and (usual := torch.get_num_threads()) > most:
            stack.callback(torch.set_num_threads, usual)
            torch.set_num_threads(most)
        yield


@contextmanager
def beside_the_encoder() -> Iterator[None]:
    """Score on few threads, in NumPy and in torch, while the encoder has every core."""
    with one_blas_thread(), ExitStack() as stack:
        if torch := imported_torch():
            # Each thread has its own count, but a new thread starts from the one that was set last.
            usual = stack.enter_context(_torch_blocks.join(lambda _: torch.get_num_threads()))
            stack.callback(torch.set_num_threads, usual)
            torch.set_num_threads(max(1, min(usual, thread_limit() or usual) // 4))
        yield
