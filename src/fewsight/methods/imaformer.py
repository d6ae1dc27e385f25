"""IMAformer (Jiang, Liu and He): queries and prototypes swap patches before the last blocks."""

from typing import Any, ClassVar, NamedTuple

import torch
from timm.models import VisionTransformer
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from fewsight.encoder.tokens import Tokens, Trunk, final_norm
from fewsight.errors import FewsightError, check_name
from fewsight.methods.cls_row import ClsRow, KeysAndValues
from fewsight.methods.dense import CLASS_GROUPS
from fewsight.methods.token_method import TokenMethod, class_means, unit

POOLS = ("none", "queries", "examples")
EXAMPLES_AT_ONCE = 16


class Prototypes(NamedTuple):
    cls: Tensor  # (N, D)
    context: KeysAndValues | Tensor  # projected for the last block or, for an earlier swap, (N, T, D)
    pooled: Tensor  # (N, D): each class's vector, read only with pool="examples"


class Imaformer(TokenMethod):
    adapts_with: ClassVar[dict[str, object]] = {"block": "added", "scale": 10.0}

    def __init__(
        self, vit: VisionTransformer, scale: float = 5.0, block: int | str = "last", pool: str = "none"
    ) -> None:
        """Set up the method.

        scale: multiplies the mean cosine. 5 at 5 ways is the paper's sum.

        block: the first block after the swap: "last" as in the paper, a number counted from 1, or one "added"
        after the ViT. DINOv2's CLS token gets most of its content in the last block, so a swap there leaves
        little of it.

        pool: what a class's vector p_j is averaged over. With "none" each query has its own, as in the paper.
        The authors' code has "queries", so a query's label depends on the others; "examples" avoids that.
        """
        super().__init__(vit)
        check_name("pool", pool, POOLS)
        depth = len(vit.blocks)
        # Before block 1 all images have the same CLS token, so every class would get the same score.
        if block not in ("last", "added", *range(2, depth + 1)):
            raise FewsightError(
                f"block must be 'last', 'added' or from 2 to {depth} with this backbone, not {block!r}."
            )
        self.scale, self.block, self.pool = scale, block, pool
        self.transductive = pool == "queries"
        if block == "added":
            self.untrained, self.needs_training = "then has no block to add", True
        else:
            self.own_blocks = depth + 1 - block if isinstance(block, int) else 1
            self.cls_row = ClsRow(vit.blocks[-1], vit.norm)
            self.untrained = "is then much less accurate than auto, and with DINOv2 little better than chance"

    def add_head(self, neutral: bool = False) -> None:
        if self.block == "added":
            last: Any = self.vit.blocks[-1]
            added: Any = Block(self.vit.embed_dim, last.attn.num_heads, qkv_bias=True)
            self.added, self.cls_row = added, ClsRow(added, nn.Identity())
            if neutral:
                # It attends to patches like the CLS token, but adds nothing: the scores are Vanilla's.
                attention = added.attn
                attention.qkv.weight.data = torch.eye(self.vit.embed_dim).repeat(3, 1)
                outputs = (*attention.proj.parameters(), *added.mlp.fc2.parameters())
                for parameter in (attention.qkv.bias, *outputs):
                    nn.init.zeros_(parameter)

    def absorb(self, support: Tokens, labels: Tensor) -> Prototypes:
        examples = self._entering(support).sequence
        means = self.tokens(class_means(examples, labels))
        pooled = means.cls[:0]
        if self.pool == "examples":
            seen = [self._seeing(means.cls, self.tokens(part)) for part in examples.split(EXAMPLES_AT_ONCE)]
            pooled = unit(torch.cat(seen).float()).mean(0)
        return Prototypes(
            means.cls, means.sequence if self.own_blocks > 1 else self.cls_row.project(means), pooled
        )

    def score(self, absorbed: Prototypes, queries: Tokens) -> Tensor:
        if self.pool == "examples":
            p = absorbed.pooled
        else:
            p = unit(self._seeing(absorbed.cls, self._entering(queries)).float())  # (Q, N, D)
            p = p.mean(0) if self.pool == "queries" else p
        # The mean over i of cos(q_i, p_j) is one dot product with the mean of the unit vectors.
        q = unit(self.queries_seeing_classes(absorbed, queries).float())
        return self.scale * (p * q.mean(1, keepdim=True)).sum(-1)

    def queries_seeing_classes(self, prototypes: Prototypes, queries: Tokens) -> Tensor:
        """Compute the paper's q_i, from each query's CLS token and each prototype's patches: (Q, N, D)."""
        cls, context = queries.cls, prototypes.context
        if self.block == "added":
            cls = self.vit.norm(cls)
        if isinstance(context, KeysAndValues):
            return self.cls_row.attend(cls[None], context).transpose(0, 1)
        return torch.cat([self._all_pairs(cls, group) for group in context.chunk(CLASS_GROUPS)]).transpose(
            0, 1
        )

    def looks_at(self, members: Tokens, query: Tokens) -> dict[str, Tensor]:
        prototype = self._entering(members).cls.mean(0, keepdim=True)
        pair = self._before_last_block(prototype, self._entering(query).sequence)
        return {"IMAformer's attention": self.cls_row.attention(pair.cls[0], pair)}

    def _entering(self, tokens: Tokens) -> Tokens:
        return final_norm(self.vit, tokens) if self.block == "added" else tokens

    def _seeing(self, cls: Tensor, images: Tokens) -> Tensor:
        """Compute the paper's p_i, from the prototypes' CLS tokens (N, D) and B images: (B, N, D)."""
        if self.own_blocks > 1:
            return torch.cat(
                [self._all_pairs(group, images.sequence) for group in cls.chunk(CLASS_GROUPS)], 1
            )
        context = images if self.cls_row.folds(len(cls)) else self.cls_row.project(images)
        return self.cls_row.attend(cls[None], context)

    def _all_pairs(self, cls: Tensor, sequences: Tensor) -> Tensor:
        """Compute the final CLS token of each CLS token (A, D) in each sequence (B, T, D): (B, A, D)."""
        pairs = self._before_last_block(cls, sequences)
        return self.cls_row.attend(pairs.cls[:, None], pairs).reshape(-1, cls.shape[0], cls.shape[1])

    def _before_last_block(self, cls: Tensor, sequences: Tensor) -> Tokens:
        """Swap, and run each pair through all blocks but the last. Those need every row, so they are slow."""
        first = cls[None, :, None].expand(sequences.shape[0], -1, -1, -1)
        rest = sequences[:, None, 1:].expand(-1, cls.shape[0], -1, -1)
        swapped, depth = torch.cat([first, rest], 2).flatten(0, 1), len(self.vit.blocks)  # (B * A, T, D)
        return Trunk(self.vit, swapped, depth - max(self.own_blocks, 1)).at(depth - 1)
