"""Convert torch modules to OpenVINO models."""

from collections.abc import Callable, Sequence
from typing import Any

import openvino as ov
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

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
    with torch.no_grad(), _UnbindAsSplit():
        program = torch.export.export(module, (example,))
    return ov.convert_model(program, input=[list(example.shape)])


class _UnbindAsSplit(TorchFunctionMode):
    """Export attention's `unbind` as a split, which OpenVINO does in place, and not as three copies."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.unbind and args[1:] == (0,):
            return tuple(part.squeeze(0) for part in args[0].split(1))
        return func(*args, **(kwargs or {}))
