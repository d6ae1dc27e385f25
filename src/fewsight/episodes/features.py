"""The features of a set of images, each encoded once and then read from the token store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from shutil import disk_usage

import numpy as np

from fewsight.encoder import Backbone, Encoder, Hardware, Readout, all_tokens, to_half
from fewsight.episodes.store import HEADER_BYTES, Shelf, Store, make_room
from fewsight.errors import warn
from fewsight.images import ImageInput, Preprocessing, content_hash
from fewsight.methods.auto import Auto
from fewsight.progress import track
from fewsight.storage import check_free_space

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
        store: Store,
    ) -> None:
        """Encode whatever the store lacks. Images past its cap are encoded whenever they are loaded."""
        self._images, self._preprocessing, self._store = images, preprocessing, store
        self.digests = {number: content_hash(image) for number, image in images.items()}
        self._wanted = list(dict.fromkeys(readouts))
        others = tuple(readout for readout in self._wanted if readout not in USUAL_READOUTS)
        self._groups = [group for group in (USUAL_READOUTS, others) if set(group) & set(self._wanted)]
        self._shelves = {
            readout: Shelf(store.root, backbone, preprocessing, hardware, readout)
            for readout in chain(*self._groups)
        }
        self._encoder: Callable[[tuple[Readout, ...]], Encoder] = cache(
            lambda group: Encoder(backbone, preprocessing.size, group, hardware)
        )
        for group in self._groups:
            self._fill(group)

    def load(self, numbers: Sequence[int] | np.ndarray) -> dict[Readout, np.ndarray]:
        """For each readout, these images' features: (B, rows, D), float16."""
        features: dict[Readout, np.ndarray] = {}
        for group in self._groups:
            wanted = [readout for readout in group if readout in self._wanted]
            rows = [{r: self._shelves[r].read(self.digests[number]) for r in wanted} for number in numbers]
            if absent := [i for i, row in enumerate(rows) if any(array is None for array in row.values())]:
                for i, encoded in zip(absent, self._encode(group, [numbers[i] for i in absent]), strict=True):
                    rows[i] = dict(encoded)
            features |= {readout: np.array([row[readout] for row in rows]) for readout in wanted}
        return features

    def _encode(
        self, group: tuple[Readout, ...], numbers: Sequence[int]
    ) -> Iterator[dict[Readout, np.ndarray]]:
        images = (self._images[number] for number in numbers)
        for encoded in self._encoder(group).encode(images, self._preprocessing):
            if encoded.error:
                raise encoded.error
            yield dict(zip(group, map(to_half, encoded.features), strict=True))

    def _fill(self, group: tuple[Readout, ...]) -> None:
        wanted = [readout for readout in group if readout in self._wanted]
        distinct = {digest: number for number, digest in self.digests.items()}
        missing = [
            n for digest, n in distinct.items() if not all(self._shelves[r].claim(digest) for r in wanted)
        ]
        if not missing:
            return

        stream = self._encode(group, missing)
        first = next(stream)  # it tells the size of an entry
        sizes = {readout: array.nbytes + HEADER_BYTES for readout, array in first.items()}
        root, cap = self._store
        in_use = {self._shelves[readout].path(digest) for readout in self._wanted for digest in distinct}
        all_bytes = len(missing) * sum(sizes.values())
        kept = group if all_bytes <= min(cap, disk_usage(root).free) else wanted
        room = make_room(root, cap, len(missing) * sum(sizes[readout] for readout in kept), in_use)
        kept = group if room >= all_bytes else wanted
        entry_bytes = sum(sizes[readout] for readout in kept)
        count = min(len(missing), room // entry_bytes)
        check_free_space(root, count * entry_bytes, f"Storing the tokens of {count} images")
        if count < len(missing):
            warn(
                f"{len(missing) - count} images do not fit the token store's cap of {cap / 1e9:g} GB, so "
                "they are encoded each time they are drawn. A larger --cache-gb would be faster."
            )

        entries = zip(missing, islice(chain([first], stream), count), strict=False)
        for number, entry in track(entries, "Encoding", count):
            for readout in kept:
                self._shelves[readout].write(self.digests[number], entry[readout])
