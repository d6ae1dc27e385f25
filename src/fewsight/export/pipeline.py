"""A fitted classifier as one float32 torch module, from pixels to answers."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from fewsight.classifier.judge import Judge
from fewsight.encoder import Hardware
from fewsight.encoder.graph import Graph
from fewsight.encoder.vit import load_network
from fewsight.export.restated import BlendAndNovelty, constant
from fewsight.methods.token_method import TokenMethod


class Pipeline(nn.Module):
    def __init__(self, judge: Judge, unknown_above: float) -> None:
        super().__init__()
        model = judge.model
        network = load_network(model.backbone, model.preprocessing.size)
        self.head = _FittedMethod(judge.method, judge) if isinstance(judge.method, TokenMethod) else None
        if self.head:
            network = network._replace(vit=self.head.method.vit)  # or its last block would be stored twice
        self.encoder = Graph(network, model.readouts)
        self.blend = BlendAndNovelty(judge.blend, judge.novelty)
        self.sharpness, self.unknown_above = float(judge.sharpness), unknown_above
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(B, H, W, 3) uint8 to probabilities (B, N), novelty (B,) and unknown (B,)."""
        features = self.encoder(pixels)
        scores, novelty = self.blend(features[0])
        if self.head:
            scores = self.head(features[-1])
        return (self.sharpness * scores).softmax(1), novelty, novelty > self.unknown_above


class _FittedMethod(nn.Module):
    """A papers' method, with what it absorbed of the examples as weights."""

    def __init__(self, method: TokenMethod, judge: Judge) -> None:
        super().__init__()
        # A copy, as the classifier may be on another device, or in use while this one is traced.
        self.method = copy.deepcopy(method)
        self.method.place(Hardware("cpu", "float32", "torch"))
        support = torch.from_numpy(np.stack([example.features[-1][0] for example in judge.examples]))
        with torch.no_grad():
            absorbed = self.method.absorb(self.method.tokens(support.float()), torch.tensor(judge.labels))
        tensors, self.structure = pytree.tree_flatten(absorbed)
        self.absorbed = nn.ParameterList(map(constant, tensors))

    def forward(self, features: Tensor) -> Tensor:
        absorbed = pytree.tree_unflatten(list(self.absorbed), self.structure)
        return self.method.score(absorbed, self.method.tokens(features))
