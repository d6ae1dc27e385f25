"""Images to features, decoding in parallel with the ViT."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fewsight.encoder.backbone import Backbone
from fewsight.encoder.hardware import Hardware
from fewsight.encoder.readout import Readout
from fewsight.errors import FewsightError
from fewsight.images import Decoded, ImageInput, Preprocessing, UnreadableImage, decode_ahead


class Runtime(Protocol):
    def run(self, images: Iterable[np.ndarray | None]) -> Iterator[list[np.ndarray] | None]:
        """For each (H, W, 3) image in turn, a float32 array for each readout. None passes through."""


class Encoded(NamedTuple):
    pixels: np.ndarray | None
    features: list[np.ndarray]  # one (rows, D) array for each readout; empty if there is an error
    error: UnreadableImage | None
    digest: str  # the picture's identity
    unused_pages: int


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

    def encode(self, images: Iterable[ImageInput | None], preprocessing: Preprocessing) -> Iterator[Encoded]:
        """One result for each image, in order, holding only a few images at a time. None passes through."""
        under_way: deque[Decoded] = deque()

        def pixels() -> Iterator[np.ndarray | None]:
            for decoded in decode_ahead(images, preprocessing):
                under_way.append(decoded)
                yield decoded.pixels

        for features in self._runtime.run(pixels()):
            decoded = under_way.popleft()
            yield Encoded(
                decoded.pixels,
                self._checked(features or []),
                decoded.error,
                decoded.digest,
                decoded.unused_pages,
            )

    def run(self, pictures: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
        """The features of pixels that are ready for the ViT."""
        return (self._checked(features or []) for features in self._runtime.run(pictures))

    def _checked(self, features: list[np.ndarray]) -> list[np.ndarray]:
        if not all(np.isfinite(array).all() for array in features):
            raise FewsightError(f"The backbone {self._name} gives NaN or infinity: its weights are damaged.")
        return features


def to_half(tokens: np.ndarray) -> np.ndarray:
    if np.abs(tokens).max() > np.finfo(np.float16).max:
        raise FewsightError("This backbone's tokens are too large for float16, in which they are stored.")
    return tokens.astype(np.float16)
