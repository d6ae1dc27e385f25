"""The one torch module from pixels to readouts, which every runtime runs and training differentiates."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fewsight.encoder.readout import Readout
from fewsight.encoder.tokens import Trunk
from fewsight.encoder.vit import Network


class Graph(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, network: Network, readouts: Sequence[Readout], blocks_left: int | None = None) -> None:
        """blocks_left: start from tokens that have this many blocks to go, and not from pixels."""
        super().__init__()
        self.vit, self.readouts, self.blocks_left = network.vit, readouts, blocks_left
        self.register_buffer("mean", 255 * torch.tensor(network.mean)[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(network.std)[:, None, None])

    def normalised(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 to (B, 3, H, W)."""
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        if self.blocks_left is None:
            trunk = Trunk.from_images(self.vit, self.normalised(inputs))
        else:
            trunk = Trunk(self.vit, inputs.float(), start=len(self.vit.blocks) - self.blocks_left)
        return tuple(readout.read(trunk) for readout in self.readouts)
