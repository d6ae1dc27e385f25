"""What a judge computes with NumPy, in torch. The tests hold the two forms to the same answers."""

import torch
from torch import Tensor, nn

from fewsight.classifier.novelty import DISTANCE_WEIGHT, Novelty
from fewsight.methods.auto import DIRECTIONS, SMALLEST, Blend


class BlendAndNovelty(nn.Module):
    def __init__(self, blend: Blend, novelty: Novelty) -> None:
        super().__init__()
        ridge = blend.ridge
        self.centre, self.scales, self.evening = map(constant, (blend.centre, blend.scales, blend.evening))
        self.weights, self.intercept = constant(ridge.weights), constant(ridge.intercept)
        self.columns, self.projection = constant(ridge.rows.T), constant(ridge.projection)
        self.floor, self.usual, self.width = float(ridge.floor), float(novelty.centre), float(novelty.width)

    def forward(self, descriptors: Tensor) -> tuple[Tensor, Tensor]:
        """(Q, descriptors, D) to the scores of `auto` (Q, N) and the novelty (Q,)."""
        embedded = ((_comparable(descriptors) - self.centre) * self.scales[:, None]).flatten(1)  # (Q, F)
        scores = (embedded @ self.weights + self.intercept) * self.evening
        explained = ((embedded @ self.columns) * (embedded @ self.projection)).sum(1)
        variance = (embedded.square().sum(1) - explained).clamp_min(0) + self.floor
        oddness = DISTANCE_WEIGHT * variance.log() - scores.amax(1)
        return scores, (oddness - self.usual) / self.width


def constant(values: object) -> nn.Parameter:
    return nn.Parameter(torch.as_tensor(values, dtype=torch.float32).contiguous(), requires_grad=False)


def _comparable(descriptors: Tensor) -> Tensor:
    directions = nn.functional.normalize(descriptors[:, :DIRECTIONS], dim=-1, eps=SMALLEST)
    logs = descriptors[:, DIRECTIONS:].clamp_min(SMALLEST).log()
    return torch.cat([directions, (logs - logs.mean(-1, keepdim=True)) / logs.shape[-1] ** 0.5], 1)
