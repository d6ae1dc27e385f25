"""How many workers a cluster gets, and what each of them may use."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fewsight.errors import FewsightError, warn


class Layout(NamedTuple):
    workers: int
    cores: int  # for each worker
    gpus: int  # for each worker


def lay_out(nodes: Sequence[Mapping[str, float]], workers: int | None, may_use_gpus: bool) -> Layout:
    """nodes: each machine's resources, as Ray names them."""
    gpus = int(may_use_gpus and any(node.get("GPU") for node in nodes))

    def room(cores: int) -> int:
        """A worker cannot span machines."""
        by_cores = [int(node.get("CPU", 0)) // cores for node in nodes]
        by_gpus = [int(node.get("GPU", 0)) for node in nodes]
        return sum(map(min, by_cores, by_gpus) if gpus else by_cores)

    workers = workers or room(1)
    if not workers:
        raise FewsightError("The cluster has no cores. If it grows on demand, say how far with --workers.")
    if workers > room(1):
        warn(f"The cluster has room for {room(1)} of the {workers} workers. The rest wait for it to grow.")
    cores = 1
    while room(cores + 1) >= workers:
        cores += 1
    return Layout(workers, cores, gpus)
