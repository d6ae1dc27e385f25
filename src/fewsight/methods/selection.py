"""CPES's patch selection, for CPES itself, for its plug-ins and for `auto`."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from timm.models import VisionTransformer
from torch import Tensor

from fewsight.encoder.tokens import Tokens, final_norm
from fewsight.errors import FewsightError, check_name

PAPER_SHARE = 96 / 196


def _dot(patches: Tensor, cls: Tensor) -> Tensor:
    return (patches @ cls.transpose(1, 2))[..., 0]


def _length(vectors: Tensor, order: int = 2) -> Tensor:
    return torch.linalg.vector_norm(vectors, order, dim=-1)


# Patches (B, M, D) and CLS (B, 1, D) to relevance (B, M), where higher is kept.
RANKINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cosine": lambda patches, cls: _dot(patches, cls) / (_length(patches) * _length(cls)),
    "dot": _dot,
    "manhattan": lambda patches, cls: -_length(patches - cls, 1),
    "euclidean": lambda patches, cls: -_length(patches - cls),
}


@dataclass(frozen=True)
class Selection:
    m: int
    ranking: str

    @classmethod
    def of(cls, vit: VisionTransformer, m: int | str | None, ranking: str, fewest: int = 1) -> "Selection":
        """Check the options and make the selection.

        m: a number of patches, "all", or None for the paper's share of this ViT's grid.
        """
        check_name("ranking", ranking, RANKINGS)
        patches = vit.patch_embed.num_patches
        count = round(PAPER_SHARE * patches) if m is None else patches if m == "all" else m
        if not isinstance(count, int) or not fewest <= count <= patches:
            raise FewsightError(f"m must be 'all' or from {fewest} to {patches} with this backbone, not {m}.")
        return cls(count, ranking)

    def positions(self, tokens: Tokens) -> Tensor:
        """Find where the kept patches lie in the grid, the most relevant first: (B, m)."""
        # In bfloat16 many patches would tie.
        with torch.no_grad(), torch.autocast(tokens.sequence.device.type, enabled=False):
            # The whole sequence is contiguous and the patches alone are not, which would cost a copy.
            sequence = tokens.sequence.float()
            relevance = RANKINGS[self.ranking](sequence, sequence[:, :1])[:, tokens.prefix :]
            return relevance.topk(self.m).indices

    def maps(self, vit: VisionTransformer, image: Tokens) -> dict[str, Tensor]:
        """Show which patches of one image are kept, for an explanation."""
        places = torch.arange(image.patches.shape[1], device=image.sequence.device)
        return {"Kept by CPES": torch.isin(places, self.positions(final_norm(vit, image)))}

    def __call__(self, tokens: Tokens) -> Tokens:
        return keep_patches(tokens, self.positions(tokens))


def keep_patches(tokens: Tokens, positions: Tensor) -> Tokens:
    """Keep CLS, the registers, and the patches at `positions` (B, m) in that order."""
    sequence = tokens.sequence
    images, length, width = sequence.shape
    prefix = torch.arange(tokens.prefix, device=sequence.device).expand(images, -1)
    first_rows = length * torch.arange(images, device=sequence.device)[:, None]
    rows = first_rows + torch.cat([prefix, positions + tokens.prefix], 1)
    kept = sequence.flatten(0, 1).index_select(0, rows.flatten())
    return Tokens(kept.view(images, -1, width), tokens.prefix)
