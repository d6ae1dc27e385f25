"""The CPU runtime: the torch graph, compiled once by OpenVINO and cached."""

import hashlib
import platform
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from fewsight.encoder.backbone import Backbone
from fewsight.encoder.lean_openvino import ov
from fewsight.encoder.readout import GRAPH_VERSION, Readout
from fewsight.progress import working
from fewsight.storage import atomic_write, cache_folder
from fewsight.threads import thread_limit


@cache
def _core() -> ov.Core:
    return ov.Core()


def cpu_capabilities() -> list[str]:
    return list(_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"))


def cpu_has_bfloat16() -> bool:
    return "BF16" in cpu_capabilities()


class CompiledRuntime:
    """Each core encodes one image at a time, which is faster than sharing a batch between cores."""

    def __init__(self, backbone: Backbone, size: int, readouts: Sequence[Readout], precision: str) -> None:
        self._idle: list[ov.InferRequest] = []  # shared between calls and threads
        settings: dict[str, object] = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "INFERENCE_PRECISION_HINT": "bf16" if precision != "float32" and cpu_has_bfloat16() else "f32",
            "ENABLE_CPU_PINNING": False,  # the cores are shared with the decoders, and with other programs
        }
        made_from = (backbone.sha256, size, precision, [readout.name for readout in readouts], GRAPH_VERSION)
        made_for = (settings, ov.get_version(), platform.machine(), cpu_capabilities())
        key = hashlib.sha256(repr((made_from, made_for)).encode()).hexdigest()[:32]
        if threads := thread_limit():  # not in the key: one graph serves any number
            settings["INFERENCE_NUM_THREADS"] = threads
        path = cache_folder("graphs") / f"{key}.blob"
        try:
            # The model reads its weights from this mapping for as long as it lives.
            self._blob = ov.Tensor(np.memmap(path, np.uint8, mode="c"), shared_memory=True)
            self._model = _core().import_model(self._blob, "CPU", settings)
        except (FileNotFoundError, ValueError, RuntimeError):  # not cached yet, or damaged
            with working(f"Compiling {backbone.name} for this CPU (once)"):
                self._model = _core().compile_model(
                    _convert(backbone, size, readouts, precision), "CPU", settings
                )
                with atomic_write(path) as partial:
                    partial.write_bytes(self._model.export_model().getbuffer())
        # Twice as many requests as streams, so that a core never waits for Python.
        self._most_running = 2 * self._model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")

    def run(self, images: Iterable[np.ndarray | None]) -> Iterator[list[np.ndarray] | None]:
        running: deque[ov.InferRequest | None] = deque()

        def finish_oldest() -> list[np.ndarray] | None:
            request = running.popleft()
            if request is None:
                return None
            request.wait()
            outputs = [tensor.data[0].copy() for tensor in request.output_tensors]
            self._idle.append(request)
            return outputs

        for pixels in images:
            request = None
            if pixels is not None:
                request = self._request()
                request.get_input_tensor().data[0] = pixels
                request.start_async()
            running.append(request)
            if len(running) > self._most_running:
                yield finish_oldest()
        while running:
            yield finish_oldest()

    def _request(self) -> ov.InferRequest:
        try:
            return self._idle.pop()
        except IndexError:
            return self._model.create_infer_request()


def _convert(backbone: Backbone, size: int, readouts: Sequence[Readout], precision: str) -> ov.Model:
    import torch

    from fewsight.encoder.graph import Graph
    from fewsight.encoder.vit import load_network

    graph = Graph(load_network(backbone, size), readouts).conditioned()
    example = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer warns of each shape that it fixes, and all are fixed
        model = ov.convert_model(graph, example_input=example, input=[list(example.shape)])
        if precision != "int8":
            return model
        from fewsight.encoder.quantised import quantise

        return quantise(model, graph, size, may_saturate=not cpu_has_bfloat16())
