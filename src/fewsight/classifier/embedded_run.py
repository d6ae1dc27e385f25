"""A training run's weights inside a saved classifier, which then outlives the run's folder."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fewsight.encoder import Backbone, find_backbone
from fewsight.encoder.model_files import CONFIG, WEIGHTS
from fewsight.encoder.provenance import read_provenance
from fewsight.storage import atomic_write, cache_folder

FILES = (CONFIG, WEIGHTS[0])


def pack_run(backbone: Backbone) -> dict[str, np.ndarray]:
    """The bytes of its files. Empty for any other backbone, which its owner or its hub keeps."""
    if not (backbone.is_local and backbone.files.config and read_provenance(backbone.weights)):
        return {}
    folder = backbone.weights.parent
    files = {name: np.fromfile(folder / name, np.uint8) for name in FILES}
    find_backbone(folder, backbone.sha256)  # refuses weights that have changed since the fit
    return files


def unpack_run(files: Mapping[str, np.ndarray], name: str) -> Path:
    """A folder in the cache that serves as the backbone."""
    key = hashlib.sha256(b"".join(files[file].data for file in FILES)).hexdigest()[:32]
    folder = cache_folder("runs") / key / (Path(name).name.lstrip(".") or "run")
    for file in FILES:
        if not (folder / file).exists():
            with atomic_write(folder / file) as partial:
                files[file].tofile(partial)
    return folder
