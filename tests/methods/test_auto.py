"""`auto` against timm's and transformers' own attention, and scikit-learn's regressions."""

import literal
import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.linear_model import Ridge as Reference
from tiny import random_vit

from fewsight.encoder import find_backbone
from fewsight.encoder.tokens import Trunk
from fewsight.encoder.vit import load_network
from fewsight.methods import auto
from fewsight.methods.descriptors import ATTENTION, DESCRIPTORS, descriptor_readout, normalised
from fewsight.methods.groups import Groups
from fewsight.methods.ridge import Ridge


def assert_pools_what_it_names(vit, images, pooled, attended, patches_after):
    """Check every descriptor of the second image. patches_after: its normalised patches, by blocks passed."""
    expected = {"pooled": pooled}
    for prefix, depth in (("", 4), ("middle ", 2), ("late ", 3)):
        patches = patches_after[depth].numpy()
        for name, weights in (("", None), ("attended ", attended), ("peaked ", attended**2)):
            expected[f"{prefix}{name}mean"] = np.average(patches, 0, weights)
            expected[f"{prefix}{name}deviation"] = (
                np.cov(patches.T, aweights=weights, ddof=0).diagonal() ** 0.5
            )
    readout, trunk = descriptor_readout(DESCRIPTORS), Trunk.from_images(vit, images)
    found = readout.named(readout.read(trunk)[1])
    assert list(found) == list(DESCRIPTORS)
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], atol=1e-5, err_msg=name)
    np.testing.assert_allclose(ATTENTION.read(trunk)[1], attended.reshape(4, 4), atol=1e-5)


@pytest.mark.parametrize("arguments", [{}, {"qkv_bias": False}, {"qk_norm": True}])
@torch.no_grad()
def test_it_pools_what_it_names(arguments):
    vit = random_vit(img_size=32, patch_size=8, embed_dim=24, depth=4, num_heads=3, reg_tokens=2, **arguments)
    images = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(1))
    seen, attention = [], vit.blocks[-1].attn
    attention.fused_attn = False
    attention.attn_drop.register_forward_hook(lambda _, __, weights: seen.append(weights))
    pooled = vit.forward_features(images)[1, 0].numpy()
    patches = {depth: vit.norm(literal.run_blocks(vit, images, depth))[1, 3:] for depth in (2, 3, 4)}
    assert_pools_what_it_names(vit, images, pooled, seen[0][1, :, 0, 3:].mean(0).numpy(), patches)


@torch.no_grad()
def test_siglips_descriptors_and_pooling_attention_are_those_of_transformers(siglip):
    from transformers import SiglipModel

    model, seen = SiglipModel.from_pretrained(siglip).vision_model, []
    images = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(1))
    model.head.attention.register_forward_hook(lambda _, __, outputs: seen.append(outputs[1]))
    entering = []  # each block's input
    for layer in model.encoder.layers:
        layer.register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0]))
    output = model(images)
    patches = {depth: model.post_layernorm(entering[depth])[1] for depth in (2, 3)}
    patches[4] = output.last_hidden_state[1]
    vit = load_network(find_backbone(siglip)).vit
    assert_pools_what_it_names(vit, images, output.pooler_output[1].numpy(), seen[0][1, 0].numpy(), patches)


def variance_of(rows, queries, noise):
    """A huge constant in the kernel is an intercept that is not penalised."""
    process = GaussianProcessRegressor(DotProduct(1e3, "fixed"), alpha=noise).fit(rows, np.zeros(len(rows)))
    return process.predict(queries, return_cov=True)[1]


@pytest.mark.parametrize("largest_in_float64", [1024, 3], ids=["NumPy", "SciPy"])
@pytest.mark.parametrize(("examples", "copies", "width"), [(9, 1, 20), (30, 1, 5), (6, 3, 40), (12, 2, 7)])
def test_ridge_with_every_example_and_its_copies_really_left_out(
    monkeypatch, examples, copies, width, largest_in_float64
):
    monkeypatch.setattr("fewsight.methods.ridge.LARGEST_IN_FLOAT64", largest_in_float64)
    random = np.random.default_rng(0)
    targets = np.eye(3)[np.arange(examples) % 3][:, None].repeat(copies, 1)
    queries, design = random.normal(size=(4, width)), random.normal(size=(examples, copies, width))
    design -= design.mean((0, 1))
    ridge, noise = Ridge(design, 0.7), 0.7 * copies

    def reference(kept):
        rows = design[kept].reshape(-1, width)
        return rows, Reference(noise).fit(rows, targets[kept].reshape(-1, 3))

    rows, whole = reference(np.arange(examples))
    (weights, intercept), uncertainty = ridge.fit(targets), ridge.uncertainty
    assert uncertainty.is_dual == (examples * copies <= width)
    np.testing.assert_allclose(queries @ weights + intercept, whole.predict(queries), atol=1e-8)
    np.testing.assert_allclose(
        (targets - ridge.residuals(targets)).reshape(-1, 3), whole.predict(rows), atol=1e-8
    )
    np.testing.assert_allclose(uncertainty.covariance(queries), variance_of(rows, queries, noise), atol=1e-4)
    np.testing.assert_allclose(uncertainty.variance(queries), uncertainty.covariance(queries).diagonal())
    for left_out, (original, *_) in enumerate(design):
        rows, without = reference(np.arange(examples) != left_out)
        np.testing.assert_allclose(
            ridge.held_out(targets)[left_out], without.predict([original])[0], atol=1e-8
        )
        assert ridge.held_out_variance[left_out] == pytest.approx(
            variance_of(rows, [original], noise).item(), abs=1e-4
        )


@pytest.mark.parametrize(("copies", "width"), [(1, 30), (1, 4), (2, 40), (2, 5)])
def test_ridge_with_every_group_weighing_one_and_really_left_out(copies, width):
    random, groups = np.random.default_rng(0), Groups(np.array([5, 1, 5, 2, 3, 3, 5, 4, 1, 0, 6]))
    targets = np.eye(3)[groups.numbers % 3][:, None].repeat(copies, 1)
    design = random.normal(size=(len(targets), copies, width))
    design -= groups.mean(design).mean(0)
    ridge, weights = Ridge(design, 0.7, groups), groups.weights.repeat(copies)
    rows, numbers = design.reshape(-1, width), groups.numbers.repeat(copies)

    whole = Reference(0.7 * copies).fit(rows, targets.reshape(-1, 3), weights)
    np.testing.assert_allclose(ridge.fit(targets)[0], whole.coef_.T, atol=1e-5)
    np.testing.assert_allclose(
        (targets - ridge.residuals(targets))[:, 0], whole.predict(design[:, 0]), atol=1e-5
    )
    for example, (original, *_) in enumerate(design):
        kept = numbers != groups.numbers[example]
        without = Reference(0.7 * copies).fit(rows[kept], targets.reshape(-1, 3)[kept], weights[kept])
        np.testing.assert_allclose(
            ridge.held_out(targets)[example], without.predict([original])[0], atol=1e-5
        )
        variance = variance_of(rows[kept], [original], 0.7 * copies / weights[kept].astype(float)).item()
        assert ridge.held_out_variance[example] == pytest.approx(variance, abs=1e-3)


@pytest.mark.parametrize("width", [40, 1030, 1200])
def test_a_large_ridge_stays_accurate_in_float32(width):
    random = np.random.default_rng(0)
    rows = random.normal(size=(1100, 20)) @ random.normal(size=(20, width)) + random.normal(
        size=(1100, width)
    )
    rows = (rows - rows.mean(0)) / rows.var(0).sum() ** 0.5
    targets = np.eye(3)[rows[:, :3].argmax(1)]
    ridge = Ridge(rows[:, None].astype(np.float32), 0.1)
    weights, intercept = ridge.fit(targets[:, None])
    whole, without_first = (Reference(0.1).fit(rows[start:], targets[start:]) for start in (0, 1))
    np.testing.assert_allclose(rows @ weights + intercept, whole.predict(rows), atol=1e-3)
    np.testing.assert_allclose(
        ridge.held_out(targets[:, None])[:1], without_first.predict(rows[:1]), atol=1e-3
    )


def examples_with_signal_in(descriptor, each=6, copies=1):
    random, labels, names = np.random.default_rng(0), np.arange(4 * each) % 4, auto.ONE_BACKBONE.descriptors
    features = random.normal(size=(len(labels), copies, len(names), 32))
    features[:, :, names.index(descriptor)] += 3 * random.normal(size=(4, 1, 32))[labels]
    return np.exp(features / 4), labels


def blend_of(features, labels):
    named = dict(zip(auto.ONE_BACKBONE.descriptors, np.moveaxis(features, 2, 0), strict=True))
    return auto.Blend(normalised(named), labels, auto.ONE_BACKBONE)


@pytest.mark.parametrize("each", [6, 200])  # the larger is chosen from a sample
@pytest.mark.parametrize(
    ("descriptor", "ignored"), [("pooled", "peaked deviation"), ("peaked deviation", "pooled")]
)
def test_the_examples_choose_the_view(descriptor, ignored, each):
    blend = blend_of(*examples_with_signal_in(descriptor, each))
    shares = {name: scale**2 * blend.spreads[name] for name, scale in blend.feature_map.scales.items()}
    assert shares[descriptor] > 0.3
    assert shares[ignored] < 0.01


def test_copies_are_kept_only_as_far_as_they_help():
    features, labels = examples_with_signal_in("pooled", each=3, copies=4)
    assert blend_of(features, labels).values["pooled"].shape[1] == 4
    features[:, 2:] = np.roll(features[:, 2:], 1, axis=0)  # turned, each looks like another class
    assert blend_of(features, labels).values["pooled"].shape[1] == 2
