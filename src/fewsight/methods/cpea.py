"""CPEA (Hao et al., ICCV 2023): class-aware patch embedding adaptation. Also with CPES's selection first."""

from typing import ClassVar

import torch
from timm.layers import Mlp
from timm.models import VisionTransformer
from torch import Tensor, nn

from fewsight.encoder.tokens import Tokens, final_norm
from fewsight.methods.dense import CLASS_GROUPS, DROPOUT, DenseScorer, class_aware_patches
from fewsight.methods.selection import Selection
from fewsight.methods.token_method import TokenMethod, class_means, unit


class Cpea(TokenMethod):
    untrained = "then scores at random"
    needs_training = True
    adapts_with: ClassVar[dict[str, object]] = {}

    def __init__(self, vit: VisionTransformer) -> None:
        super().__init__(vit)
        self.m: int = vit.patch_embed.num_patches

    def add_head(self, neutral: bool = False) -> None:
        width = self.vit.embed_dim
        self.adapter = Mlp(width, width // 4, drop=DROPOUT)
        self.adapter_norm = nn.LayerNorm(width)
        self.scorer = DenseScorer(self.m, neutral)
        if neutral:
            for parameter in self.adapter.fc2.parameters():
                nn.init.zeros_(parameter)

    @property
    def tolerates_bfloat16(self) -> bool:
        return True

    def select(self, tokens: Tokens) -> Tokens:
        return tokens

    def _adapted(self, tokens: Tokens) -> Tensor:
        tokens = self.select(final_norm(self.vit, tokens))
        rows = torch.cat([tokens.cls[:, None], tokens.patches], 1)  # (B, 1 + m, D), without registers
        adapted = self.adapter_norm(rows + self.adapter(rows.mean(1, keepdim=True)))
        return class_aware_patches(Tokens(adapted, prefix=1))

    def absorb(self, support: Tokens, labels: Tensor) -> Tensor:
        return _centred_directions(class_means(self._adapted(support), labels))

    def score(self, absorbed: Tensor, queries: Tokens) -> Tensor:
        patches = _centred_directions(self._adapted(queries))
        return torch.cat([self.scorer(group, patches) for group in absorbed.chunk(CLASS_GROUPS)]).T


class CpeaWithCpes(Cpea):
    def __init__(self, vit: VisionTransformer, m: int | str | None = None, ranking: str = "cosine") -> None:
        super().__init__(vit)
        self.selection = Selection.of(vit, m, ranking)
        self.m, self.ranking = self.selection.m, ranking

    def select(self, tokens: Tokens) -> Tokens:
        return self.selection(tokens)

    def looks_at(self, members: Tokens, query: Tokens) -> dict[str, Tensor]:
        return self.selection.maps(self.vit, query)


def _centred_directions(patches: Tensor) -> Tensor:
    directions = unit(patches)
    return directions - directions.mean(-1, keepdim=True)
