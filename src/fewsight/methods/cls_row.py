"""The CLS row of a ViT's last block, without the rest of the block."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fewsight.encoder.tokens import Tokens
from fewsight.errors import FewsightError


class KeysAndValues(NamedTuple):
    keys: Tensor  # (B, H, T, D / H)
    values: Tensor


class ClsRow:
    """Pairs any CLS tokens with any contexts (registers and patches), as if each pair were one sequence.

    The key bias shifts a row's logits equally and the attention weights sum to one, so both biases
    are left out of the keys and values, and the value bias is added once at the end.
    """

    def __init__(self, block: Any, final_norm: nn.Module) -> None:
        self.block, self.final_norm = block, final_norm
        attention = block.attn
        extras = (getattr(attention, name, None) for name in ("q_norm", "k_norm", "norm", "gate"))
        if not all(extra is None or isinstance(extra, nn.Identity) for extra in extras):
            raise FewsightError(
                "This backbone's attention has extra norms or gates. Use auto or cpes with it."
            )
        self.heads: int = attention.num_heads

    def folds(self, rows: int) -> bool:
        """Tell whether, for this many CLS tokens a context, folding is cheaper than keys and values."""
        return bool(rows * self.heads < self.block.attn.qkv.in_features)

    def project(self, context: Tokens) -> KeysAndValues:
        _, key_weight, value_weight = self.block.attn.qkv.weight.chunk(3)
        normed = self._normed(context)
        keys, values = (self._split(normed @ weight.T).contiguous() for weight in (key_weight, value_weight))
        return KeysAndValues(keys, values)

    def attend(self, cls: Tensor, context: Tokens | KeysAndValues) -> Tensor:
        """Compute the final CLS token of every pair: (B, A, D).

        cls: (1, A, D) to pair each with every context, or (B, 1, D) to pair each with its own.
        context: B images' tokens, to fold the projections into the CLS side, or what `project` gave.
        """
        block, attention = self.block, self.block.attn
        _, key_weight, value_weight = attention.qkv.weight.chunk(3)
        value_bias = 0 if attention.qkv.bias is None else attention.qkv.bias.chunk(3)[2]
        normed = block.norm1(cls)
        query = self._queries(normed)  # (., H, A, d)
        own_logit = (query * self._split(normed @ key_weight.T)).sum(-1, keepdim=True)  # (., H, A, 1)

        def attention_weights(logits: Tensor) -> tuple[Tensor, Tensor]:
            weights = torch.cat([own_logit.expand(len(logits), -1, -1, -1), logits], -1).softmax(-1)
            return weights[..., :1], weights[..., 1:]  # on itself; on the context, (B, H, A, T)

        if isinstance(context, KeysAndValues):
            own_weight, weights = attention_weights(query @ context.keys.mT)
            gathered = weights @ context.values  # (B, H, A, d)
        else:
            by_head = (self.heads, -1)
            tokens = self._normed(context)
            folded = torch.einsum("bhad,hdc->bhac", query, key_weight.unflatten(0, by_head))  # (., H, A, D)
            logits = folded.flatten(1, 2).expand(len(tokens), -1, -1) @ tokens.mT
            own_weight, weights = attention_weights(logits.unflatten(1, by_head))
            pooled = (weights.flatten(1, 2) @ tokens).unflatten(1, by_head)  # (B, H, A, D)
            gathered = torch.einsum("bhac,hdc->bhad", pooled, value_weight.unflatten(0, by_head))

        mixed = gathered + own_weight * self._split(normed @ value_weight.T)
        rows = cls + block.ls1(attention.proj(mixed.transpose(1, 2).flatten(2) + value_bias))
        return self.final_norm(rows + block.ls2(block.mlp(block.norm2(rows))))

    def attention(self, cls: Tensor, context: Tokens) -> Tensor:
        """Compute one CLS token's (D,) attention to one image's patches, averaged over the heads: (M,)."""
        keys = self.project(context).keys[:, :, context.prefix - 1 :]
        return (self._queries(self.block.norm1(cls[None, None])) @ keys.mT).softmax(-1).mean((0, 1, 2))

    def _queries(self, normed: Tensor) -> Tensor:
        attention = self.block.attn
        bias = 0 if attention.qkv.bias is None else attention.qkv.bias.chunk(3)[0]
        return self._split(normed @ attention.qkv.weight.chunk(3)[0].T + bias) * attention.scale

    def _normed(self, context: Tokens) -> Tensor:
        # (B, T, D), without the context's own CLS token. Dropping that first would cost a copy.
        return self.block.norm1(context.sequence)[:, 1:]

    def _split(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(-1, (self.heads, -1)).transpose(1, 2)  # (B, T, D) to (B, H, T, D / H)
