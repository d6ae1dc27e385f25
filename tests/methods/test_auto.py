"""`auto` against timm's own attention and scikit-learn's regressions."""

import literal
import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.linear_model import Ridge as Reference
from tiny import random_vit

from fewsight.encoder.tokens import Trunk
from fewsight.methods import auto
from fewsight.methods.ridge import Ridge


@pytest.mark.parametrize("arguments", [{}, {"qkv_bias": False}, {"qk_norm": True}])
def test_it_pools_what_it_names(arguments):
    vit = random_vit(img_size=32, patch_size=8, embed_dim=24, depth=4, num_heads=3, reg_tokens=2, **arguments)
    images = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(1))
    pooled = auto.Auto().readout.read(Trunk.from_images(vit, images))[1]

    seen, attention = [], vit.blocks[-1].attn
    attention.fused_attn = False
    attention.attn_drop.register_forward_hook(lambda _, __, weights: seen.append(weights))
    with torch.no_grad():
        expected = {"cls": vit.forward_features(images)[1, 0].numpy()}
        attended = seen[0][1, :, 0, 3:].mean(0).numpy()
        for prefix, depth in (("", 4), ("middle ", 2), ("late ", 3)):
            patches = vit.norm(literal.run_blocks(vit, images, depth))[1, 3:].numpy()
            expected[f"{prefix}mean"] = patches.mean(0)
            for name, weights in (("", None), ("attended ", attended), ("peaked ", attended**2)):
                expected[f"{prefix}{name}deviation"] = (
                    np.cov(patches.T, aweights=weights, ddof=0).diagonal() ** 0.5
                )
    np.testing.assert_allclose(pooled.detach(), [expected[name] for name in auto.DESCRIPTORS], atol=1e-5)


def variance_of(rows, queries, noise):
    """A huge constant in the kernel is an intercept that is not penalised."""
    process = GaussianProcessRegressor(DotProduct(1e3, "fixed"), alpha=noise).fit(rows, np.zeros(len(rows)))
    return process.predict(queries, return_cov=True)[1]


@pytest.mark.parametrize(("examples", "copies", "width"), [(9, 1, 20), (30, 1, 5), (6, 3, 40), (12, 2, 7)])
def test_ridge_with_every_example_and_its_copies_really_left_out(examples, copies, width):
    random = np.random.default_rng(0)
    labels, queries = np.arange(examples) % 3, random.normal(size=(4, width))
    design = random.normal(size=(examples, copies, width))
    design -= design.mean((0, 1))
    ridge, noise = Ridge(design, labels, 0.7), 0.7 * copies

    def reference(kept):
        rows = design[kept].reshape(-1, width)
        return rows, Reference(noise).fit(rows, np.eye(3)[labels[kept].repeat(copies)])

    rows, whole = reference(np.arange(examples))
    np.testing.assert_allclose(ridge.scores(queries), whole.predict(queries), atol=1e-8)
    np.testing.assert_allclose(ridge.covariance(queries), variance_of(rows, queries, noise), atol=1e-4)
    np.testing.assert_allclose(ridge.variance(queries), ridge.covariance(queries).diagonal())
    for left_out, (original, *_) in enumerate(design):
        rows, without = reference(np.arange(examples) != left_out)
        np.testing.assert_allclose(ridge.held_out_scores[left_out], without.predict([original])[0], atol=1e-8)
        assert ridge.held_out_variance[left_out] == pytest.approx(
            variance_of(rows, [original], noise).item(), abs=1e-4
        )


def examples_with_signal_in(descriptor, each=6, copies=1):
    random, labels = np.random.default_rng(0), np.arange(4 * each) % 4
    features = random.normal(size=(len(labels), copies, 8, 32))
    features[:, :, auto.DESCRIPTORS.index(descriptor)] += 3 * random.normal(size=(4, 1, 32))[labels]
    return np.exp(features / 4), labels


@pytest.mark.parametrize("each", [6, 200])  # the larger is chosen from a sample
@pytest.mark.parametrize(
    ("descriptor", "ignored"), [("cls", "peaked deviation"), ("peaked deviation", "cls")]
)
def test_the_examples_choose_the_view(descriptor, ignored, each):
    blend = auto.Blend(*examples_with_signal_in(descriptor, each))
    shares = dict(zip(auto.DESCRIPTORS, blend.scales**2 * blend.spreads, strict=True))
    assert shares[descriptor] > 0.3
    assert shares[ignored] < 0.01


def test_copies_are_kept_only_as_far_as_they_help():
    features, labels = examples_with_signal_in("cls", each=3, copies=4)
    assert len(auto.Blend(features, labels).ridge.rows) == 4 * len(labels)
    features[:, 2:] = np.roll(features[:, 2:], 1, axis=0)  # turned, each looks like another class
    assert len(auto.Blend(features, labels).ridge.rows) == 2 * len(labels)
