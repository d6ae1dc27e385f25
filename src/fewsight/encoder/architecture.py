"""Which ViT the weights belong to: as timm's registry or a config.json states, or as their shapes imply."""

import difflib
import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import LayerNorm, PatchEmbed, SwiGLUPacked
from timm.models import PretrainedCfg, get_pretrained_cfg, is_model_in_modules, model_entrypoint
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor

from fewsight.encoder.model_files import read_settings
from fewsight.encoder.transformers_format import (
    SIGLIP_STATISTICS,
    is_siglip,
    timm_arguments,
    transformers_statistics,
)
from fewsight.errors import FewsightError

GENERIC_VIT = "vit_base_patch16_224"  # sets only sizes, all of which the arguments override
SIXTEEN_HEAD_WIDTHS = (1280, 1408, 1664)  # ViT-H, g and G; other ViTs have a head for each 64 channels


class Architecture(NamedTuple):
    """A ViT's timm model, arguments and pixel statistics.

    Plain data, as it is hashed. Among the arguments, `norm_eps` and `swiglu` stand for layers.
    """

    model: str  # in timm's registry, without a tag
    arguments: dict[str, Any]
    mean: tuple[float, ...] = IMAGENET_DEFAULT_MEAN
    std: tuple[float, ...] = IMAGENET_DEFAULT_STD
    antialias: bool = True  # when position embeddings are resampled


def registered_model(name: str) -> PretrainedCfg:
    """Look up timm's record of pretrained weights. A name without a tag means the default weights."""
    known = timm.list_pretrained()
    registered = get_pretrained_cfg(name) if name in known or "." not in name else None
    if registered is None or not registered.has_weights:
        nearest = difflib.get_close_matches(name, known, n=1)
        hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
        raise FewsightError(
            f"The backbone '{name}' is not a file, a folder or a pretrained timm model.{hint}"
        )
    return registered


def stated_architecture(source: str | Path, preprocessor: Path | None = None) -> Architecture:
    """Read the architecture from a timm name or a config.json, refusing what is not a plain ViT."""
    if isinstance(source, Path):
        architecture = _from_config(source, preprocessor)
    else:
        registered = registered_model(source)
        architecture = Architecture(source.partition(".")[0], {}, registered.mean, registered.std)
    empty_vit(architecture)
    return architecture


def stated_flaw(source: str | Path) -> str | None:
    """Say why the model of a timm name or a config.json runs but gives poor features, if it does."""
    architecture = stated_architecture(source)
    if isinstance(source, str):
        tag = registered_model(source).tag
        if variant := _quick_gelu_variant(architecture.model, tag):
            return f"{source} was trained with QuickGELU. Use the backbone {variant}.{tag}."
    elif "architecture" in (settings := read_settings(source)) and "act_layer" not in architecture.arguments:
        tag = settings.get("pretrained_cfg", settings).get("tag")
        if variant := _quick_gelu_variant(architecture.model, tag):
            return f'These weights need QuickGELU. In {source}, set "architecture" to "{variant}".'
    return norm_flaw(architecture)


def norm_flaw(architecture: Architecture) -> str | None:
    """Say that the model lacks a final norm, if it does."""
    if not isinstance(empty_vit(architecture).norm, torch.nn.Identity):
        return None
    return (
        "The backbone has no final norm on its tokens, which fewsight needs. Models that were tuned to "
        "average their patches lack it. Use the weights from before that tuning, or DINOv2."
    )


def _quick_gelu_variant(model: str, tag: str | None) -> str | None:
    """Name the right model for CLIP weights that timm also offers with the wrong activation."""
    variant = model.replace("_clip_", "_clip_quickgelu_")
    return variant if variant != model and f"{variant}.{tag}" in timm.list_pretrained() else None


def _from_config(config: Path, preprocessor: Path | None) -> Architecture:
    settings = read_settings(config)
    antialias = True
    try:
        if "architecture" in settings:
            model, arguments = str(settings["architecture"]), dict(settings.get("model_args") or {})
            if settings.get("global_pool"):
                arguments.setdefault("global_pool", settings["global_pool"])
            statistics = settings.get("pretrained_cfg", settings)  # older files are flat
        else:
            model, arguments = GENERIC_VIT, timm_arguments(settings)
            statistics = transformers_statistics(read_settings(preprocessor)) if preprocessor else {}
            if is_siglip(settings):
                statistics = SIGLIP_STATISTICS | statistics
            antialias = settings["model_type"] == "dinov2_with_registers"  # as transformers does
        mean = tuple(map(float, statistics.get("mean", IMAGENET_DEFAULT_MEAN)))
        std = tuple(map(float, statistics.get("std", IMAGENET_DEFAULT_STD)))
    except FewsightError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        raise FewsightError(f"{config} has a missing or invalid setting: {error}") from error
    if len(mean) != 3 or len(std) != 3 or min(std) <= 0:
        raise FewsightError(f"The model in {config.parent} needs three means and three positive deviations.")
    return Architecture(model, arguments, mean, std, antialias)


def implied_architecture(state: Mapping[str, Tensor]) -> Architecture:
    """Read the architecture off the shapes of weights that have timm's names."""
    try:
        width, _, patch, _ = state["patch_embed.proj.weight"].shape
        _, positions, _ = state["pos_embed"].shape
        _, registers, _ = state["reg_token"].shape if "reg_token" in state else (1, 0, width)
        _, _, _ = state["cls_token"].shape
        hidden, _ = state["blocks.0.mlp.fc1.weight"].shape
        _, hidden_after_gate = state["blocks.0.mlp.fc2.weight"].shape
    except (KeyError, ValueError) as error:
        raise FewsightError(
            f"It is not a plain ViT with a CLS token (missing or misshapen: {error})."
        ) from error
    if width % 64:
        raise FewsightError(
            f"The number of attention heads cannot be told from a width of {width}. "
            "Give a folder with model.safetensors and config.json instead."
        )
    arguments = {
        "patch_size": patch,
        "embed_dim": width,
        "depth": sum(key.startswith("blocks.") and key.endswith(".attn.qkv.weight") for key in state),
        "num_heads": 16 if width in SIXTEEN_HEAD_WIDTHS else width // 64,
        "mlp_ratio": (hidden + 0.5) / width,  # timm rounds width * ratio down
        "swiglu": hidden == 2 * hidden_after_gate,
        "qkv_bias": "blocks.0.attn.qkv.bias" in state,
        "init_values": 1.0 if "blocks.0.ls1.gamma" in state else None,
        "reg_tokens": registers,
        "no_embed_class": round(positions**0.5) ** 2 == positions,  # a square grid and nothing else
        "global_pool": "avg" if "fc_norm.weight" in state else "token",
    }
    return Architecture(GENERIC_VIT, arguments)


def settings_beyond_weights(architecture: Architecture) -> list[str]:
    """List what must be hashed besides the weights: nothing, if a bare copy would load the same way."""

    def traits(architecture: Architecture) -> tuple[object, ...]:
        vit = empty_vit(architecture)
        layers = repr(vit), vit.get_submodule("blocks.0.attn").num_heads
        return layers, architecture.mean, architecture.std, position_resampling(architecture)

    try:
        implied = traits(implied_architecture(empty_vit(architecture).state_dict()))
    except FewsightError:
        implied = None
    return [] if implied == traits(architecture) else [json.dumps(architecture, sort_keys=True)]


def position_resampling(architecture: Architecture) -> dict[str, Any]:
    if "flexi" in architecture.model:  # as timm does
        return {"interpolation": "bilinear", "antialias": False}
    return {"interpolation": "bicubic", "antialias": architecture.antialias}


def empty_vit(architecture: Architecture, size: int = 224) -> VisionTransformer:
    """Build the ViT on the meta device, which fills no memory and uses no random numbers."""
    not_plain = FewsightError(
        f"{architecture.model} is not a plain ViT with learned positions and a CLS token or an attention "
        "pool, which fewsight needs. DINOv2, DINO, MAE, DeiT III and SigLIP models are."
    )
    # RADIO is in timm's ViT module, but has several CLS tokens and its own rules for positions.
    if (
        not is_model_in_modules(architecture.model, ["vision_transformer", "deit"])
        or "radio" in architecture.model
    ):
        raise not_plain
    arguments = architecture.arguments.copy()
    arguments.update(img_size=size, num_classes=0, weight_init="skip")
    if eps := arguments.pop("norm_eps", None):
        arguments["norm_layer"] = partial(LayerNorm, eps=eps)
    if "siglip" in architecture.model:  # as it was trained, though timm gives some of them the exact GELU
        arguments.setdefault("act_layer", "gelu_tanh")
    if arguments.pop("swiglu", False):
        arguments |= {"mlp_layer": SwiGLUPacked, "act_layer": "silu"}
    try:
        with torch.device("meta"):
            vit = model_entrypoint(architecture.model)(pretrained=False, **arguments)
    except (AssertionError, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise FewsightError(f"The backbone's settings do not describe a valid ViT: {error}") from error
    if not _is_plain(vit):
        raise not_plain
    if vit.patch_embed.proj.in_channels != 3:
        raise FewsightError(f"The backbone takes {vit.patch_embed.proj.in_channels} channels, not RGB.")
    if vit.patch_embed.num_patches < 1:
        raise FewsightError(f"An image size of {size} px is smaller than one of the backbone's patches.")
    return vit


def _is_plain(model: torch.nn.Module) -> bool:
    return (
        type(model) is VisionTransformer
        and type(model.patch_embed) is PatchEmbed
        and {type(block) for block in model.blocks} == {Block}
        and (model.has_class_token or (model.global_pool == "map" and not model.num_prefix_tokens))
        and model.pos_embed is not None
    )
