"""IMAformer (Jiang, Liu and He): queries and prototypes swap patches before the last block."""

from typing import Any, ClassVar, NamedTuple

import torch
from timm.models import VisionTransformer
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from fewsight.encoder.tokens import Tokens, final_norm
from fewsight.errors import check_name
from fewsight.methods.cls_row import ClsRow, KeysAndValues
from fewsight.methods.token_method import TokenMethod, class_means, unit


class Prototypes(NamedTuple):
    cls: Tensor  # (N, D)
    context: KeysAndValues


class Imaformer(TokenMethod):
    adapts_with: ClassVar[dict[str, object]] = {"block": "added", "scale": 10.0}

    def __init__(self, vit: VisionTransformer, scale: float = 5.0, block: str = "last") -> None:
        """Set up the method.

        scale: multiplies the mean cosine. 5 at 5 ways is the paper's sum.

        block: where the swap is: in the ViT's "last" block, as in the paper, or in one "added" after it.
        DINOv2's CLS token gets most of its content in the last block, so a swap there leaves little of it.
        """
        super().__init__(vit)
        check_name("block", block, ["last", "added"])
        self.scale, self.block = scale, block
        if block == "last":
            self.own_blocks, self.cls_row = 1, ClsRow(vit.blocks[-1], vit.norm)
            self.untrained = "is then much less accurate than auto, and with DINOv2 little better than chance"
        else:
            self.untrained, self.needs_training = "then has no block to add", True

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

    def _entering(self, tokens: Tokens) -> Tokens:
        return tokens if self.block == "last" else final_norm(self.vit, tokens)

    def absorb(self, support: Tokens, labels: Tensor) -> Prototypes:
        prototypes = self.tokens(class_means(self._entering(support).sequence, labels))
        return Prototypes(prototypes.cls, self.cls_row.project(prototypes))

    def swap(self, prototypes: Prototypes, queries: Tokens) -> tuple[Tensor, Tensor]:
        """Compute the paper's p_i and q_i for each query: (Q, N, D) each."""
        queries = self._entering(queries)
        folds = self.cls_row.folds(len(prototypes.cls))
        context = queries if folds else self.cls_row.project(queries)
        classes_seeing_query = self.cls_row.attend(prototypes.cls[None], context)
        query_seeing_classes = self.cls_row.attend(queries.cls[None], prototypes.context).transpose(0, 1)
        return classes_seeing_query, query_seeing_classes

    def looks_at(self, members: Tokens, query: Tokens) -> dict[str, Tensor]:
        prototype = self._entering(members).cls.mean(0)
        return {"IMAformer's attention": self.cls_row.attention(prototype, self._entering(query))}

    def score(self, absorbed: Prototypes, queries: Tokens) -> Tensor:
        p, q = self.swap(absorbed, queries)
        # The mean over i of cos(q_i, p_j) is one dot product with the mean of the unit vectors.
        return self.scale * (unit(p.float()) * unit(q.float()).mean(1, keepdim=True)).sum(-1)
