"""Models in transformers format give the tokens that the transformers library gives."""

import json

import pytest
import torch
import transformers
from tiny import randomise

from fewsight.encoder.backbone import find_backbone
from fewsight.encoder.vit import load_network
from fewsight.errors import FewsightError

IMAGES = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "patch_size": 56}


def write(folder, model_class, **settings):
    model_class = getattr(transformers, model_class)
    model = randomise(model_class(model_class.config_class(**SIZES, **settings)))
    model.save_pretrained(folder)
    return model.base_model


@torch.inference_mode()
def largest_difference(name, reference):
    tokens = load_network(find_backbone(name)).vit.forward_features(IMAGES)
    options = {}
    if reference.config.model_type == "vit_mae":
        # MAE orders its patches by this noise, even when it hides none.
        options["noise"] = torch.arange(tokens.shape[1] - 1.0)[None]
    return (tokens - reference(IMAGES, **options).last_hidden_state).abs().max().item()


@pytest.mark.parametrize(
    ("name", "settings"), [("facebook/dinov2-small", {}), ("facebook/vit-mae-base", {"mask_ratio": 0.0})]
)
def test_released_models(name, settings):
    reference = transformers.AutoModel.from_pretrained(find_backbone(name).weights.parent, **settings)
    assert largest_difference(name, reference) < 1e-3


@pytest.mark.parametrize(
    ("model_class", "settings"),
    [
        ("ViTModel", {"intermediate_size": 50, "layer_norm_eps": 0.1, "hidden_act": "gelu_new"}),
        ("ViTForImageClassification", {"intermediate_size": 64, "qkv_bias": False}),
        (
            "ViTMAEForPreTraining",
            {"intermediate_size": 64, "mask_ratio": 0.0, "decoder_num_hidden_layers": 1},
        ),
        ("Dinov2ForImageClassification", {"image_size": 392}),
        ("Dinov2Model", {"use_swiglu_ffn": True}),
        ("Dinov2WithRegistersModel", {"image_size": 392, "num_register_tokens": 3}),
    ],
)
def test_tiny_models(tmp_path, model_class, settings):
    assert largest_difference(tmp_path, write(tmp_path, model_class, **settings)) < 1e-4


def test_statistics_come_from_the_preprocessor_and_are_hashed(tmp_path):
    write(tmp_path, "ViTModel")
    before = find_backbone(tmp_path)
    statistics = {"image_mean": [0.5, 0.5, 0.5], "image_std": [0.1, 0.2, 0.3]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(statistics))
    after = find_backbone(tmp_path)
    assert load_network(after)[1:3] == ((0.5, 0.5, 0.5), (0.1, 0.2, 0.3))
    assert after.sha256 != before.sha256


def test_weights_without_their_config_are_refused(tmp_path):
    write(tmp_path, "ViTModel")
    (tmp_path / "config.json").unlink()
    with pytest.raises(FewsightError, match=r"transformers format.*config\.json"):
        load_network(find_backbone(tmp_path))
