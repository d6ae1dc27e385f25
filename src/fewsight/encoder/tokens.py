"""A ViT's tokens by name, and the walk through its blocks that yields them at any depth."""

from dataclasses import dataclass

from timm.models import VisionTransformer
from torch import Tensor

from fewsight.errors import FewsightError


@dataclass(frozen=True)
class Tokens:
    sequence: Tensor  # (B, prefix + M, D): CLS, registers, patches
    prefix: int  # 1 + R, or 0 in SigLIP, which has patches alone

    @property
    def cls(self) -> Tensor:
        if not self.prefix:
            raise FewsightError("This backbone has no CLS token to read.")
        return self.sequence[:, 0]  # (B, D)

    @property
    def registers(self) -> Tensor:
        return self.sequence[:, 1 : self.prefix]  # (B, R, D)

    @property
    def patches(self) -> Tensor:
        return self.sequence[:, self.prefix :]  # (B, M, D)


class Trunk:
    """A batch on its way through a ViT. Each block runs at most once, and only if it is asked for."""

    def __init__(self, vit: VisionTransformer, sequence: Tensor, start: int) -> None:
        """Start from `sequence` (B, T, D), the tokens after `start` blocks."""
        self.vit = vit
        self.depth = len(vit.blocks)
        self._after = {start: sequence}

    @classmethod
    def from_images(cls, vit: VisionTransformer, images: Tensor) -> "Trunk":
        """Start from normalised images, (B, 3, H, W)."""
        return cls(vit, vit.norm_pre(vit._pos_embed(vit.patch_embed(images))), start=0)

    def at(self, depth: int) -> Tokens:
        """Return the residual stream after `depth` blocks, without the final norm."""
        for done in range(max(self._after), depth):
            self._after[done + 1] = self.vit.blocks[done](self._after[done])
        return Tokens(self._after[depth], self.vit.num_prefix_tokens)

    def pooled(self) -> Tensor:
        """Give the image's (B, D) embedding: the normed CLS token, or else the attention pool's output."""
        tokens = final_norm(self.vit, self.at(self.depth))
        return tokens.cls if self.vit.has_class_token else self.vit.pool(tokens.sequence)


def final_norm(vit: VisionTransformer, tokens: Tokens) -> Tokens:
    return Tokens(vit.norm(tokens.sequence), tokens.prefix)


def require_cls_token(vit: VisionTransformer, purpose: str) -> None:
    """Refuse a ViT that has no CLS token. `purpose` begins the message, as in "The method 'cpes'"."""
    if not vit.has_class_token:
        raise FewsightError(
            f"{purpose} needs a CLS token, and SigLIP backbones have none. "
            "Choose a backbone that has one, such as DINOv2, DINO or MAE."
        )
