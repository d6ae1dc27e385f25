"""Labelling on a Ray cluster. Ray is imported only once there is work for it."""

from functools import partial

from fewsight.classifier.job import Labeller, label_here
from fewsight.errors import FewsightError


def choose_labeller(address: str | None, workers: int | None) -> Labeller:
    """Refuses at once a cluster that cannot be had, before any images are listed."""
    if address is None:
        if workers is not None:
            raise FewsightError("--workers needs --cluster. Without a cluster, every core is used already.")
        return label_here

    from fewsight.cluster.connection import check_address
    from fewsight.cluster.labelling import label_on_cluster

    check_address(address)
    return partial(label_on_cluster, address, workers)
