"""What passes between training and the processes that prepare its images."""

import pickle

import numpy as np
import pytest
import torch
from miniatures import write_pickle

from fewsight.encoder import Hardware, find_backbone
from fewsight.encoder.vit import load_network
from fewsight.errors import FewsightWarning
from fewsight.images import Preprocessing
from fewsight.training import ibot
from fewsight.training.inputs import prefetched
from fewsight.training.process_group import ProcessGroup
from fewsight.training.recipe import PretrainingRecipe
from fewsight.training.unlabelled import open_unlabelled

ALONE = ProcessGroup(Hardware("cpu", "float32", "torch"))


def test_batches_do_not_pass_through_shared_memory():
    batches = list(prefetched(torch.arange, [3, 5], ALONE, workers=1))
    assert [(batch.tolist(), batch.is_shared()) for batch in batches] == [
        ([0, 1, 2], False),
        ([0, 1, 2, 3, 4], False),
    ]


def test_a_benchmarks_pixels_are_not_copied_to_each_worker(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (120, 84, 84, 3), dtype=np.uint8)
    write_pickle(tmp_path / "FC100_train.pickle", {"data": pixels, "labels": np.repeat(range(60), 2)})
    with pytest.warns(FewsightWarning, match="standard is 600"):
        sent = pickle.dumps(open_unlabelled(tmp_path, "fc100", download=False).images)
    assert len(sent) < pixels.nbytes / 100
    np.testing.assert_array_equal(list(pickle.loads(sent)), pixels)


@pytest.mark.parametrize("local_views", [0, 3])
def test_a_batch_made_in_chunks_keeps_each_images_views_together(tiny, monkeypatch, local_views):
    monkeypatch.setattr(ibot, "IMAGES_PER_CHUNK", 2)
    greys = [0, 50, 100, 150, 200]  # no crop or blur changes a plain image, so its grey identifies it
    images, network = (
        [np.full((8, 8, 3), grey, np.uint8) for grey in greys],
        load_network(find_backbone(tiny)),
    )
    recipe = PretrainingRecipe(batch=5, local_views=local_views, colour_change=0)
    crops = ibot.MultiCrop(images, recipe, Preprocessing(), network, ALONE)
    assert [tuple(crops.chunk(index)[0].shape[:2]) for index in range(3)] == [(2, 2), (2, 2), (2, 1)]

    batches = list(crops.batches(range(2), workers=0))
    assert len(batches) == 2
    for global_views, local, masks in batches:
        reds = torch.cat([global_views[:, 0, 0, 0], local[:, 0, 0, 0]])
        by_view = ((reds * network.std[0] + network.mean[0]) * 255).round().view(-1, 5).tolist()
        assert by_view == [by_view[0]] * (2 + local_views)
        assert (sorted(by_view[0]), masks.shape) == (greys, (10, 4, 4))
