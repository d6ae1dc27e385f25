"""Labelling on a Ray cluster. Ray is imported only once there is work for it."""

from functools import partial

from fewsight.commands.predict import Runner


def cluster_runner(address: str, workers: int | None) -> Runner:
    """Give the function that labels on this cluster. One that cannot be reached is refused at once."""
    from fewsight.cluster.connection import check_address
    from fewsight.cluster.labelling import label_on_cluster

    check_address(address)
    return partial(label_on_cluster, address, workers)
