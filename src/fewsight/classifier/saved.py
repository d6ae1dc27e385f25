"""A saved classifier: one safetensors file with JSON metadata. No pickle, pixels or absolute paths."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fewsight import __version__
from fewsight.classifier.examples import Example
from fewsight.errors import FewsightError
from fewsight.images import Preprocessing
from fewsight.storage import atomic_write

FORMAT_VERSION = 1
SUFFIX = ".fewsight"
# It holds "VERSION CHECKSUM JSON". Several keys would be written in any order, and equal files would differ.
METADATA_KEY = "fewsight_classifier"


@dataclass(frozen=True)
class Settings:
    """All that decided the examples' features, and so must hold for the queries too."""

    method: str
    options: dict[str, Any]
    readout: str
    backbone: str
    backbone_sha256: str
    preprocessing: Preprocessing
    precision: str


def is_saved_classifier(path: Path) -> bool:
    """By its suffix, so that a damaged one is reported as such, or else by its metadata."""
    if path.suffix == SUFFIX or not path.is_file():
        return path.suffix == SUFFIX and not path.is_dir()
    with suppress(SafetensorError), safe_open(path, "numpy") as file:
        return METADATA_KEY in (file.metadata() or {})
    return False


def check_destination(path: Path) -> None:
    if path.exists() and not is_saved_classifier(path):
        raise FewsightError(f"{path} exists and is not a saved classifier, so it is left as it is.")


def write(path: Path, settings: Settings, examples: list[Example], keep_earlier: bool) -> None:
    check_destination(path)
    features = np.stack([example.features for example in examples])
    listed = [{"label": e.label, "name": e.name, "digest": e.digest} for e in examples]
    text = json.dumps({"written_by": __version__, "settings": asdict(settings), "examples": listed})
    metadata = {METADATA_KEY: f"{FORMAT_VERSION} {_checksum(text, features)} {text}"}
    with atomic_write(path, keep_earlier=keep_earlier) as partial:
        partial.write_bytes(save({"features": features}, metadata))


def read(path: Path) -> tuple[Settings, list[Example]]:
    if not path.is_file():
        raise FewsightError(f"There is no saved classifier at {path}.")
    try:
        with safe_open(path, "numpy") as file:
            number, _, rest = (file.metadata() or {})[METADATA_KEY].partition(" ")
            version = int(number)
            features = file.get_tensor("features") if version <= FORMAT_VERSION else None
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise FewsightError(f"{path} is damaged, or is not a saved classifier ({error}).") from error
    if features is None:
        raise FewsightError(
            f"{path} is in format {version}, from a newer fewsight. This one ({__version__}) reads format "
            f"{FORMAT_VERSION}: upgrade it."
        )
    checksum, _, text = rest.partition(" ")
    if checksum != _checksum(text, features):
        raise FewsightError(f"{path} is damaged: its contents do not match its checksum.")

    contents = json.loads(text)
    settings = contents["settings"]
    settings["preprocessing"] = Preprocessing.from_dict(settings["preprocessing"])
    listed = zip(contents["examples"], features, strict=True)
    return Settings(**settings), [Example(**about, features=rows) for about, rows in listed]


def _checksum(text: str, features: np.ndarray) -> str:
    digest = hashlib.sha256(f"{text}{features.dtype}{features.shape}".encode())
    digest.update(features.data)
    return digest.hexdigest()
