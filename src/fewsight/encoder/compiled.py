"""The CPU runtime: a torch module, compiled once by OpenVINO and cached."""

import hashlib
import platform
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from fewsight.encoder.backbone import Backbone
from fewsight.encoder.child_process import in_child_process
from fewsight.encoder.lean_openvino import ov
from fewsight.encoder.narrow_weights import as_bfloat16, as_int8, narrow_weights
from fewsight.encoder.readout import GRAPH_VERSION, Readout
from fewsight.progress import working
from fewsight.storage import cache_folder
from fewsight.storage.cache_entries import read_entry, write_entry
from fewsight.threads import thread_limit

# Inputs that need no work and wait behind one that does. They let an earlier stage run on meanwhile.
MOST_PASSING = 24


@cache
def _core() -> ov.Core:
    return ov.Core()


def cpu_capabilities() -> list[str]:
    return list(_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"))


def cpu_has_bfloat16() -> bool:
    """Tell whether the CPU computes in bfloat16.

    Some AVX2 laptops list BF16 though they only convert it. OpenVINO does not choose it on those.
    """
    return (
        "BF16" in cpu_capabilities()
        and _core().get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16
    )


class GraphSource(NamedTuple):
    """How to make a graph that is not in the cache."""

    convert: Callable[[], ov.Model]  # needs torch
    narrow: Callable[[np.ndarray], ov.Node] | None  # how to store the matrices, if not in float32

    def convert_quietly(self) -> ov.Model:
        """Convert without the warnings of torch, OpenVINO and NNCF, on which a user cannot act."""
        with warnings.catch_warnings(action="ignore"):
            return self.convert()


class CompiledGraph:
    """A graph that OpenVINO compiles once and loads from the cache afterwards.

    Each core encodes one input at a time, which is faster than sharing a batch between cores.
    """

    def __init__(
        self, name: str, made_from: object, source: GraphSource, settings: dict[str, object]
    ) -> None:
        """Load the cached graph, or compile it. The repr of `made_from` must tell it from any other."""
        self._idle: list[ov.InferRequest] = []  # shared between calls and threads
        settings = settings | {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "ENABLE_CPU_PINNING": False,  # the cores are shared with the decoders, and with other programs
        }
        made_for = (settings, ov.get_version(), platform.machine(), cpu_capabilities())
        key = hashlib.sha256(repr((made_from, GRAPH_VERSION, made_for)).encode()).hexdigest()[:32]
        if threads := thread_limit():  # not in the key: one graph serves any number
            settings["INFERENCE_NUM_THREADS"] = threads
        path = cache_folder("graphs") / f"{key}.graph"
        if not self._load(path, settings):
            # Processes that start together take turns, and the later ones find the graph made.
            with working(f"Compiling {name} for this CPU (once)"), FileLock(cache_folder("locks") / key):
                if not self._load(path, settings):
                    self._compile(source, path, settings)
        # Twice as many requests as streams, so that a core never waits for Python.
        self._most_running = 2 * self._model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")

    def _load(self, path: Path, settings: dict[str, object]) -> bool:
        content = read_entry(path, mapped=True)
        if content is None:
            return False
        try:
            blob = ov.Tensor(np.frombuffer(content, np.uint8), shared_memory=True)
            self._model = _core().import_model(blob, "CPU", settings)
        except RuntimeError:  # the mapping ends here, so that Windows lets the file be replaced
            return False
        self._blob = blob  # the model reads its weights from it for as long as it lives
        return True

    def _compile(self, source: GraphSource, path: Path, settings: dict[str, object]) -> None:
        """Convert and compile in a process each, so that their needs for memory do not add up."""
        # OpenVINO reports a full disk as a RuntimeError.
        with suppress(OSError, RuntimeError), tempfile.TemporaryDirectory() as folder:
            converted = Path(folder) / "model.xml"
            in_child_process(
                lambda: ov.save_model(source.convert_quietly(), converted, compress_to_fp16=False)
            )
            in_child_process(lambda: _store(_core().read_model(converted), source, path, settings))
        if not self._load(path, settings):  # it could not be stored
            self._model = _compiled(source.convert_quietly(), source, settings)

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
            while running and (
                running[0] is None
                or len(running) - running.count(None) > self._most_running
                or len(running) > self._most_running + MOST_PASSING
            ):
                yield finish_oldest()
        while running:
            yield finish_oldest()

    def _request(self) -> ov.InferRequest:
        try:
            return self._idle.pop()
        except IndexError:
            return self._model.create_infer_request()


class CompiledRuntime(CompiledGraph):
    """A ViT with its readouts, for (H, W, 3) uint8 images."""

    def __init__(self, backbone: Backbone, size: int, readouts: Sequence[Readout], precision: str) -> None:
        in_bfloat16 = precision != "float32" and cpu_has_bfloat16()

        def convert() -> ov.Model:
            from fewsight.encoder.conversion import convert_vision

            return convert_vision(backbone, size, readouts, precision == "int8", may_saturate=not in_bfloat16)

        source = GraphSource(convert, as_bfloat16 if in_bfloat16 and precision != "int8" else None)
        made_from = (backbone.sha256, size, precision, [readout.name for readout in readouts])
        settings: dict[str, object] = {"INFERENCE_PRECISION_HINT": "bf16" if in_bfloat16 else "f32"}
        super().__init__(backbone.name, made_from, source, settings)


class CompiledText(CompiledGraph):
    """SigLIP's text side. Its weights are int8 at every precision, as loading them is half of its work."""

    def __init__(self, backbone: Backbone) -> None:
        def convert() -> ov.Model:
            from fewsight.encoder.conversion import convert_text

            return convert_text(backbone)

        assert backbone.files.config
        made_from = (backbone.sha256, "text", backbone.files.config.read_bytes())
        settings = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 32}
        super().__init__(
            f"the text side of {backbone.name}", made_from, GraphSource(convert, as_int8), settings
        )


def _compiled(model: ov.Model, source: GraphSource, settings: dict[str, object]) -> ov.CompiledModel:
    if source.narrow:
        narrow_weights(model, source.narrow)
    return _core().compile_model(model, "CPU", settings)


def _store(model: ov.Model, source: GraphSource, path: Path, settings: dict[str, object]) -> None:
    write_entry(path, _compiled(model, source, settings).export_model().getbuffer())
