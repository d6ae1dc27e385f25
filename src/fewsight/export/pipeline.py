"""A fitted classifier as one float32 torch module, from pixels to answers."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from fewsight.classifier.fitted import Fitted
from fewsight.classifier.scoring import TokenScorer
from fewsight.classifier.state import flatten, rebuild
from fewsight.encoder import Hardware
from fewsight.encoder.graph import Graph
from fewsight.encoder.vit import load_network
from fewsight.features import Extractor
from fewsight.features.patches import PATCHES
from fewsight.methods.descriptors import Features, normalised


class Pipeline(nn.Module):
    """The module to export, from pixels to answers. It runs the classifier's own heads on tensors."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__()
        answering = fitted
        if len(fitted.classes) == 1 and (quick := fitted.quick()):  # no image would be passed on
            answering = replace(quick, fit=replace(quick.fit, defects=fitted.fit.defects))
        fit, extractors = answering.fit, (*answering.model.embedder.extractors, *fitted.patch_extractors)
        self.size = max(fitted.model.preprocessing.size, *(each.size for each in extractors))
        scorer = fit.cascade.example_head.scorer if fit.cascade.example_head else None
        self.tokens = _TokenScorer(scorer, fitted) if isinstance(scorer, TokenScorer) else None
        vit = self.tokens.method.vit if self.tokens else None  # or its last block would be stored twice
        self.encoders = nn.ModuleList(
            _Encoder(each, self.size, vit if each.size == extractors[0].size else None) for each in extractors
        )

        arrays: dict[str, np.ndarray] = {}
        flat = flatten(fit.reordered(np.arange(0)), "fit", arrays)  # without what it holds on each example
        tensors = {key: _constant(array) for key, array in arrays.items()}
        self.constants = nn.ParameterList(tensors.values())
        self.fit = rebuild(flat, tensors, TokenScorer=lambda head: self.tokens)
        self.columns, self.unknown_above = fitted.columns.tolist(), fitted.unknown_above
        # A program that takes the outputs by position gets three, unless there is more to say.
        has_more = fit.shares is not None or bool(fit.defects)
        self.outputs = [
            "probabilities",
            "novelty",
            "unknown",
            *["confidence"] * has_more,
            *["defect"] * bool(fit.defects),
        ]
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Turn (B, H, W, 3) uint8 into `outputs`: probabilities (B, N), and the others (B,)."""
        features = {name: value for encoder in self.encoders for name, value in encoder(pixels).items()}
        values = normalised(features, torch)
        probabilities, novelty, confidences, defect = self.fit.answers(
            *self.fit.cascade(values, torch), values.get(PATCHES), torch
        )
        confidence = confidences.gather(1, probabilities.argmax(1, keepdim=True))[:, 0]
        outputs = probabilities[:, self.columns], novelty, novelty > self.unknown_above, confidence, defect
        return outputs[: len(self.outputs)]


class _Encoder(nn.Module):
    """One backbone, from the input's pixels to its features by name."""

    def __init__(self, extractor: Extractor, input_size: int, vit: Any) -> None:
        super().__init__()
        network = load_network(extractor.backbone, extractor.size)
        self.graph = Graph(network._replace(vit=vit) if vit else network, extractor.readouts)
        self.named, self.resampling = extractor.named, None
        if extractor.size != input_size:  # Pillow's own weights, found by resizing the identity matrix
            identity = Image.fromarray(np.eye(input_size, dtype=np.float32))
            self.resampling = _constant(
                identity.resize((extractor.size, input_size), Image.Resampling.BICUBIC)
            )

    def forward(self, pixels: Tensor) -> Features:
        if self.resampling is not None:
            planes = pixels.float().permute(0, 3, 1, 2)
            for _ in ("width", "height"):  # Pillow rounds after each pass
                planes = (planes @ self.resampling + 0.5).floor().clip(0, 255).transpose(2, 3)
            pixels = planes.permute(0, 2, 3, 1)
        return self.named(self.graph(pixels))


class _TokenScorer(nn.Module):
    """A papers' method, with what it absorbed of the examples as weights."""

    def __init__(self, scorer: TokenScorer, fitted: Fitted) -> None:
        super().__init__()
        # A copy, as the classifier may be on another device, or in use while this one is traced.
        self.method, self.feature = copy.deepcopy(scorer.method), scorer.method.readout.name
        self.method.place(Hardware("cpu", "float32", "torch"))
        support = torch.from_numpy(
            np.stack([example.features[self.feature][0] for example in fitted.examples])
        )
        labels = torch.tensor(fitted.evidence.numbered(fitted.fit.classes))
        with torch.no_grad():
            absorbed = self.method.absorb(self.method.tokens(support.float()), labels)
        tensors, self.structure = pytree.tree_flatten(absorbed)
        self.absorbed = nn.ParameterList(map(_constant, tensors))

    def forward(self, values: Features) -> Tensor:
        absorbed = pytree.tree_unflatten(list(self.absorbed), self.structure)
        return self.method.score(absorbed, self.method.tokens(values[self.feature]))


def _constant(values: Any) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(np.array(values, np.float32, order="C")), requires_grad=False)
