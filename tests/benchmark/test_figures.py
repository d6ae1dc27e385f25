import numpy as np
import pytest
import torch
from pictures import write_classes
from PIL import Image
from sklearn.decomposition import PCA

from fewsight.encoder import choose_hardware, find_backbone
from fewsight.episodes.data import open_images
from fewsight.episodes.sampling import EpisodeShape
from fewsight.figures.papers import FIGURES, paper_figure, principal_plane


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("data"), ["a", "_b", r"$\c$"], each=6)


def panels(name, data, tiny, **options):
    settings = (find_backbone(tiny), None, choose_hardware())
    return paper_figure(name, open_images(data), EpisodeShape(3, 2, 4), 0, options, *settings).axes


@pytest.mark.parametrize("name", FIGURES)
def test_the_command_writes_each_figure(cli, tiny, data, tmp_path, name):
    arguments = ["plot", name, data, "--backbone", tiny, "--ways", 3, "--shots", 2, "--queries", 4, "-o"]
    assert cli(*arguments, tmp_path / "figure.png").status == 0
    assert np.array(Image.open(tmp_path / "figure.png")).std() > 5
    assert cli(*arguments, data / "a" / "000.png").status == 2


def test_exactly_the_dropped_patches_are_masked(data, tiny):
    for axes in panels("masked-patches", data, tiny, m=5):
        whole, masked = np.split(axes.images[0].get_array(), 2, axis=1)
        assert (whole == masked).reshape(4, 56, 4, 56, 3).all((1, 3, 4)).sum() == 5


@pytest.mark.parametrize(
    ("name", "dots"), [("patch-embeddings", [2 * 16, 2 * 8]), ("query-embeddings", [4, 4])]
)
def test_each_class_has_a_dot_for_each_embedding(data, tiny, name, dots):
    counts = [[len(series.get_offsets()) for series in axes.collections] for axes in panels(name, data, tiny)]
    assert counts == [[count] * 3 for count in dots]


def test_the_projection_is_pca():
    vectors = torch.randn(30, 6, generator=torch.Generator().manual_seed(0)) + 2
    np.testing.assert_allclose(principal_plane(vectors).abs(), abs(PCA(2).fit_transform(vectors)), atol=1e-4)
