"""A miniature random ViT that stands in for real weights."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from timm.models.vision_transformer import VisionTransformer


def randomise(model, seed=0):
    """Give every parameter a value that matters, so that leaving one out changes the output."""
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        if name.endswith(("gamma", "lambda1")):
            parameter.data = 0.5 + 0.1 * noise
        elif name.endswith("weight"):
            parameter.data = 1 + 0.1 * noise if noise.ndim == 1 else noise / noise[0].numel() ** 0.5
        else:
            parameter.data = (0.05 if name.endswith("bias") else 0.2) * noise
    return model.eval()


def random_vit(seed=0, **arguments):
    with torch.random.fork_rng(devices=[]):
        return randomise(VisionTransformer(num_classes=0, weight_init="skip", **arguments), seed)


def write_tiny_vit(folder, *, registers=2, layer_scale=True, depth=4, width=32, heads=2, patch=56, seed=0):
    """Write a ViT for 224 px into the folder, in timm's format, and return the folder."""
    arguments = {
        "patch_size": patch,
        "embed_dim": width,
        "depth": depth,
        "num_heads": heads,
        "reg_tokens": registers,
        "no_embed_class": registers > 0,
        "init_values": 1.0 if layer_scale else None,
    }
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(random_vit(seed, **arguments).state_dict(), folder / "model.safetensors")
    config = {"architecture": "vit_base_patch16_224", "model_args": arguments, "pretrained_cfg": {}}
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return folder
