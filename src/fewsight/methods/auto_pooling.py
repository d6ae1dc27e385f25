"""The part of `auto` that is compiled with the ViT: a few pooled descriptors of each image."""

from typing import Any

import torch
from torch import Tensor

from fewsight.encoder.tokens import Trunk, final_norm


def pool(trunk: Trunk) -> Tensor:
    """(B, 8, D), in the order of `auto.DESCRIPTORS`."""
    vit, depth = trunk.vit, trunk.depth
    last, middle, late = (final_norm(vit, trunk.at(at)) for at in (depth, depth // 2, 3 * depth // 4))
    attended = cls_attention(trunk)
    even, peaked = torch.ones_like(attended), (attended * attended.shape[1]).square()
    means = [tokens.patches.mean(1) for tokens in (last, late, middle)]
    spread = ((middle, even), (middle, attended), (last, attended), (last, peaked))
    return torch.stack([last.cls, *means, *(_deviation(t.patches, weights) for t, weights in spread)], 1)


def cls_attention(trunk: Trunk) -> Tensor:
    """Where the CLS token looks in the last block, as a mean over the heads: (B, M)."""
    block: Any = trunk.vit.blocks[-1]  # torch types every attribute of a module as a tensor or a module
    attention, tokens = block.attn, trunk.at(trunk.depth - 1)
    normed = block.norm1(tokens.sequence)
    weights = attention.qkv.weight.chunk(3)
    biases = (None, None) if attention.qkv.bias is None else attention.qkv.bias.chunk(3)
    query, keys = (
        torch.nn.functional.linear(rows, weight, bias)
        .unflatten(-1, (attention.num_heads, -1))
        .transpose(1, 2)
        for rows, weight, bias in zip((normed[:, :1], normed), weights, biases, strict=False)
    )  # (B, H, 1 or T, D / H)
    logits = attention.q_norm(query) @ attention.k_norm(keys).transpose(2, 3) * attention.scale
    return logits.softmax(-1)[:, :, 0, tokens.prefix :].mean(1)


def _deviation(patches: Tensor, weights: Tensor) -> Tensor:
    """Of each channel: (B, M, D) and (B, M) to (B, D)."""
    shares = (weights / weights.sum(1, keepdim=True))[:, None]
    return (shares @ (patches - shares @ patches).square())[:, 0].sqrt()
