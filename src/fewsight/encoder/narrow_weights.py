"""Store a converted model's matrices in fewer bits, which makes its cached graph smaller to check and map."""

from collections.abc import Callable, Iterator

import numpy as np

from fewsight.encoder.lean_openvino import ov


def linear_layers(model: ov.Model) -> Iterator[tuple[ov.Node, np.ndarray]]:
    """Yield each product with a constant matrix, and that matrix as (outputs, inputs)."""
    for node in model.get_ordered_ops():
        if node.get_type_name() == "MatMul" and node.get_attributes()["transpose_b"]:
            weights = node.input_value(1).get_node()
            if weights.get_type_name() == "Constant" and weights.get_element_type() == ov.Type.f32:
                yield node, weights.data


def narrow_weights(model: ov.Model, narrow: Callable[[np.ndarray], ov.Node]) -> None:
    for node, weights in linear_layers(model):
        node.input(1).replace_source_output(narrow(weights).output(0))


def as_bfloat16(weights: np.ndarray) -> ov.Node:
    """Round to nearest, with ties to even, as a graph that computes in bfloat16 does when it is loaded."""
    bits = weights.view(np.uint32)
    rounded = ov.Tensor(ov.Type.bf16, list(weights.shape))
    rounded.data.view(np.uint16)[:] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    widened = ov.opset13.convert(ov.op.Constant(rounded), ov.Type.f32)
    widened.get_rt_info()["decompression_0"] = ""  # or the compiler would store the float32 result
    return widened


def as_int8(weights: np.ndarray) -> ov.Node:
    """Round each row to 255 levels of its own."""
    steps = np.abs(weights).max(-1, keepdims=True).clip(min=1e-12) / 127
    levels = ov.opset13.constant(np.rint(weights / steps).astype(np.int8))
    return ov.opset13.multiply(ov.opset13.convert(levels, ov.Type.f32), ov.opset13.constant(steps))
