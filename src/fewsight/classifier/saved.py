"""A saved classifier: one safetensors file with JSON metadata. No pickle, pixels or absolute paths."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fewsight import __version__
from fewsight.classifier.fitted import Fitted
from fewsight.classifier.formats import FORMAT_VERSION, pack, unpack
from fewsight.classifier.model import Placement
from fewsight.errors import FewsightError
from fewsight.progress import say
from fewsight.storage import atomic_write, link_target
from fewsight.storage.locks import holding, lock_for

SUFFIX = ".fewsight"
# It holds "VERSION CHECKSUM JSON". Several keys would be written in any order, and equal files would differ.
METADATA_KEY = "fewsight_classifier"

# The files that a classifier was loaded from: by real path, the checksum that it last saw there.
LoadedFrom = dict[str, str]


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


def write(path: Path, fitted: Fitted, keep_earlier: bool, loaded_from: LoadedFrom) -> None:
    """Save a classifier, but never over an update that was made to the file after it was loaded."""
    check_destination(path)
    text, tensors = pack(fitted)
    checksum, place = checksum_of(text, tensors), os.path.realpath(path)
    expected = loaded_from.get(place)

    def check_is_unchanged() -> None:
        if expected and not keep_earlier and _stored_checksum(path) not in (expected, checksum, None):
            raise FewsightError(
                f"{path} has been updated since this classifier was loaded from it, and saving would lose "
                "that update. Load it again and repeat your changes, or save under another name."
            )

    with atomic_write(path, keep_earlier=keep_earlier, check=check_is_unchanged) as partial:
        partial.write_bytes(save(tensors, {METADATA_KEY: f"{FORMAT_VERSION} {checksum} {text}"}))
    if expected:
        loaded_from[place] = checksum


def read(path: Path, placement: Placement, loaded_from: LoadedFrom) -> Fitted:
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
            f"{path} is in format {number}, from a newer fewsight. This one ({__version__}) reads "
            f"formats up to {FORMAT_VERSION}: upgrade it."
        )
    checksum, _, text = rest.partition(" ")
    if checksum != checksum_of(text, tensors):
        raise FewsightError(f"{path} is damaged: its contents do not match its checksum.")
    loaded_from[os.path.realpath(path)] = checksum
    return unpack(int(number), text, tensors, placement)


def _stored_checksum(path: Path) -> str | None:
    with suppress(FileNotFoundError, SafetensorError, LookupError), safe_open(path, "numpy") as file:
        return str((file.metadata() or {})[METADATA_KEY].split(" ", 2)[1])
    return None


def checksum_of(text: str, tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode())
        digest.update(tensor.reshape(-1).data)
    return digest.hexdigest()
