"""CPES: class-relevant patch embedding selection, then dense matching of the patches that are kept."""

from typing import ClassVar

import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from fewsight.encoder import Readout
from fewsight.encoder.tokens import Tokens, Trunk, final_norm
from fewsight.errors import FewsightError
from fewsight.methods.dense import CLASS_GROUPS, DenseScorer, class_aware_patches, second_moments
from fewsight.methods.selection import Selection, keep_patches
from fewsight.methods.token_method import TokenMethod, class_means, cosines, unit


class Cpes(TokenMethod):
    adapts_with: ClassVar[dict[str, object]] = {"adapter": True}

    def __init__(
        self,
        vit: VisionTransformer,
        m: int | str | None = None,
        ranking: str = "cosine",
        depth: int | None = None,
        scale: float = 5.0,
        adapter: bool = False,
    ) -> None:
        """Set up the patch selection and the head.

        depth: the block after which patches are dropped, by default the last. scale: for m = 0 only.

        adapter: the head begins with a linear map of the kept patches, for when the ViT is not tuned.
        """
        super().__init__(vit)
        self.selection = Selection.of(vit, m, ranking, fewest=0)
        self.m, self.ranking, self.scale = self.selection.m, ranking, scale
        self.depth = len(vit.blocks) if depth is None else depth
        if not 1 <= self.depth <= len(vit.blocks):
            raise FewsightError(f"depth must be from 1 to {len(vit.blocks)} with this backbone, not {depth}.")
        self.selects_early = self.depth < len(vit.blocks)
        self.adapter = adapter
        self.scorer: DenseScorer | None = None
        self.correction: nn.Linear | None = None

    def add_head(self, neutral: bool = False) -> None:
        self.scorer = DenseScorer(self.m, neutral) if self.m else None
        if self.m and self.adapter:
            self.correction = nn.Linear(self.vit.embed_dim, self.vit.embed_dim)
            for parameter in self.correction.parameters():
                nn.init.zeros_(parameter)

    @property
    def tolerates_bfloat16(self) -> bool:
        return self.scorer is not None

    @property
    def readout(self) -> Readout:
        if not self.selects_early:
            return super().readout
        name = f"selected-{self.m}-{self.ranking}-{self.depth}"
        return Readout(name, self._select_early, blocks_left=len(self.vit.blocks) - self.depth)

    def _select_early(self, trunk: Trunk) -> Tensor:
        tokens = trunk.at(self.depth)
        kept = keep_patches(tokens, self.selection.positions(final_norm(trunk.vit, tokens)))
        return Trunk(trunk.vit, kept.sequence, self.depth).at(trunk.depth).sequence

    def _fused(self, tokens: Tokens) -> Tensor:
        patches = class_aware_patches(tokens if self.selects_early else self.selection(tokens))  # (B, m, D)
        return patches if self.correction is None else patches + self.correction(patches)

    def looks_at(self, members: Tokens, query: Tokens) -> dict[str, Tensor]:
        return {} if self.selects_early or not self.m else self.selection.maps(self.vit, query)

    def absorb(self, support: Tokens, labels: Tensor) -> Tensor:
        prototypes = self.tokens(class_means(final_norm(self.vit, support).sequence, labels))
        if self.m == 0:
            return prototypes.cls
        fused = self._fused(prototypes)
        return second_moments(fused) if self.scorer is None else unit(fused)

    def score(self, absorbed: Tensor, queries: Tokens) -> Tensor:
        if self.m == 0:
            return self.scale * cosines(self.vit.norm(queries.cls), absorbed)
        fused = self._fused(final_norm(self.vit, queries))
        if self.scorer is None:
            return second_moments(fused) @ absorbed.T
        patches = unit(fused)
        return torch.cat([self.scorer(patches, group) for group in absorbed.chunk(CLASS_GROUPS)], 1)
