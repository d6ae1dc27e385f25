"""The transformers library's ViT, ViTMAE and DINOv2 files, restated in timm's terms."""

import re
from typing import Any

import torch
from torch import Tensor

from fewsight.errors import FewsightError, check_name

MODEL_TYPES = ("vit", "vit_mae", "dinov2", "dinov2_with_registers")
ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "relu": "relu"}

# Applied in order to each name.
RENAMES = (
    (r"^(vit|dinov2|dinov2_with_registers)\.", ""),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^embeddings\.", ""),
    (r"^layernorm\.", "norm."),
    (r"^encoder\.layer\.", "blocks."),
    (r"attention\.attention\.", "attn."),
    (r"attention\.output\.dense", "attn.proj"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"intermediate\.dense|mlp\.weights_in", "mlp.fc1"),
    (r"output\.dense|mlp\.weights_out", "mlp.fc2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
)
NOT_THE_ENCODER = ("pooler.", "classifier.", "decoder.")


def timm_arguments(config: dict[str, Any]) -> dict[str, Any]:
    """Arguments for timm's ViT. A setting that config.json leaves out takes transformers' default."""
    model_type = config["model_type"]
    if model_type not in MODEL_TYPES:
        raise FewsightError(
            f"A '{model_type}' model is not a plain ViT with a CLS token that fewsight can read. "
            f"In transformers format it reads: {', '.join(MODEL_TYPES)}."
        )
    activation = config.get("hidden_act", "gelu")
    check_name("activation", activation, ACTIVATIONS)
    is_dinov2 = model_type.startswith("dinov2")
    width = config.get("hidden_size", 768)
    swiglu = config.get("use_swiglu_ffn", False)
    hidden = int(width * config.get("mlp_ratio", 4)) if is_dinov2 else config.get("intermediate_size", 3072)
    if swiglu:
        hidden = 2 * ((int(hidden * 2 / 3) + 7) // 8 * 8)  # gate and value, each padded to a multiple of 8
    registers = config.get("num_register_tokens", 4) if model_type == "dinov2_with_registers" else 0
    return {
        "patch_size": config.get("patch_size", 14 if model_type == "dinov2" else 16),
        "in_chans": config.get("num_channels", 3),
        "embed_dim": width,
        "depth": config.get("num_hidden_layers", 12),
        "num_heads": config.get("num_attention_heads", 12),
        "mlp_ratio": (hidden + 0.5) / width,  # timm rounds width * ratio down
        "swiglu": swiglu,
        "act_layer": ACTIVATIONS[activation],
        "qkv_bias": config.get("qkv_bias", True),
        "norm_eps": float(config.get("layer_norm_eps", 1e-6 if is_dinov2 else 1e-12)),
        "init_values": 1.0 if is_dinov2 else None,
        "reg_tokens": registers,
        "no_embed_class": registers > 0,
    }


def transformers_statistics(preprocessor: dict[str, Any]) -> dict[str, Any]:
    if not preprocessor.get("do_normalize", True):
        return {"mean": (0, 0, 0), "std": (1, 1, 1)}
    return {
        name: preprocessor[f"image_{name}"] for name in ("mean", "std") if f"image_{name}" in preprocessor
    }


def has_transformers_names(state: dict[str, Tensor]) -> bool:
    return any(key.endswith("embeddings.cls_token") for key in state)


def to_timm_names(state: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for key, tensor in state.items():
        for pattern, replacement in RENAMES:
            key = re.sub(pattern, replacement, key)
        if not key.startswith(NOT_THE_ENCODER):
            renamed[key] = tensor
    for query in [key for key in renamed if ".attn.query." in key]:
        parts = [query.replace("query", part) for part in ("query", "key", "value")]
        # An incomplete trio keeps its names, and strict loading then reports it.
        if all(part in renamed and renamed[part].shape == renamed[query].shape for part in parts):
            renamed[query.replace("query", "qkv")] = torch.cat([renamed.pop(part) for part in parts])
    return renamed
