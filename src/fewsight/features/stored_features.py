"""The features of a set of images, by the cheapest route to each readout."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewsight.encoder import Backbone, Encoder, Hardware, Readout, all_tokens
from fewsight.features.extractor import FeatureSpec
from fewsight.features.stored_readouts import Encode, Numbers, StoredReadouts
from fewsight.features.token_store import TokenFolder, TokenStore
from fewsight.images import ImageInput, Preprocessing, content_hash
from fewsight.methods.auto import Auto

if TYPE_CHECKING:
    from fewsight.encoder.eager import EagerRuntime

# What the methods need by default. One pass through the ViT gives all three, so all are kept when any is
# asked for, and the next method finds its own ready. They always come from the same graph, so a result
# does not depend on which run filled the store.
USUAL_READOUTS = (all_tokens(1), all_tokens(0), Auto().readout)


class StoredFeatures:
    def __init__(
        self,
        images: Mapping[int, ImageInput],
        readouts: Sequence[Readout],
        backbone: Backbone,
        preprocessing: Preprocessing,
        hardware: Hardware,
        store: TokenStore,
    ) -> None:
        """Open the images' stored features, encoding whatever the store lacks."""
        self._images, self._backbone, self._preprocessing = images, backbone, preprocessing
        self._hardware, self._store = hardware, store
        self._in_use: set[Path] = set()
        self.digests = {number: content_hash(image) for number, image in images.items()}

        # A run that tuned only its last blocks shares the tokens before them with the backbone it began as.
        tuned = backbone.provenance.tuned_blocks
        wanted = list(dict.fromkeys(readouts))
        resumed = [r for r in wanted if tuned and r.blocks_left is not None and not self._is_untouched(r)]
        usual = [r for r in wanted if r in USUAL_READOUTS and r not in resumed]
        others = [r for r in wanted if r not in usual + resumed]
        self._parts = [self._from_pixels(group) for group in (usual, others) if group]
        if resumed:
            self._parts.append(
                self._from_tokens(resumed, max(tuned or 0, *(r.blocks_left or 0 for r in resumed)))
            )

    def load(self, numbers: Numbers) -> dict[Readout, np.ndarray]:
        """Load these images' features for each readout: (B, rows, D), float16."""
        return {readout: array for part in self._parts for readout, array in part.load(numbers).items()}

    def _is_untouched(self, readout: Readout) -> bool:
        tuned, left = self._backbone.provenance.tuned_blocks, readout.blocks_left
        return tuned is not None and left is not None and left >= tuned and readout == all_tokens(left)

    def _from_pixels(self, wanted: list[Readout]) -> StoredReadouts:
        group = USUAL_READOUTS if wanted[0] in USUAL_READOUTS else wanted
        encoder = cache(lambda: Encoder(self._backbone, self._preprocessing.size, group, self._hardware))

        def encode(numbers: Sequence[int]) -> Iterator[list[np.ndarray]]:
            return encoder().encode((self._images[number] for number in numbers), self._preprocessing)

        return self._filled(group, wanted, encode, self._hardware)

    def _from_tokens(self, wanted: list[Readout], blocks_left: int) -> StoredReadouts:
        start = all_tokens(blocks_left)
        tokens = cache(lambda: self._from_pixels([start]))

        @cache
        def runtime() -> "EagerRuntime":
            from fewsight.encoder.eager import EagerRuntime
            from fewsight.encoder.graph import Graph
            from fewsight.encoder.vit import load_network

            network = load_network(self._backbone, self._preprocessing.size)
            return EagerRuntime(Graph(network, wanted, blocks_left), self._hardware)

        def encode(numbers: Sequence[int]) -> Iterator[list[np.ndarray]]:
            return runtime().run_all(tokens().load([number])[start][0] for number in numbers)

        return self._filled(
            wanted, wanted, encode, replace(self._hardware, runtime="torch, from stored tokens")
        )

    def _filled(
        self,
        group: Sequence[Readout],
        wanted: list[Readout],
        encode: Encode,
        hardware: Hardware,
    ) -> StoredReadouts:
        def folder(readout: Readout) -> TokenFolder:
            origin = self._backbone.provenance
            owner = (origin.base_name, origin.base_sha256) if self._is_untouched(readout) else None
            name, sha256 = owner or (self._backbone.name, self._backbone.sha256)
            size, names = self._preprocessing.size, (readout.name,)
            spec = FeatureSpec(str(name), str(sha256), size, names, self._preprocessing, hardware.precision)
            return TokenFolder.of(self._store, spec, hardware.runtime)

        stored = StoredReadouts(self.digests, {readout: folder(readout) for readout in group}, wanted, encode)
        stored.fill(self._store, self._in_use)
        return stored
