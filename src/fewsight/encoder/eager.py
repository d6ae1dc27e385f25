"""The torch runtime: for CUDA, Apple's MPS, and CPUs that OpenVINO has no wheel for."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from fewsight.encoder.hardware import Hardware
from fewsight.streams import batched, with_gaps
from fewsight.threads import limit_torch_threads


class _Started(NamedTuple):
    inputs: list[np.ndarray | None]
    outputs: list[torch.Tensor]  # on the CPU, but on CUDA not filled until `done`
    done: torch.cuda.Event | None


class EagerRuntime:
    def __init__(self, graph: torch.nn.Module, hardware: Hardware) -> None:
        self._graph = graph.eval().to(hardware.device)
        self._hardware = hardware

    def run_all(self, inputs: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
        return filter(None, self.run(inputs))

    def run(self, images: Iterable[np.ndarray | None]) -> Iterator[list[np.ndarray] | None]:
        """Encode images in batches. A GPU works on one while the next is gathered and the last handed on."""
        earlier = _Started([], [], None)
        for batch in batched(images, 8 if self._hardware.device == "cpu" else 64):
            latest = self._start(batch)
            yield from _results(earlier)
            earlier = latest
        yield from _results(earlier)

    def _start(self, batch: list[np.ndarray | None]) -> _Started:
        device = self._hardware.device
        if all(pixels is None for pixels in batch):
            return _Started(batch, [], None)
        on_cuda = device.startswith("cuda")
        pixels = torch.from_numpy(np.stack([pixels for pixels in batch if pixels is not None]))
        with limit_torch_threads(), torch.inference_mode(), self._hardware.autocast(encoding=True):
            outputs = self._graph(
                (pixels.pin_memory() if on_cuda else pixels).to(device, non_blocking=on_cuda)
            )
            copies = [output.float().to("cpu", non_blocking=on_cuda) for output in outputs]
        return _Started(batch, copies, torch.cuda.current_stream(device).record_event() if on_cuda else None)


def _results(started: _Started) -> Iterator[list[np.ndarray] | None]:
    if started.done:
        started.done.synchronize()
    rows = zip(*(output.numpy() for output in started.outputs), strict=True)
    return with_gaps(map(list, rows), started.inputs)
