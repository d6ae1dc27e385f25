"""The base of the papers' methods: differentiable torch modules over a ViT's tokens."""

import inspect
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from fewsight.encoder import Hardware, Readout, all_tokens
from fewsight.encoder.tokens import Tokens
from fewsight.methods.contract import Scorer


class TokenMethod(nn.Module, ABC):
    """The base class of the methods that score queries from a ViT's tokens.

    A subclass takes its options as keyword arguments, and keeps each in an attribute of the same name.
    """

    # How many of the ViT's last blocks the method runs itself.
    own_blocks: int = 0
    # What users are told if it runs without training, and whether it is refused then.
    untrained: str | None = None
    needs_training: bool = False
    # If a classifier should train its head on the examples, the options with which that works best.
    adapts_with: ClassVar[dict[str, object] | None] = None
    # Whether a query's scores depend on the other queries, which must then be scored all at once.
    transductive: bool = False
    most_examples: ClassVar[float] = np.inf
    exportable: ClassVar[bool] = True  # to ONNX

    def __init__(self, vit: VisionTransformer) -> None:
        super().__init__()
        self.vit = vit
        self.hardware = Hardware("cpu", "float32", "torch")

    @abstractmethod
    def absorb(self, support: Tokens, labels: Tensor) -> Any:
        """Compute whatever `score` needs of the examples. labels: (S,), covering 0..N-1."""

    @abstractmethod
    def score(self, absorbed: Any, queries: Tokens) -> Tensor:
        """Score the queries: (Q, N) logits."""

    def add_head(self, neutral: bool = False) -> None:
        """Create any parameters that exist only to be trained, before training or loading them.

        neutral: start them where they rank classes as no head would, and not at random as the papers do.
        """

    def looks_at(self, members: Tokens, query: Tokens) -> dict[str, Tensor]:
        """Weigh each patch of one query against one class, for explanations: maps (M,) by title."""
        return {}

    @property
    def readout(self) -> Readout:
        return all_tokens(self.own_blocks)

    @property
    def tolerates_bfloat16(self) -> bool:
        """Tell whether the work is in patch-to-patch products, whose rounding errors average out."""
        return False

    @property
    def options(self) -> dict[str, object]:
        names = list(inspect.signature(type(self)).parameters)[1:]
        return {name: getattr(self, name) for name in names}

    def head_parameters(self) -> dict[str, nn.Parameter]:
        return {name: value for name, value in self.named_parameters() if not name.startswith("vit.")}

    def place(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.to(hardware.device)

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """Score one episode. support, queries: (B, rows, D), as the readout gives them."""
        return self.score(self.absorb(self.tokens(support), labels), self.tokens(queries))

    def fit(self, features: np.ndarray, labels: np.ndarray) -> Scorer:
        with torch.no_grad(), self.hardware.autocast(self.tolerates_bfloat16):
            numbers = torch.as_tensor(labels, device=self.hardware.device).long()
            absorbed = self.absorb(self._placed(features), numbers)

        def scorer(queries: np.ndarray) -> np.ndarray:
            with torch.no_grad(), self.hardware.autocast(self.tolerates_bfloat16):
                return self.score(absorbed, self._placed(queries)).float().cpu().numpy()

        return scorer

    @torch.no_grad()
    def maps(self, members: np.ndarray, query: np.ndarray) -> dict[str, np.ndarray]:
        weights = self.looks_at(self._placed(members), self._placed(query))
        return {title: values.float().cpu().numpy() for title, values in weights.items()}

    def _placed(self, features: np.ndarray) -> Tokens:
        return self.tokens(torch.as_tensor(features, device=self.hardware.device).float())

    def tokens(self, sequence: Tensor) -> Tokens:
        return Tokens(sequence, self.vit.num_prefix_tokens)


def class_means(values: Tensor, labels: Tensor) -> Tensor:
    """Average each class, position by position: (S, ...) to (N, ...)."""
    return torch.stack([values[labels == label].mean(0) for label in range(int(labels.max()) + 1)])


def cosines(first: Tensor, second: Tensor) -> Tensor:
    """Compute the cosines (A, B) of (A, D) and (B, D), in float32 because near ties decide labels."""
    with torch.autocast(first.device.type, enabled=False):
        return unit(first.float()) @ unit(second.float()).T


def unit(vectors: Tensor) -> Tensor:
    return nn.functional.normalize(vectors, dim=-1, eps=1e-8)
