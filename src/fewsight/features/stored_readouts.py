"""The outputs of one encoder for a set of images, each computed once and then read from the token store."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from shutil import disk_usage
from threading import Lock

import numpy as np

from fewsight.encoder import Readout, to_half
from fewsight.errors import warn
from fewsight.features.token_store import BYTES_BESIDE_TOKENS, TokenFolder, TokenStore, make_room
from fewsight.progress import track
from fewsight.storage import check_free_space

Numbers = Sequence[int] | np.ndarray
# Images' numbers to each one's arrays, one for each folder in order.
Encode = Callable[[Sequence[int]], Iterable[list[np.ndarray]]]


class StoredReadouts:
    def __init__(
        self,
        digests: Mapping[int, str],
        folders: Mapping[Readout, TokenFolder],
        wanted: Sequence[Readout],
        encode: Encode,
    ) -> None:
        """Prepare to load readouts from their folders.

        wanted: the readouts to load. The encoder's other outputs are stored too, if there is room.
        """
        self._digests, self._folders, self._wanted, self._encode = digests, folders, wanted, encode
        self._encoding = Lock()  # episodes load from several threads, and the encoder is made on first use

    def load(self, numbers: Numbers) -> dict[Readout, np.ndarray]:
        """Return (B, rows, D) in float16 for each readout. What the store lacks is encoded on the spot."""
        rows = [{r: self._folders[r].read(self._digests[number]) for r in self._wanted} for number in numbers]
        if absent := [i for i, row in enumerate(rows) if any(array is None for array in row.values())]:
            with self._encoding:
                for i, entry in zip(absent, self._entries([numbers[i] for i in absent]), strict=True):
                    rows[i] = dict(entry)
        return {readout: np.array([row[readout] for row in rows]) for readout in self._wanted}

    def fill(self, store: TokenStore, in_use: set[Path]) -> None:
        """Encode what the store lacks, as far as its cap allows. in_use: never evicted; ours are added."""
        distinct = {digest: number for number, digest in self._digests.items()}
        folders = [self._folders[readout] for readout in self._wanted]
        in_use.update(folder.path(digest) for folder in folders for digest in distinct)
        missing = [n for digest, n in distinct.items() if not all(folder.claim(digest) for folder in folders)]
        if not missing:
            return

        stream = self._entries(missing)
        first = next(stream)  # it tells the size of an entry
        sizes = {readout: array.nbytes + BYTES_BESIDE_TOKENS for readout, array in first.items()}
        all_bytes = len(missing) * sum(sizes.values())
        kept = list(sizes) if all_bytes <= min(store.cap, disk_usage(store.root).free) else self._wanted
        room = make_room(store, len(missing) * sum(sizes[readout] for readout in kept), in_use)
        kept = list(sizes) if room >= all_bytes else self._wanted
        entry_bytes = sum(sizes[readout] for readout in kept)
        count = min(len(missing), room // entry_bytes)
        check_free_space(store.root, count * entry_bytes, f"Storing the tokens of {count} images")
        if count < len(missing):
            warn(
                f"{len(missing) - count} images do not fit the token store's cap of {store.cap / 1e9:g} GB, "
                "so they are encoded each time they are used. A larger --cache-gb would be faster."
            )

        entries = zip(missing, islice(chain([first], stream), count), strict=False)
        for number, entry in track(entries, "Encoding", count):
            for readout in kept:
                self._folders[readout].write(self._digests[number], entry[readout])

    def _entries(self, numbers: Sequence[int]) -> Iterator[dict[Readout, np.ndarray]]:
        return (
            dict(zip(self._folders, map(to_half, arrays), strict=True)) for arrays in self._encode(numbers)
        )
