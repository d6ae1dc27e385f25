"""Convert torch modules to OpenVINO models."""

from collections.abc import Sequence

import openvino as ov
import torch
from torch import Tensor, nn

from fewsight.encoder.backbone import Backbone
from fewsight.encoder.graph import Graph
from fewsight.encoder.readout import Readout
from fewsight.encoder.text_graph import load_text_graph
from fewsight.encoder.vit import load_network


def convert_vision(
    backbone: Backbone, size: int, readouts: Sequence[Readout], int8: bool, may_saturate: bool
) -> ov.Model:
    graph = Graph(load_network(backbone, size), readouts).conditioned()
    model = _convert(graph, torch.zeros(1, size, size, 3, dtype=torch.uint8))
    if not int8:
        return model
    from fewsight.encoder.quantised import quantise

    return quantise(model, graph, size, may_saturate)


def convert_text(backbone: Backbone) -> ov.Model:
    graph = load_text_graph(backbone.files)
    return _convert(graph, torch.zeros_like(graph.pos_embed))


def _convert(module: nn.Module, example: Tensor) -> ov.Model:
    with torch.no_grad():
        return ov.convert_model(torch.export.export(module, (example,)), input=[list(example.shape)])
