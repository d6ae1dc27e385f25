"""The one torch module from pixels to readouts, which every runtime runs and training differentiates."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from fewsight.encoder.readout import Readout
from fewsight.encoder.tokens import Trunk
from fewsight.encoder.vit import Network


class Graph(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, network: Network, readouts: Sequence[Readout], blocks_left: int | None = None) -> None:
        """Join a network to its readouts.

        blocks_left: start from tokens that have this many blocks to go, and not from pixels.
        """
        super().__init__()
        self.vit, self.readouts, self.blocks_left = network.vit, readouts, blocks_left
        self.register_buffer("mean", 255 * torch.tensor(network.mean)[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(network.std)[:, None, None])

    @torch.no_grad()
    def conditioned(self) -> Self:
        """Rewrite the ViT's weights, for inference, so that it gives the same outputs with less rounding."""
        vit: Any = self.vit
        embedding = vit.patch_embed.proj
        if embedding.bias is not None:  # whole numbers up to 256 are exact in bfloat16
            embedding.weight /= self.std
            embedding.bias += (embedding.weight * (self.mean.round() - self.mean)).sum((1, 2, 3))
            self.mean.round_()
            self.std.fill_(1)
        for block in vit.blocks:  # what all keys share cancels in the softmax, but costs them digits
            qkv, shift = block.attn.qkv, getattr(block.norm1, "bias", None)
            if qkv.bias is not None and shift is not None and isinstance(block.attn.k_norm, nn.Identity):
                qkv.bias.chunk(3)[1].copy_(-qkv.weight.chunk(3)[1] @ shift)
        return self.eval()

    def normalised(self, pixels: Tensor) -> Tensor:
        """Normalise (B, H, W, 3) uint8 pixels to (B, 3, H, W) floats."""
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        if self.blocks_left is None:
            trunk = Trunk.from_images(self.vit, self.normalised(inputs))
        else:
            trunk = Trunk(self.vit, inputs.float(), start=len(self.vit.blocks) - self.blocks_left)
        return tuple(readout.read(trunk) for readout in self.readouts)
