"""Every fast form against the step-by-step one, in values and in gradients."""

import literal
import numpy as np
import pytest
import torch
from tiny import random_vit

from fewsight.encoder import find_backbone
from fewsight.encoder.graph import Graph
from fewsight.encoder.tokens import Trunk
from fewsight.encoder.vit import load_network
from fewsight.images import Preprocessing, load_pixels
from fewsight.methods import METHODS
from fewsight.methods.registry import method_class

FORMS = {
    "imaformer": literal.imaformer,
    "vanilla": literal.vanilla,
    "cpes": literal.cpes,
    "cpea": literal.cpea,
    "cpea+cpes": literal.cpea,
    "fewture": literal.fewture,
    "fewture+cpes": literal.fewture,
}
VITS = {
    "registers": {"reg_tokens": 2, "init_values": 1.0, "no_embed_class": True},
    "plain": {"qkv_bias": False},
}
CASES = [
    *((name, {}, True) for name in FORMS),
    ("imaformer", {"scale": 12.0}, False),
    ("imaformer", {"block": "added"}, True),
    *(("imaformer", {"block": block}, False) for block in (2, 3)),
    ("imaformer", {"block": 2, "pool": "queries"}, False),
    ("imaformer", {"block": 2, "pool": "examples"}, False),
    ("imaformer", {"pool": "queries"}, False),
    ("imaformer", {"block": "added", "pool": "examples"}, True),
    ("cpes", {}, False),
    ("cpes", {"adapter": True}, True),
    *(("cpes", {"m": m}, trained) for m in (0, 3, "all") for trained in (False, True)),
    *(("cpes", {"ranking": ranking}, True) for ranking in ("dot", "manhattan", "euclidean")),
    *(("cpes", {"depth": depth}, True) for depth in (1, 2)),
    ("fewture+cpes", {"m": "all", "steps": 3}, True),
    ("cpea+cpes", {"m": 5, "ranking": "dot"}, True),
]


def small_vit(kind="registers"):
    return random_vit(img_size=32, patch_size=8, embed_dim=24, depth=3, num_heads=3, **VITS[kind])


def both_forms(name, options, vit, support, labels, queries, trained):
    torch.manual_seed(0)
    method = method_class(name)(vit, **options)
    if trained:
        method.add_head()
    if options.get("adapter"):  # it starts at zero
        torch.nn.init.normal_(method.correction.weight, std=0.1)
    method.eval().requires_grad_(True)
    head = {"head": method.head_parameters()} if method.head_parameters() else {}
    features = [method.readout.read(Trunk.from_images(vit, images)) for images in (support, queries)]
    if name.startswith("fewture"):  # it numbers the images by their content
        order = features[0][:, 0].sum(1).argsort()
        support, literal_labels = support[order], labels[order]
    else:
        literal_labels = labels
    slow = FORMS[name](vit, support, literal_labels, queries, **method.options, **head)
    return method, method(features[0], labels, features[1]), slow


def test_every_method_has_a_literal_form():
    assert set(METHODS) == {*FORMS, "auto"}


@pytest.mark.parametrize(
    ("kind", "ways", "shots"), [("registers", 3, 2), ("plain", 3, 1), ("registers", 9, 1)]
)
@pytest.mark.parametrize(("name", "options", "trained"), CASES)
def test_values_and_gradients(name, options, trained, kind, ways, shots):
    images = torch.randn(ways * shots + 3, 3, 32, 32, generator=torch.Generator().manual_seed(1))
    labels = torch.arange(ways).repeat(shots)
    method, fast, slow = both_forms(name, options, small_vit(kind), images[3:], labels, images[:3], trained)
    assert slow.std(1).min() > 1e-5  # or the comparison would say nothing
    torch.testing.assert_close(fast, slow, atol=2e-5 * float(slow.detach().abs().max()), rtol=0)

    weights = torch.randn(fast.shape, generator=torch.Generator().manual_seed(2))
    gradients = [
        torch.autograd.grad((scores * weights).sum(), list(method.parameters()), materialize_grads=True)
        for scores in (fast, slow)
    ]
    ours, theirs = (torch.cat([gradient.flatten() for gradient in form]) for form in gradients)
    torch.testing.assert_close(ours, theirs, atol=2e-4 * float(theirs.abs().max()), rtol=0)


@pytest.mark.parametrize("name", ["imaformer", "cpes", "vanilla", "cpea"])
def test_uneven_classes(name):
    images = torch.randn(9, 3, 32, 32, generator=torch.Generator().manual_seed(1))
    labels = torch.tensor([2, 0, 2, 1, 2, 1, 2])
    _, fast, slow = both_forms(name, {}, small_vit(), images[2:], labels, images[:2], trained=True)
    torch.testing.assert_close(fast, slow, atol=1e-5, rtol=0)


def test_fewture_with_a_very_low_temperature():
    vit, labels = small_vit(), torch.tensor([0, 1, 0, 1])
    images = torch.randn(6, 3, 32, 32, generator=torch.Generator().manual_seed(1))
    method = method_class("fewture")(vit, steps=0)
    method.log_temperature.data.fill_(np.log(0.004))
    tokens = method.readout.read(Trunk.from_images(vit, images))
    slow = literal.fewture(vit, images[2:], labels, images[:2], method.head_parameters(), steps=0)
    torch.testing.assert_close(method(tokens[2:], labels, tokens[:2]), slow, atol=1e-3, rtol=0)


@pytest.mark.parametrize("backbone", ["vit_small_patch14_reg4_dinov2.lvd142m", "vit_small_patch16_224.dino"])
@pytest.mark.parametrize(("name", "trained"), [("imaformer", False), ("cpes", False)])
def test_real_weights_and_images(tasks, backbone, name, trained):
    network = load_network(find_backbone(backbone))
    paths = [
        path for folder in sorted((tasks / "birds").iterdir())[:2] for path in sorted(folder.iterdir())[:3]
    ]
    pixels = torch.from_numpy(np.stack([load_pixels(path, Preprocessing()) for path in paths]))
    images = Graph(network, []).normalised(pixels)
    with torch.no_grad():
        support, queries, labels = images[[0, 1, 3, 4]], images[[2, 5]], torch.tensor([0, 0, 1, 1])
        _, fast, slow = both_forms(name, {}, network.vit, support, labels, queries, trained)
    torch.testing.assert_close(fast, slow, atol=1e-4, rtol=0)


def test_a_neutral_added_block_scores_as_vanilla_does():
    vit, labels = small_vit(), torch.tensor([0, 1, 0, 1, 2])
    images = torch.randn(8, 3, 32, 32, generator=torch.Generator().manual_seed(1))
    method = method_class("imaformer")(vit, block="added")
    method.add_head(neutral=True)
    tokens = method.readout.read(Trunk.from_images(vit, images))
    expected = literal.vanilla(vit, images[3:], labels, images[:3])
    torch.testing.assert_close(method(tokens[3:], labels, tokens[:3]), expected, atol=1e-5, rtol=0)
