"""The ViT's linear layers in int8, calibrated on generated pictures, so that no user's image shapes it."""

import logging
from collections import Counter
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np
import openvino as ov
import torch
from PIL import Image, ImageDraw, ImageFilter

from fewsight.encoder.graph import Graph
from fewsight.encoder.narrow_weights import linear_layers

PICTURES = 16
SHARE_LEFT_IN_FLOAT = 1 / 6  # of the MLPs' second layers: those with the largest inputs
SMOOTHING = 0.5  # how much of the activations' range is moved into the weights


def quantise(model: ov.Model, graph: Graph, size: int, may_saturate: bool) -> ov.Model:
    """Quantise the model's linear layers to 8 bits.

    may_saturate: without VNNI, sums of 8-bit products overflow unless the weights have 7 bits.
    """
    pictures = np.stack([_scattered_discs(size, seed) for seed in range(PICTURES)])
    quantised = _nodes_of(model, _quantised_layers(graph, pictures[:4]))
    products = ("MatMul", "Convolution", "ScaledDotProductAttention")
    names = [op.get_friendly_name() for op in model.get_ordered_ops() if op.get_type_name() in products]
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF's import looks for CUDA
    import nncf

    nncf.set_log_level(logging.ERROR)
    with redirect_stdout(StringIO()):  # its progress bars would land among the results
        return nncf.quantize(
            model,
            nncf.Dataset(list(pictures[:, None])),
            subset_size=PICTURES,
            model_type=nncf.ModelType.TRANSFORMER,
            ignored_scope=nncf.IgnoredScope(
                [name for name in names if name not in quantised], validate=False
            ),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                overflow_fix=nncf.OverflowFix.ENABLE if may_saturate else nncf.OverflowFix.DISABLE,
                smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=SMOOTHING),
            ),
        )


def _quantised_layers(graph: Graph, pictures: np.ndarray) -> list[torch.nn.Linear]:
    blocks: Any = graph.vit.blocks
    sensitive = [blocks[number].mlp.fc2 for number in _loudest_blocks(graph, pictures)]
    return [one for one in blocks.modules() if isinstance(one, torch.nn.Linear) and one not in sensitive]


def _nodes_of(model: ov.Model, layers: list[torch.nn.Linear]) -> set[str]:
    """Name the nodes that compute these layers. They are known by their weights, as names are not kept."""

    def mark(matrix: np.ndarray) -> tuple[object, ...]:
        return matrix.shape, matrix[0].tobytes()  # a readout may use a slice that starts with the same row

    wanted = {mark(layer.weight.detach().numpy()) for layer in layers}
    return {node.get_friendly_name() for node, matrix in linear_layers(model) if mark(matrix) in wanted}


def _loudest_blocks(graph: Graph, pictures: np.ndarray) -> list[int]:
    """Find the few blocks that write huge values into some tokens, which would use up all 256 levels."""
    peaks: Counter[int] = Counter()
    blocks: Any = graph.vit.blocks
    for number, block in enumerate(blocks):
        block.mlp.fc2.register_forward_pre_hook(
            lambda _, inputs, number=number: peaks.update({number: float(inputs[0].abs().max())})
        )
    with torch.no_grad():
        graph(torch.from_numpy(pictures))
    return [number for number, _ in peaks.most_common(round(SHARE_LEFT_IN_FLOAT * len(blocks)))]


def _scattered_discs(size: int, seed: int) -> np.ndarray:
    """Draw overlapping discs of all sizes, which have the edges and the spectrum of photographs."""
    random = np.random.RandomState(seed)
    picture = Image.new("RGB", (2 * size, 2 * size), tuple(random.randint(0, 256, 3)))
    pen, colourfulness = ImageDraw.Draw(picture), random.uniform(0, 70)
    for _ in range(int(10 ** random.uniform(1, 3.5))):
        colour = (random.uniform(20, 235) + random.normal(0, colourfulness, 3)).clip(0, 255).astype(int)
        pen.circle(
            tuple(random.uniform(0, 2 * size, 2)),
            min(size, 5 / random.uniform(0.001, 1) ** 0.7),
            tuple(colour),
        )
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(random.uniform(0, 2))).reduce(2))
    return (pixels + random.normal(0, random.uniform(0, 6), pixels.shape)).clip(0, 255).astype(np.uint8)
