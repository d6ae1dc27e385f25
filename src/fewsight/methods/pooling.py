"""Compute descriptors from a ViT's tokens, in torch. This is compiled together with the ViT."""

from collections.abc import Sequence
from typing import Any, assert_never

import torch
from torch import Tensor

from fewsight.encoder.tokens import Trunk, final_norm
from fewsight.methods.descriptors import Descriptor


def pool(trunk: Trunk, descriptors: Sequence[Descriptor]) -> Tensor:
    """Stack these descriptors, as (B, descriptors, D)."""
    depths = {descriptor.depth for descriptor in descriptors}
    patches = {depth: final_norm(trunk.vit, trunk.at(int(depth * trunk.depth))).patches for depth in depths}
    attention = patch_attention(trunk)
    weights = [torch.ones_like(attention), attention, (attention * attention.shape[1]).square()]

    def pooled(descriptor: Descriptor) -> Tensor:
        tokens, weight = patches[descriptor.depth], weights[descriptor.attention]  # (B, M, D) and (B, M)
        shares = (weight / weight.sum(1, keepdim=True))[:, None]
        match descriptor.statistic:
            case "pooled":
                return trunk.pooled()
            case "mean":
                return (shares @ tokens)[:, 0] if descriptor.attention else tokens.mean(1)
            case "deviation":
                return (shares @ (tokens - shares @ tokens).square()).sqrt()[:, 0]
            case _:
                assert_never(descriptor.statistic)

    return torch.stack([pooled(descriptor) for descriptor in descriptors], 1)


def patch_attention(trunk: Trunk) -> Tensor:
    """Give the attention that each patch gets from the last CLS token or the attention pool, as (B, M).

    It is the mean over the heads.
    """
    vit: Any = trunk.vit  # torch types every attribute of a module as a tensor or a module
    if vit.has_class_token:
        layer = vit.blocks[-1].attn
        normed = vit.blocks[-1].norm1(trunk.at(trunk.depth - 1).sequence)
        query, keys = _projected(normed[:, :1], layer.qkv, 0, 3), _projected(normed, layer.qkv, 1, 3)
    else:
        layer = vit.attn_pool
        query = layer.q(layer.latent)
        keys = _projected(final_norm(vit, trunk.at(trunk.depth)).sequence, layer.kv, 0, 2)
    # (B, H, 1 or T, D / H)
    query, keys = (rows.unflatten(-1, (layer.num_heads, -1)).transpose(1, 2) for rows in (query, keys))
    logits = layer.q_norm(query) @ layer.k_norm(keys).transpose(2, 3) * layer.scale
    return logits.softmax(-1)[:, :, 0, vit.num_prefix_tokens :].mean(1)


def _projected(rows: Tensor, fused: torch.nn.Linear, part: int, parts: int) -> Tensor:
    """Apply one part of a layer that makes queries, keys and values together."""
    bias = None if fused.bias is None else fused.bias.chunk(parts)[part]
    return torch.nn.functional.linear(rows, fused.weight.chunk(parts)[part], bias)
