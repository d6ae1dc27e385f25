"""Single files, written here in the layouts that each project's code saves."""

import argparse
import math
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import SwiGLUPacked
from tiny import random_vit

from fewsight.encoder.backbone import find_backbone
from fewsight.encoder.vit import load_network
from fewsight.errors import FewsightError

SIZES = {"embed_dim": 128, "num_heads": 2, "depth": 2, "patch_size": 16, "img_size": 64}
IMAGES = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
VIT = random_vit(**SIZES)
STATE = dict(VIT.state_dict())
SPARE = torch.zeros(3)


def prefixed(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


def load(path, contents=None):
    if contents is not None:
        torch.save(contents, path)
    return load_network(find_backbone(path), size=64)


def assert_same_tokens(network, vit=VIT):
    torch.testing.assert_close(network.vit.forward_features(IMAGES), vit.forward_features(IMAGES))


LAYOUTS = {
    "full_ibot.pth": {
        "teacher": prefixed("backbone.", STATE) | {"head.mlp.0.weight": SPARE},
        "student": prefixed("module.backbone.", random_vit(seed=1, **SIZES).state_dict()),
        "optimizer": {"param_groups": [{"lr": np.float64(1e-6)}]},
        "args": argparse.Namespace(arch="vit_small"),
    },
    "ibot_teacher.pth": {"state_dict": STATE | {"masked_embed": SPARE, "head.last_layer.weight_g": SPARE}},
    "dino.pth": STATE,
    "parallel.pt": prefixed("module.", STATE),
    "mae.pth": {"model": STATE | {"mask_token": SPARE, "decoder_blocks.0.attn.qkv.weight": SPARE}},
    "cpea.pth": {"params": prefixed("module.encoder.", STATE)},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_give_the_saved_model(tmp_path, name):
    network = load(tmp_path / name, LAYOUTS[name])
    assert_same_tokens(network)
    assert network[1:4] == (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, None)


def test_imaformer_brings_its_own_statistics(tmp_path):
    contents = {"state_dict": STATE, "epoch_index": 3, "arch": "vit", "best_prec1": np.float64(80)}
    network = load(tmp_path / "model_best.pth.tar", contents)
    assert_same_tokens(network)
    assert (network.mean, network.std) == ((0.472, 0.453, 0.410), (0.277, 0.268, 0.285))


def test_files_written_under_numpy_1_load(tmp_path):
    torch.save({"params": STATE, "val_acc": np.float64(0.8)}, tmp_path / "new.pth")
    with zipfile.ZipFile(tmp_path / "new.pth") as new, zipfile.ZipFile(tmp_path / "old.pth", "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core.", b"numpy.core."))
    assert b"numpy.core.multiarray" in (tmp_path / "old.pth").read_bytes()
    assert_same_tokens(load(tmp_path / "old.pth"))


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"init_values": 1.0, "no_embed_class": True},
        {"reg_tokens": 4, "no_embed_class": True},
        {"reg_tokens": 4},
        {"qkv_bias": False, "mlp_ratio": 2.7},
        {"mlp_layer": SwiGLUPacked, "act_layer": "silu"},
    ],
)
def test_architecture_is_read_from_shapes(tmp_path, variant):
    vit = random_vit(**SIZES, **variant)
    save_file(vit.state_dict(), tmp_path / "bare.safetensors")
    assert_same_tokens(load(tmp_path / "bare.safetensors"), vit)


def test_a_file_with_no_final_norm_is_refused(tmp_path):
    with pytest.raises(FewsightError, match="no final norm"):
        load(tmp_path / "averaged.pth", random_vit(**SIZES, global_pool="avg").state_dict())


def test_original_dinov2_with_registers(tmp_path):
    vit = random_vit(**SIZES, init_values=1.0, reg_tokens=4, no_embed_class=True)
    state = dict(vit.state_dict(), mask_token=SPARE)
    cls_position = torch.linspace(-1, 1, 128).view(1, 1, 128)
    state["register_tokens"] = state.pop("reg_token")
    state["cls_token"] = state["cls_token"] - cls_position
    state["pos_embed"] = torch.cat([cls_position, state["pos_embed"]], dim=1)
    assert_same_tokens(load(tmp_path / "dinov2.pth", state), vit)


def test_half_precision_becomes_float32(tmp_path):
    network = load(tmp_path / "half.pth", {key: tensor.half() for key, tensor in STATE.items()})
    assert {parameter.dtype for parameter in network.vit.parameters()} == {torch.float32}


def test_a_loaded_model_does_not_depend_on_its_file(tmp_path):
    path = tmp_path / "bare.safetensors"
    save_file(STATE, path)
    network = load(path)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert_same_tokens(network)


@pytest.mark.parametrize("tau", [0.05, np.float64(0.05), torch.nn.Parameter(torch.tensor([0.05]))])
def test_fewture_temperature(tmp_path, tau):
    head = load(tmp_path / "meta_best.pth", {"params": STATE, "temp_sim": tau}).head
    assert head.method == "fewture"
    torch.testing.assert_close(head.state, {"log_temperature": torch.tensor(math.log(0.05))})


def test_cpea_head_is_found_from_either_file_and_is_hashed(tmp_path):
    encoder, head_file = tmp_path / "max_acc.pth", tmp_path / "max_acc_dense_predict.pth"
    layers = ["fc1.fc1", "fc1.fc2", "fc_norm1", "fc2.fc1", "fc2.fc2"]
    renamed = ["adapter.fc1", "adapter.fc2", "adapter_norm", "scorer.fc1", "scorer.fc2"]

    def numbered(names):
        keys = [f"{name}.{part}" for name in names for part in ("weight", "bias")]
        return {key: torch.tensor([float(number)]) for number, key in enumerate(keys)}

    torch.save(LAYOUTS["cpea.pth"], encoder)
    without_head = find_backbone(encoder).sha256
    torch.save({"params": numbered(layers)}, head_file)
    assert find_backbone(head_file).sha256 == find_backbone(encoder).sha256 != without_head
    for path in (encoder, head_file):
        network = load(path)
        assert_same_tokens(network)
        assert network.head.method == "cpea"
        torch.testing.assert_close(network.head.state, numbered(renamed))

    with pytest.raises(FewsightError, match="not CPEA's head"):
        load(head_file, {"params": numbered(layers[1:])})
    encoder.unlink()
    with pytest.raises(FewsightError, match=r"Put max_acc\.pth beside it"):
        load(head_file)


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_code_is_never_run(tmp_path, zipped):
    marker = tmp_path / "marker"

    class WritesMarker:
        def __reduce__(self):
            return Path.touch, (marker,)

    path = tmp_path / "code.pth"
    torch.save({"model": STATE, "args": WritesMarker()}, path, _use_new_zipfile_serialization=zipped)
    with pytest.raises(FewsightError, match="runs no pickled code"):
        load(path)
    assert not marker.exists()


@pytest.mark.parametrize(("name", "save"), [("a.pth", torch.save), ("a.safetensors", save_file)])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda _: b"<html>Sign in</html>", lambda data: data[:-999]]
)
def test_damaged_files_are_refused(tmp_path, name, save, damage):
    path = tmp_path / name
    save(STATE, path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FewsightError, match="damaged"):
        load(path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([SPARE], "holds a list"),
        ({"conv1.weight": SPARE}, "not a plain ViT"),
        (prefixed("unknown.", STATE), "not a plain ViT"),
        ({key: STATE[key] for key in STATE if key != "cls_token"}, "cls_token"),
        ({key: STATE[key] for key in STATE if key != "norm.bias"}, "missing: norm.bias"),
        (STATE | {"dist_token": SPARE}, "unexpected: dist_token"),
        (STATE | {"norm.bias": SPARE}, "wrong shape: norm.bias"),
        (STATE | {"pos_embed": torch.zeros(1, 13, 128)}, "position"),
        (STATE | {"norm.bias": torch.full([128], math.nan)}, "NaN"),
        ({"params": STATE, "temp_sim": -1.0}, "temp_sim"),
        (random_vit(embed_dim=32, num_heads=2, depth=1).state_dict(), "attention heads"),
    ],
)
def test_loading_is_strict(tmp_path, contents, message):
    with pytest.raises(FewsightError, match=message):
        load(tmp_path / "odd.pth", contents)
