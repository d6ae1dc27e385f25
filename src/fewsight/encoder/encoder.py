"""Pixels to the outputs of some readouts, on whichever runtime suits the hardware."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from fewsight.encoder.backbone import Backbone
from fewsight.encoder.hardware import Hardware
from fewsight.encoder.readout import Readout
from fewsight.errors import FewsightError
from fewsight.images import ImageInput, Preprocessing
from fewsight.images.prefetch import each_readable


class Runtime(Protocol):
    def run(self, images: Iterable[np.ndarray | None]) -> Iterator[list[np.ndarray] | None]:
        """Yield a float32 array per readout for each (H, W, 3) image in turn. None passes through."""


class Encoder:
    def __init__(
        self, backbone: Backbone, size: int, readouts: Sequence[Readout], hardware: Hardware
    ) -> None:
        self._name = backbone.name
        self._runtime: Runtime
        if hardware.runtime == "openvino":
            from fewsight.encoder.compiled import CompiledRuntime

            self._runtime = CompiledRuntime(backbone, size, readouts, hardware.precision)
        else:
            from fewsight.encoder.eager import EagerRuntime
            from fewsight.encoder.graph import Graph
            from fewsight.encoder.vit import load_network

            self._runtime = EagerRuntime(
                Graph(load_network(backbone, size), readouts).conditioned(), hardware
            )

    def run(self, pictures: Iterable[np.ndarray | None]) -> Iterator[list[np.ndarray] | None]:
        """Yield a (rows, D) array for each readout, for each picture in turn. None passes through."""
        for outputs in self._runtime.run(pictures):
            if not all(np.isfinite(array).all() for array in outputs or ()):
                raise FewsightError(
                    f"The backbone {self._name} gives NaN or infinity: its weights are damaged."
                )
            yield outputs

    def encode(
        self, images: Iterable[ImageInput], preprocessing: Preprocessing
    ) -> Iterator[list[np.ndarray]]:
        """Decode and run images that must all be readable, as those of a data set must."""
        return filter(None, self.run(each_readable(images, preprocessing)))


def to_half(tokens: np.ndarray) -> np.ndarray:
    if np.abs(tokens).max() > np.finfo(np.float16).max:
        raise FewsightError("This backbone's tokens are too large for float16, in which they are stored.")
    return tokens.astype(np.float16)
