"""What holds for every method in the registry."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import random_vit, write_tiny_vit

from fewsight import FewsightError
from fewsight.encoder import Hardware, find_backbone
from fewsight.encoder.tokens import Trunk
from fewsight.episodes.evaluation import episode_accuracies, estimate
from fewsight.episodes.sampling import EpisodeShape, Sampler
from fewsight.methods import METHODS, build_method, check_options
from fewsight.methods.auto import Auto
from fewsight.methods.registry import method_class

CLASSES, EACH = 6, 12
CPU = Hardware("cpu", "float32", "torch")
WORK_UNTRAINED = [name for name in METHODS if "cpea" not in name and name != "imaformer"]
class_sizes = st.lists(st.integers(1, 4), min_size=1, max_size=CLASSES)
every_method = pytest.mark.parametrize("name", METHODS)


@cache
def method_and_features(name, pattern=1.0):
    """Features (CLASSES * EACH, rows, D) of noisy copies of one pattern for each class, at this strength."""
    torch.manual_seed(0)
    vit = random_vit(img_size=32, patch_size=8, embed_dim=24, depth=4, num_heads=3, reg_tokens=2)
    method = Auto() if name == "auto" else method_class(name)(vit)
    if getattr(method, "needs_training", False):
        method.add_head()
    if name != "auto":
        method.eval()
    images = pattern * torch.randn(CLASSES, 1, 3, 32, 32) + 0.3 * torch.randn(CLASSES, EACH, 3, 32, 32)
    with torch.no_grad():
        return method, method.readout.read(Trunk.from_images(vit, images.flatten(0, 1))).numpy()


def examples(sizes):
    rows = np.concatenate([label * EACH + np.arange(size) for label, size in enumerate(sizes)])
    return rows, rows // EACH


@every_method
@settings(max_examples=8)
@given(sizes=class_sizes, order=st.permutations(range(7)))
def test_a_query_scores_the_same_alone_or_in_any_batch(name, sizes, order):
    method, features = method_and_features(name)
    rows, labels = examples(sizes)
    scorer, queries = method.fit(features[rows], labels), features[5::10]
    together = scorer(queries)
    assert together.shape == (7, len(sizes))
    assert np.isfinite(together).all()
    np.testing.assert_allclose(scorer(queries[order]), together[order], atol=1e-5)
    np.testing.assert_allclose(
        np.concatenate([scorer(query[None]) for query in queries]), together, atol=1e-5
    )


@every_method
@settings(max_examples=8)
@given(sizes=class_sizes, seed=st.integers(0, 99))
def test_reordering_classes_and_examples_only_reorders_scores(name, sizes, seed):
    method, features = method_and_features(name)
    rows, labels = examples(sizes)
    random = np.random.default_rng(seed)
    renumbered, shuffled = random.permutation(len(sizes)), random.permutation(len(rows))
    before = method.fit(features[rows], labels)(features[5::10])
    after = method.fit(features[rows[shuffled]], renumbered[labels[shuffled]])(features[5::10])
    np.testing.assert_allclose(after[:, renumbered], before, atol=2e-5)


def accuracy(name, pattern):
    method, features = method_and_features(name, pattern)
    sampler = Sampler({str(label): range(EACH) for label in range(CLASSES)}, EpisodeShape(4, 2, 3), seed=0)
    by_episode = episode_accuracies(
        [method], lambda n: {method.readout: features[n]}, sampler, [2], range(80)
    )
    return estimate(by_episode[0, 0])


@every_method
def test_random_labels_give_chance(name):
    """The method knows its own examples again, so a query that leaked into the support would show."""
    assert abs(accuracy(name, pattern=0).mean - 25) < 6
    if name in WORK_UNTRAINED:
        method, features = method_and_features(name, 0)
        rows, labels = examples([2] * 4)
        assert np.mean(method.fit(features[rows], labels)(features[rows]).argmax(1) == labels) > 0.7


@pytest.mark.parametrize("name", WORK_UNTRAINED)
def test_true_labels_give_far_more_than_chance_without_training(name):
    assert accuracy(name, pattern=1).mean > 75


@pytest.mark.parametrize("name", ["cpea", "cpea+cpes"])
def test_a_method_that_needs_training_names_the_command(name, tmp_path):
    with pytest.raises(FewsightError, match=r"fewsight train DATA --method cpea"):
        build_method(name, {}, find_backbone(write_tiny_vit(tmp_path)), 224, CPU)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("imaformr", {}, "Did you mean 'imaformer'"),
        ("cpes", {"rankng": "dot"}, "Did you mean 'ranking'"),
        ("cpes", {"ranking": "cosin"}, "Did you mean 'cosine'"),
        ("cpes", {"m": 17}, "from 0 to 16"),
        ("cpes", {"m": 2.5}, "must be int"),
        ("cpes", {"m": True}, "must be int"),
        ("cpes", {"depth": 5}, "from 1 to 4"),
        ("fewture+cpes", {"m": 0}, "from 1 to 16"),
        ("imaformer", {"block": 1}, "from 2 to 4"),
        ("imaformer", {"block": "first"}, "'last', 'added' or"),
        ("imaformer", {"pool": "querys"}, "Did you mean 'queries'"),
        ("imaformer", {"pool": "queries"}, "depends on the other images"),
        ("vanilla", {"scale": -1}, "a positive number"),
        ("auto", {"m": 3}, "Unknown auto option"),
    ],
)
def test_bad_options_are_refused(name, options, message, tmp_path):
    with pytest.raises(FewsightError, match=message):
        build_method(name, options, find_backbone(write_tiny_vit(tmp_path)), 224, CPU)


@every_method
def test_resolved_options_are_valid_options(name):
    method, _ = method_and_features(name)
    check_options(name, method.options)
    if name != "auto":
        assert method_class(name)(method.vit, **method.options).options == method.options


@pytest.mark.parametrize(("side", "kept"), [(14, 96), (16, 125)])
def test_cpes_keeps_the_papers_share(side, kept):
    vit = random_vit(img_size=side, patch_size=1, embed_dim=8, depth=1, num_heads=1)
    assert method_class("cpes")(vit).m == kept
