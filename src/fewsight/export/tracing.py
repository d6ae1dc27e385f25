"""A pipeline as an ONNX graph that says nothing of the machine it was made on."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import torch

from fewsight.export.pipeline import Pipeline

OPSET = 18


def trace(pipeline: Pipeline) -> onnx.ModelProto:
    pixels = torch.zeros(
        2, pipeline.size, pipeline.size, 3, dtype=torch.uint8
    )  # a batch of one would be taken as fixed
    shapes = ({0: torch.export.Dim("batch")},)
    with _quiet(), torch.no_grad():
        # Only strict tracing follows `len(tensor)` without fixing the batch size.
        program = torch.export.export(pipeline, (pixels,), dynamic_shapes=shapes, strict=True)
        converted = torch.onnx.export(
            program,
            input_names=["pixels"],
            output_names=pipeline.outputs,
            dynamic_shapes=shapes,
            opset_version=OPSET,
            verbose=False,
        )
        assert converted is not None
        model = converted.model_proto
    _remove_notes(model.graph)
    return model


def _remove_notes(graph: onnx.GraphProto) -> None:
    """Remove the stack traces, with their source paths, that the exporter puts on every node."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


@contextmanager
def _quiet() -> Iterator[None]:
    earlier = logging.root.manager.disable
    logging.disable(max(earlier, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(earlier)
