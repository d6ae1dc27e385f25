"""How many workers a cluster gets, and what each of them may use."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fewsight.errors import FewsightError, warn

Resources = Mapping[str, float]  # of one machine, as Ray names them


class Allocation(NamedTuple):
    workers: int
    cores: int  # for each worker
    gpus: int  # for each worker


def allocate(
    nodes: Sequence[Resources], workers: int | None, may_use_gpus: bool, node_types: Sequence[Resources] = ()
) -> Allocation:
    """Share the machines between the workers, with a GPU each if the cluster has or can add any.

    nodes: the machines that are running. node_types: the kinds of machine that the autoscaler may add.
    """
    with_gpus = [node for node in (*nodes, *node_types) if may_use_gpus and node.get("GPU")]

    def room(cores: int) -> int:
        """Count the workers of this many cores that fit now. A worker cannot span machines."""
        by_cores = [int(node.get("CPU", 0)) // cores for node in nodes]
        by_gpus = [int(node.get("GPU", 0)) for node in nodes]
        return sum(map(min, by_cores, by_gpus) if with_gpus else by_cores)

    if not (workers or room(1)):
        if not with_gpus:
            raise FewsightError(
                "The cluster has no cores. If it grows on demand, say how far with --workers."
            )
        warn("No GPU is running yet, so the cluster is asked for one. Ask for more with --workers.")
    elif workers and workers > room(1):
        warn(f"The cluster has room for {room(1)} of the {workers} workers. The rest wait for it to grow.")
    workers = workers or room(1) or 1
    # Workers that have yet to start must fit on whichever machine is added.
    shares = [int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus if workers > room(1)]
    cores = max(1, min(shares, default=1))
    while room(cores + 1) >= workers:
        cores += 1
    return Allocation(workers, cores, gpus=int(bool(with_gpus)))
