"""The one torch module from pixels to readouts, which every runtime runs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fewsight.encoder.readout import Readout
from fewsight.encoder.tokens import Trunk
from fewsight.encoder.vit import Network


class Graph(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, network: Network, readouts: Sequence[Readout]) -> None:
        super().__init__()
        self.vit = network.vit
        self.readouts = readouts
        self.register_buffer("mean", 255 * torch.tensor(network.mean)[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(network.std)[:, None, None])

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """pixels: (B, H, W, 3), uint8."""
        images = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        trunk = Trunk.from_images(self.vit, images)
        return tuple(readout.read(trunk) for readout in self.readouts)
