"""The transformers library's ViT, ViTMAE, DINOv2 and SigLIP files, translated into timm's terms."""

import re
from typing import Any

import torch
from torch import Tensor

from fewsight.errors import FewsightError, check_name

MODEL_TYPES = ("vit", "vit_mae", "dinov2", "dinov2_with_registers", "siglip", "siglip_vision_model")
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

SIGLIP_TEXT = "text_model."
SIGLIP_NOT_VISION = (SIGLIP_TEXT, "logit_scale", "logit_bias")
SIGLIP_DEFAULTS = {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6}
SIGLIP_STATISTICS = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
# For both of its sides.
SIGLIP_RENAMES = (
    (r"^(vision|text)_model\.", ""),
    (r"^embeddings\.position_embedding\.weight", "pos_embed"),
    (r"^embeddings\.patch_embedding", "patch_embed.proj"),
    (r"^(post_layernorm|final_layer_norm)", "norm"),
    (r"^encoder\.layers\.", "blocks."),
    (r"layer_norm(\d)", r"norm\1"),
    (r"self_attn\.q_proj", "attn.query"),
    (r"self_attn\.k_proj", "attn.key"),
    (r"self_attn\.v_proj", "attn.value"),
    (r"self_attn\.out_proj", "attn.proj"),
    (r"^head\.probe", "attn_pool.latent"),
    (r"^head\.attention\.out_proj", "attn_pool.proj"),
    (r"^head\.attention\.", "attn_pool."),
    (r"^head\.layernorm", "attn_pool.norm"),
    (r"^head\.mlp", "attn_pool.mlp"),
)


def is_siglip(config: dict[str, Any]) -> bool:
    return config.get("model_type") in ("siglip", "siglip_vision_model")


def timm_arguments(config: dict[str, Any]) -> dict[str, Any]:
    """Translate a config into arguments for timm's ViT, with transformers' defaults for the rest."""
    model_type = config["model_type"]
    if model_type not in MODEL_TYPES:
        raise FewsightError(
            f"A '{model_type}' model is not a plain ViT that fewsight can read. "
            f"In transformers format it reads: {', '.join(MODEL_TYPES)}."
        )
    if is_siglip(config):
        vision = siglip_arguments(config.get("vision_config") or config)
        return vision | {"class_token": False, "global_pool": "map"}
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


def siglip_arguments(side: dict[str, Any]) -> dict[str, Any]:
    """Translate the settings of SigLIP's vision or text side into arguments for timm's ViT."""
    return timm_arguments(SIGLIP_DEFAULTS | side | {"model_type": "vit"})


def transformers_statistics(preprocessor: dict[str, Any]) -> dict[str, Any]:
    if not preprocessor.get("do_normalize", True):
        return {"mean": (0, 0, 0), "std": (1, 1, 1)}
    return {
        name: preprocessor[f"image_{name}"] for name in ("mean", "std") if f"image_{name}" in preprocessor
    }


def has_transformers_names(state: dict[str, Tensor]) -> bool:
    return _has_siglip_names(state) or any(key.endswith("embeddings.cls_token") for key in state)


def _has_siglip_names(state: dict[str, Tensor]) -> bool:
    return any(key.endswith("embeddings.position_embedding.weight") for key in state)


def to_timm_names(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Move the tensors out of `state` into timm's layout, so that the joined ones are not held twice."""
    renamed, renames = {}, SIGLIP_RENAMES if _has_siglip_names(state) else RENAMES
    for original in list(state):
        key, tensor = original, state.pop(original)
        for pattern, replacement in renames:
            key = re.sub(pattern, replacement, key)
        if not key.startswith(NOT_THE_ENCODER):
            renamed[key] = tensor
    for query in [key for key in renamed if ".attn.query." in key]:
        parts = [query.replace("query", part) for part in ("query", "key", "value")]
        # An incomplete trio keeps its names, and strict loading then reports it.
        if all(part in renamed and renamed[part].shape == renamed[query].shape for part in parts):
            renamed[query.replace("query", "qkv")] = torch.cat([renamed.pop(part) for part in parts])
    for part in ("weight", "bias"):
        if (joined := renamed.pop(f"attn_pool.in_proj_{part}", None)) is not None:
            query_and_rest = map(torch.clone, joined.tensor_split([len(joined) // 3]))
            renamed[f"attn_pool.q.{part}"], renamed[f"attn_pool.kv.{part}"] = query_and_rest
    if "pos_embed" in renamed and renamed["pos_embed"].ndim == 2:
        renamed["pos_embed"] = renamed["pos_embed"][None]  # (1, T, D)
    return renamed
