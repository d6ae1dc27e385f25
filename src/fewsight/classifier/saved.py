"""A saved classifier: one safetensors file with JSON metadata. No pickle, pixels or absolute paths."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fewsight import __version__
from fewsight.classifier.examples import Example
from fewsight.errors import FewsightError
from fewsight.images import Preprocessing
from fewsight.locks import holding, lock_for
from fewsight.progress import say
from fewsight.storage import atomic_write, link_target

FORMAT_VERSION = 1
SUFFIX = ".fewsight"
# It holds "VERSION CHECKSUM JSON". Several keys would be written in any order, and equal files would differ.
METADATA_KEY = "fewsight_classifier"

# The files that a classifier was loaded from: by real path, the checksum that it last saw there.
LoadedFrom = dict[str, str]


@dataclass(frozen=True)
class Settings:
    """All that decided the examples' features, and so must hold for the queries too."""

    method: str
    options: dict[str, Any]
    preset: str
    readouts: list[str]
    backbone: str
    backbone_sha256: str
    preprocessing: Preprocessing
    precision: str


class Contents(NamedTuple):
    settings: Settings
    examples: list[Example]
    unknown_above: float | None
    head: dict[str, np.ndarray]  # the weights of a head that was adapted to the examples
    run: dict[str, np.ndarray]  # the bytes of a training run's files, if the backbone is one


def is_saved_classifier(path: Path) -> bool:
    """Tell by its suffix, so that a damaged one is reported as such, or else by its metadata."""
    if path.suffix == SUFFIX or not path.is_file():
        return path.suffix == SUFFIX and not path.is_dir()
    with suppress(SafetensorError), safe_open(path, "numpy") as file:
        return METADATA_KEY in (file.metadata() or {})
    return False


def check_destination(path: Path) -> None:
    """Refuse to replace a file that is not a saved classifier."""
    if path.exists() and not is_saved_classifier(path):
        raise FewsightError(f"{path} exists and is not a saved classifier, so it is left as it is.")


@contextmanager
def updating(path: Path) -> Iterator[None]:
    """Make runs that load, change and save this classifier take turns, so that each builds on the last."""
    lock_file = lock_for(link_target(path), "update")
    with ExitStack() as stack:
        try:
            stack.enter_context(holding(lock_file, timeout=1))
        except TimeoutError:
            say(f"Waiting for another run that is updating {path}.")
            stack.enter_context(holding(lock_file))
        except OSError as error:
            raise FewsightError(f"Cannot write {path}: {error.strerror}.") from error
        yield


def write(path: Path, contents: Contents, keep_earlier: bool, loaded_from: LoadedFrom | None = None) -> None:
    """Save a classifier, but never over an update that was made to the file after it was loaded."""
    check_destination(path)
    settings, examples, unknown_above, head, run = contents
    by_readout = enumerate(zip(*(example.features for example in examples), strict=True))
    tensors = {f"features.{number}": np.concatenate(arrays) for number, arrays in by_readout}
    tensors |= {f"head.{name}": value for name, value in head.items()}
    tensors |= {f"run.{name}": value for name, value in run.items()}
    listed = [
        {"label": e.label, "name": e.name, "digest": e.digest, "copies": len(e.features[0])} for e in examples
    ]
    fields = {"written_by": __version__, "settings": asdict(settings), "unknown_above": unknown_above}
    text = json.dumps(fields | {"examples": listed})
    checksum, place = _checksum(text, tensors), os.path.realpath(path)
    expected = (loaded_from or {}).get(place)

    def check_is_unchanged() -> None:
        if expected and not keep_earlier and _stored_checksum(path) not in (expected, checksum, None):
            raise FewsightError(
                f"{path} has been updated since this classifier was loaded from it, and saving would lose "
                "that update. Load it again and repeat your changes, or save under another name."
            )

    with atomic_write(path, keep_earlier=keep_earlier, check=check_is_unchanged) as partial:
        partial.write_bytes(save(tensors, {METADATA_KEY: f"{FORMAT_VERSION} {checksum} {text}"}))
    if loaded_from and expected:
        loaded_from[place] = checksum


def read(path: Path, loaded_from: LoadedFrom | None = None) -> Contents:
    """Read a classifier, and note in `loaded_from` what the file held."""
    if not path.is_file():
        raise FewsightError(f"There is no saved classifier at {path}.")
    try:
        # Read in one go, since another run may replace the file at any time.
        with safe_open(path, "numpy") as file:
            number, _, rest = (file.metadata() or {})[METADATA_KEY].partition(" ")
            names = file.keys()
            tensors = (
                {name: file.get_tensor(name) for name in names} if int(number) <= FORMAT_VERSION else None
            )
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise FewsightError(f"{path} is damaged, or is not a saved classifier ({error}).") from error
    if tensors is None:
        raise FewsightError(
            f"{path} is in format {number}, from a newer fewsight. This one ({__version__}) reads format "
            f"{FORMAT_VERSION}: upgrade it."
        )
    checksum, _, text = rest.partition(" ")
    if checksum != _checksum(text, tensors):
        raise FewsightError(f"{path} is damaged: its contents do not match its checksum.")
    if loaded_from is not None:
        loaded_from[os.path.realpath(path)] = checksum

    fields = json.loads(text)
    settings = fields["settings"] | {
        "preprocessing": Preprocessing.from_dict(fields["settings"]["preprocessing"])
    }

    def part(prefix: str) -> dict[str, np.ndarray]:
        return {key.removeprefix(prefix): tensors[key] for key in sorted(tensors) if key.startswith(prefix)}

    ends = np.cumsum([about.pop("copies") for about in fields["examples"]])
    features = zip(*(np.split(array, ends[:-1]) for array in part("features.").values()), strict=True)
    examples = [
        Example(**about, features=list(own)) for about, own in zip(fields["examples"], features, strict=True)
    ]
    return Contents(Settings(**settings), examples, fields["unknown_above"], part("head."), part("run."))


def _stored_checksum(path: Path) -> str | None:
    with suppress(FileNotFoundError, SafetensorError, LookupError), safe_open(path, "numpy") as file:
        return str((file.metadata() or {})[METADATA_KEY].split(" ", 2)[1])
    return None


def _checksum(text: str, tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode())
        digest.update(tensor.data)
    return digest.hexdigest()
