"""One backbone at one image size, the features that are read from it, and the description of them."""

import hashlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain

import numpy as np

from fewsight.encoder import Backbone, Encoder, Hardware, Readout, to_half
from fewsight.encoder.readout import GRAPH_VERSION
from fewsight.images import DECODER_VERSION, Preprocessing
from fewsight.methods.descriptors import ATTENTION

_recent_encoder = lru_cache(maxsize=4)(Encoder)  # cross-validation and the page fit again and again
_LOADING = threading.Lock()


@dataclass(frozen=True)
class FeatureSpec:
    """How some features were made. Saved classifiers hold it, and every cache's key comes from it."""

    backbone: str
    backbone_sha256: str
    size: int  # of the images that this backbone sees
    names: tuple[str, ...]
    preprocessing: Preprocessing  # how they were decoded. Its size is that of the first backbone.
    precision: str

    def key(self, runtime: str = "") -> str:
        """Hash all that decides the features, apart from the image. A backbone's name decides nothing."""
        described = (astuple(replace(self, backbone="")), runtime, GRAPH_VERSION, DECODER_VERSION)
        return hashlib.sha256(repr(described).encode()).hexdigest()


@dataclass(frozen=True)
class Extractor:
    backbone: Backbone
    size: int
    readouts: tuple[Readout, ...]
    hardware: Hardware
    prefix: str = ""  # of its features' names, such as "second/". The first backbone has none.
    has_attention: bool = True  # the encoder also gives the attention map, which guides explanations

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.prefix + name for readout in self.readouts for name in readout.feature_names)

    def spec(self, preprocessing: Preprocessing) -> FeatureSpec:
        name, sha256 = self.backbone.name, self.backbone.sha256
        return FeatureSpec(name, sha256, self.size, self.names, preprocessing, self.hardware.precision)

    def cache_key(self, preprocessing: Preprocessing) -> str | None:
        return self.spec(preprocessing).key(self.hardware.runtime)

    @cached_property
    def encoder(self) -> Encoder:
        readouts = (*self.readouts, ATTENTION) if self.has_attention else self.readouts
        with _LOADING:
            return _recent_encoder(self.backbone, self.size, readouts, self.hardware)

    def run(self, pictures: Iterable[np.ndarray | None]) -> Iterator[dict[str, np.ndarray] | None]:
        """Yield each picture's features, in float16. None passes through, and loads no encoder."""
        remaining = iter(pictures)
        for first in remaining:
            if first is None:
                yield None
            else:
                for outputs in self.encoder.run(chain([first], remaining)):
                    yield (
                        None
                        if outputs is None
                        else self.named(list(map(to_half, outputs[: len(self.readouts)])))
                    )

    def attention(self, pixels: np.ndarray) -> np.ndarray:
        """Give the attention that each patch of one picture gets, as (rows, columns)."""
        (outputs,) = filter(None, self.encoder.run([pixels]))
        return outputs[-1]

    def named(self, outputs: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Name the outputs of the readouts."""
        pairs = zip(self.readouts, outputs, strict=True)
        return {
            self.prefix + name: part for each, output in pairs for name, part in each.named(output).items()
        }
