"""Count the attempts at a piece of work that never ended, because their worker died."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any


class _Counts:
    """The Ray actor that keeps the counts."""

    def __init__(self) -> None:
        self._unfinished: Counter[Hashable] = Counter()

    def add(self, key: Hashable, change: int) -> int:
        self._unfinished[key] += change
        return self._unfinished[key] or self._unfinished.pop(key)


class Attempts:
    """A count that all the workers share. It is kept on the command's machine, and so outlives them."""

    def __init__(self) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._counts: Any = ray.remote(_Counts).options(num_cpus=0, scheduling_strategy=here).remote()

    @contextmanager
    def attempt(self, key: Hashable) -> Iterator[int]:
        """Run the block as an attempt at `key`, and yield the number of workers that have died at it."""
        import ray

        unfinished: Any = ray.get(self._counts.add.remote(key, 1))
        try:
            yield unfinished - 1
        finally:
            ray.get(self._counts.add.remote(key, -1))
