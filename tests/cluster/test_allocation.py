import pytest

from fewsight import FewsightError, FewsightWarning
from fewsight.cluster.allocation import allocate

MIXED = [{}, {"CPU": 6.0}, {"CPU": 8.0, "GPU": 2.0}]


@pytest.mark.parametrize(
    ("nodes", "workers", "may_use_gpus", "expected"),
    [
        ([{"CPU": 8.0}], None, True, (8, 1, 0)),
        ([{"CPU": 8.0}], 3, True, (3, 2, 0)),
        ([{"CPU": 6.0}, {"CPU": 6.0}], 3, True, (3, 3, 0)),  # three of four cores would not fit
        (MIXED, None, True, (2, 4, 1)),
        (MIXED, None, False, (14, 1, 0)),
    ],
)
def test_workers_share_the_machines(nodes, workers, may_use_gpus, expected):
    assert allocate(nodes, workers, may_use_gpus) == expected


def test_a_cluster_that_has_yet_to_grow_needs_a_number_of_workers():
    with pytest.raises(FewsightError, match="--workers"):
        allocate([{}], None, True)
    with pytest.warns(FewsightWarning, match="room for 0 of the 5"):
        assert allocate([{}], 5, True) == (5, 1, 0)


def test_a_head_without_a_gpu_asks_the_autoscaler_for_gpus():
    head, node_types = [{"CPU": 4.0}], [{"CPU": 4}, {"CPU": 16, "GPU": 2}, {"CPU": 24, "GPU": 4}]
    with pytest.warns(FewsightWarning, match="room for 0 of the 5"):
        assert allocate(head, 5, True, node_types) == (5, 6, 1)
    with pytest.warns(FewsightWarning, match="asked for one"):
        assert allocate(head, None, True, node_types) == (1, 6, 1)
    assert allocate(head, None, False, node_types) == (4, 1, 0)
