"""A training run's weights inside a saved classifier, which then outlives the run's folder."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from fewsight.encoder import Backbone, find_backbone
from fewsight.encoder.model_files import CONFIG, WEIGHTS
from fewsight.encoder.provenance import read_provenance
from fewsight.storage import cache_folder
from fewsight.storage.cache_entries import writing_to_cache
from fewsight.storage.partial_files import remove_leftovers

FILES = (CONFIG, WEIGHTS[0])


def pack_run(backbone: Backbone) -> dict[str, np.ndarray]:
    """Return the bytes of a run's files, or nothing for another backbone, which its owner or hub keeps."""
    if not (backbone.is_local and backbone.files.config and read_provenance(backbone.weights)):
        return {}
    folder = backbone.weights.parent
    files = {name: np.fromfile(folder / name, np.uint8) for name in FILES}
    find_backbone(folder, backbone.sha256)  # refuses weights that have changed since the fit
    return files


def unpack_run(files: Mapping[str, np.ndarray], name: str) -> Path:
    """Return a folder in the cache that holds exactly these files, and so serves as the backbone."""
    key = hashlib.sha256(b"".join(files[file].data for file in FILES)).hexdigest()[:32]
    folder = cache_folder("runs") / key / (Path(name).name.lstrip(".") or "run")
    remove_leftovers(folder)
    for file in FILES:
        if not _holds(folder / file, files[file]):
            with writing_to_cache(folder / file) as unpacked:
                unpacked.write(files[file].data)
    return folder


def _holds(path: Path, content: np.ndarray) -> bool:
    with suppress(OSError), path.open("rb") as file:
        # A megabyte at a time, which is faster than a copy of the whole.
        pieces = np.split(content, range(0, len(content), 1 << 20))
        return all(file.read(len(piece)) == piece.tobytes() for piece in pieces) and not file.read(1)
    return False
