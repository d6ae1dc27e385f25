import subprocess
import sys

import pytest
from miniatures import PARTS, all_classes

from fewsight.episodes.data import SPLITS, split_classes
from fewsight.errors import FewsightError

SIZES = {
    "mini-imagenet": [64, 16, 20],
    "tiered-imagenet": [351, 97, 160],
    "cifar-fs": [64, 16, 20],
    "fc100": [60, 20, 20],
    "cub": [100, 50, 50],
}


@pytest.mark.parametrize("split", SPLITS)
def test_parts_have_their_published_sizes_and_share_no_class(split):
    assert [len(split_classes(split, part)) for part in PARTS] == SIZES[split]
    assert len(set(all_classes(split))) == sum(SIZES[split])


def test_cub_follows_chens_rule():
    names = tuple(all_classes("cub"))
    assert [split_classes("cub", part) for part in PARTS] == [names[::2], names[1::4], names[3::4]]


@pytest.mark.parametrize(
    ("spelling", "split"),
    [("miniImageNet", "mini-imagenet"), ("CIFAR_FS", "cifar-fs"), ("CUB_200_2011", "cub")],
)
def test_other_spellings(spelling, split):
    assert split_classes(spelling, "test") == split_classes(split, "test")


def test_misspellings_get_the_nearest_name():
    with pytest.raises(FewsightError, match="Did you mean 'cifar-fs'"):
        split_classes("cifar-sf", "test")
    with pytest.raises(FewsightError, match="Did you mean 'test'"):
        split_classes("cub", "tests")


def test_reading_data_imports_no_torch():
    code = "import sys, fewsight.episodes.data; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
