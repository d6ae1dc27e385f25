"""The torch runtime: for CUDA, Apple's MPS, and CPUs that OpenVINO has no wheel for."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from fewsight.batches import batched
from fewsight.encoder.graph import Graph
from fewsight.encoder.hardware import Hardware


class EagerRuntime:
    def __init__(self, graph: Graph, hardware: Hardware) -> None:
        self._graph = graph.eval().to(hardware.device)
        self._hardware = hardware

    def run_all(self, inputs: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
        return filter(None, self.run(inputs))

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
