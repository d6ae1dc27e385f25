"""The rows of an unfinished job, kept beside its output so that the next run need not make them again."""

import hashlib
import json
import os
import stat
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from fewsight.classifier.classifier import Classifier
from fewsight.classifier.formats import pack
from fewsight.classifier.prediction import COLUMNS, DEFECT, Prediction
from fewsight.classifier.saved import checksum_of
from fewsight.errors import FewsightError
from fewsight.progress import say
from fewsight.storage import PRIVATE, copy_permissions, link_target
from fewsight.storage.cache_entries import checksum
from fewsight.storage.locks import holding, lock_for
from fewsight.storage.stamps import file_stamp

_START_OF_RECORD = b'{"key": "'
_BEFORE_CHECKSUM = b', "checksum": "'
_NO_ROW = -1


class Journal:
    """The record of finished rows, from which an interrupted job resumes.

    JSON Lines: a key that stands for the classifier and the image's file, a row, and a checksum.
    """

    def __init__(self, file: BinaryIO, paths: Sequence[str], job: bytes) -> None:
        self._file, self._paths = file, paths
        # Taken before any image is read, so that a file which changes meanwhile matches no later key.
        self._keys = [_key(job, path) for path in paths]
        earlier = dict(self._earlier_rows())
        self._offsets = array("q", (earlier.get(key, _NO_ROW) for key in self._keys))
        self.pending = [path for path, offset in zip(paths, self._offsets, strict=True) if offset == _NO_ROW]
        self.is_outdated = bool(earlier) and len(self.pending) == len(paths)

    def record(self, predictions: Iterable[Prediction]) -> None:
        """Append the predictions, one for each of the pending images in order."""
        numbers = (number for number, offset in enumerate(self._offsets) if offset == _NO_ROW)
        end = self._file.seek(0, os.SEEK_END)
        for prediction, number in zip(predictions, numbers, strict=True):
            record = json.dumps({"key": self._keys[number].hex(), **prediction.as_dict()})
            self._offsets[number] = end
            end += self._file.write(_sealed(record.encode().removesuffix(b"}")))
            self._file.flush()  # enough to survive a kill; what a power cut loses is only labelled again

    def predictions(self) -> Iterator[Prediction]:
        """Yield one prediction for each image, in order, once none is pending."""
        for path, offset in zip(self._paths, self._offsets, strict=True):
            self._file.seek(offset)
            if not (row := _verified_row(self._file.readline())):
                raise FewsightError(f"{self._file.name} was damaged while the job ran.")
            yield _prediction(row | {"path": path})

    def _earlier_rows(self) -> Iterator[tuple[bytes, int]]:
        """Yield keys and offsets. An unreadable image is tried again: the cause may have passed."""
        offset = self._file.seek(0)
        for line in self._file:
            if not line.endswith(b"\n"):
                self._file.truncate(offset)
                break
            if (row := _verified_row(line)) and row["error"] is None:
                yield bytes.fromhex(row["key"]), offset
            offset += len(line)


@contextmanager
def open_journal(output: Path, paths: Sequence[str], classifier: Classifier, top: int) -> Iterator[Journal]:
    """Open the journal. It is deleted if the block finishes, and otherwise left for the next run."""
    path = output.with_name(f"{output.name}.unfinished.jsonl")
    with _only_writer_of(output):
        _check_is_journal(path)
        try:
            _create_like(output, path)
            with path.open("a+b") as file:
                yield Journal(file, paths, _fingerprint(classifier, top))
        except BaseException:
            if path.is_file() and path.stat().st_size:
                say(f"The rows so far are in {path}. Run the same command again to resume.")
            elif path.is_file():
                path.unlink()
            raise
        path.unlink()


@contextmanager
def _only_writer_of(output: Path) -> Iterator[None]:
    output.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            # Another run holds a killed run's lock for a moment while it tidies the folder.
            stack.enter_context(holding(lock_for(link_target(output), "journal"), timeout=0.5))
        except TimeoutError:
            raise FewsightError(f"Another run is writing {output}. Wait, or choose another output.") from None
        yield


def _create_like(output: Path, path: Path) -> None:
    """Create the journal with the output's permissions, since it holds the same rows."""
    if output.exists():
        path.touch(PRIVATE)
        copy_permissions(output, path)
        if not os.access(path, os.R_OK | os.W_OK):
            path.chmod(stat.S_IMODE(path.stat().st_mode) | PRIVATE)


def _check_is_journal(path: Path) -> None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        start = file.read(1 << 20).strip(b"\0")  # a power cut can leave zeros where the data should be
        if not (_START_OF_RECORD.startswith(start) or _START_OF_RECORD in start or _BEFORE_CHECKSUM in start):
            raise FewsightError(
                f"{path} is not a journal, so it is left as it is. Move it, or choose another output."
            )


def _sealed(record: bytes) -> bytes:
    """Finish a JSON object that lacks its closing brace with a checksum of all that comes before."""
    return record + _BEFORE_CHECKSUM + checksum(b"", record).hex().encode() + b'"}\n'


def _verified_row(line: bytes) -> dict[str, Any] | None:
    record = line.rpartition(_BEFORE_CHECKSUM)[0]
    return json.loads(record + b"}") if record and line == _sealed(record) else None


def _fingerprint(classifier: Classifier, top: int) -> bytes:
    """Hash all that decides a row, apart from the image."""
    fitted = classifier.fitted()
    keys = [spec.key() for spec in fitted.model.settings.features]
    return hashlib.sha256(ascii((keys, checksum_of(*pack(fitted, with_run=False)), top)).encode()).digest()


def _key(job: bytes, path: str) -> bytes:
    stamp = file_stamp(path)
    return hashlib.blake2b(job + ascii((path, stamp and stamp.across_runs)).encode(), digest_size=16).digest()


def _prediction(row: dict[str, Any]) -> Prediction:
    fields = {name: row.pop(name) for name in (*COLUMNS, DEFECT) if name in row}
    _, *ranked = row.values()  # the key, then labels and confidences by turns
    return Prediction(**fields, runners_up=tuple(zip(ranked[::2], ranked[1::2], strict=True)))
