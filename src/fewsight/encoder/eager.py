"""The torch runtime: for CUDA, Apple's MPS, and CPUs that OpenVINO has no wheel for."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from fewsight.batches import batched
from fewsight.encoder.backbone import Backbone
from fewsight.encoder.graph import Graph
from fewsight.encoder.hardware import Hardware
from fewsight.encoder.readout import Readout
from fewsight.encoder.vit import load_network


class EagerRuntime:
    def __init__(
        self, backbone: Backbone, size: int, readouts: Sequence[Readout], hardware: Hardware
    ) -> None:
        self._graph = Graph(load_network(backbone, size), readouts).eval().to(hardware.device)
        self._hardware = hardware

    def run(self, images: Iterable[np.ndarray | None]) -> Iterator[list[np.ndarray] | None]:
        for batch in batched(images, 8 if self._hardware.device == "cpu" else 64):
            readable = [pixels for pixels in batch if pixels is not None]
            rows = zip(*self._encode(np.stack(readable)), strict=True) if readable else iter(())
            for pixels in batch:
                yield None if pixels is None else list(next(rows))

    def _encode(self, pixels: np.ndarray) -> list[np.ndarray]:
        with torch.inference_mode(), self._hardware.autocast():
            outputs = self._graph(torch.from_numpy(pixels).to(self._hardware.device))
        return [output.float().cpu().numpy() for output in outputs]
