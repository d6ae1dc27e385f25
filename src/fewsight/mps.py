"""Share Apple's GPU between threads. torch crashes if two use it at once (pytorch/pytorch#197805)."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

from fewsight.threads import imported_torch

T = TypeVar("T")

_lock = threading.RLock()


def mps_lock() -> AbstractContextManager[object]:
    """Make each torch operation in the block take a process-wide lock, on a machine that has MPS.

    The lock is free between operations, so no thread waits for the whole of another's work.
    """
    torch = imported_torch()  # choosing MPS as the device has imported it
    return _locking_mode()() if torch and torch.backends.mps.is_available() else nullcontext()


def under_mps_lock(stream: Iterable[T]) -> Iterator[T]:
    """Yield the items of a lazy stream, computing each under `mps_lock`."""
    items = iter(stream)
    while True:
        with mps_lock():
            try:
                item = next(items)
            except StopIteration:
                return
        yield item


@cache
def _locking_mode() -> Callable[[], AbstractContextManager[object]]:
    from torch.overrides import TorchFunctionMode

    class LockingMode(TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            with _lock:
                return func(*args, **(kwargs or {}))

    return LockingMode
