"""The rows of an unfinished job, kept beside its output so that the next run need not make them again."""

import hashlib
import json
import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from fewsight import __version__
from fewsight.classifier.classifier import Classifier
from fewsight.classifier.prediction import COLUMNS, Prediction
from fewsight.errors import FewsightError
from fewsight.progress import say

_START_OF_RECORD = b'{"key": "'
_NO_ROW = -1


class Journal:
    """JSON Lines: a row of the output, with a key that stands for the classifier and the image's file."""

    def __init__(self, file: BinaryIO, paths: Sequence[str], job: bytes) -> None:
        self._file, self._paths = file, paths
        # Taken before any image is read, so that a file which changes meanwhile matches no later key.
        self._keys = [_key(job, path) for path in paths]
        earlier = dict(self._earlier_rows())
        self._offsets = array("q", (earlier.get(key, _NO_ROW) for key in self._keys))
        self.pending = [path for path, offset in zip(paths, self._offsets, strict=True) if offset == _NO_ROW]
        self.is_outdated = bool(earlier) and len(self.pending) == len(paths)

    def record(self, predictions: Iterable[Prediction]) -> None:
        """predictions: one for each of the pending images, in order."""
        numbers = (number for number, offset in enumerate(self._offsets) if offset == _NO_ROW)
        end = self._file.seek(0, os.SEEK_END)
        for prediction, number in zip(predictions, numbers, strict=True):
            line = json.dumps({"key": self._keys[number].hex(), **prediction.as_dict()}) + "\n"
            self._offsets[number] = end
            end += self._file.write(line.encode())
            self._file.flush()  # enough to survive a kill; what a power cut loses is only labelled again

    def predictions(self) -> Iterator[Prediction]:
        """One for each image, in order, once none is pending."""
        for path, offset in zip(self._paths, self._offsets, strict=True):
            self._file.seek(offset)
            yield _prediction(json.loads(self._file.readline()) | {"path": path})

    def _earlier_rows(self) -> Iterator[tuple[bytes, int]]:
        """Keys and offsets. An unreadable image is tried again: the cause may have passed."""
        offset = self._file.seek(0)
        for line in self._file:
            if not line.endswith(b"\n"):
                self._file.truncate(offset)
                break
            with suppress(ValueError, LookupError, TypeError):  # a damaged line
                if (row := json.loads(line))["error"] is None:
                    yield bytes.fromhex(row["key"]), offset
            offset += len(line)


@contextmanager
def open_journal(output: Path, paths: Sequence[str], classifier: Classifier, top: int) -> Iterator[Journal]:
    """The journal is deleted if the block finishes, and otherwise left for the next run."""
    path = output.with_name(f"{output.name}.unfinished.jsonl")
    with _only_writer_of(output):
        _check_is_journal(path)
        try:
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
    """The system releases the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    output.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(output.with_name(f".{output.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FewsightError(f"Another run is writing {output}. Wait, or choose another output.") from None
    try:
        yield
    finally:
        # Deleted while still held, or it might be the next run's. Windows refuses, and deletes it on release.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def _check_is_journal(path: Path) -> None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        # A power cut can leave zeros where the data should be.
        if not _START_OF_RECORD.startswith(file.read(len(_START_OF_RECORD)).rstrip(b"\0")):
            raise FewsightError(f"{path} is not a journal, so it is left as it is. Choose another output.")


def _fingerprint(classifier: Classifier, top: int) -> bytes:
    """Of all that decides a row, apart from the image."""
    judge = classifier.judge()
    labels = [example.label for example in judge.examples]
    described = (__version__, judge.model.settings, labels, float(classifier.unknown_above), top)
    digest = hashlib.sha256(ascii(described).encode())
    for values in (*(part for example in judge.examples for part in example.features), *judge.head.values()):
        digest.update(values.tobytes())
    return digest.digest()


def _key(job: bytes, path: str) -> bytes:
    """Without the inode, which some network file systems number afresh at each mount."""
    stamp = None
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116 (making a Path would take longer than the call)
        stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return hashlib.blake2b(job + ascii((path, stamp)).encode(), digest_size=16).digest()


def _prediction(row: dict[str, Any]) -> Prediction:
    fields = {name: row.pop(name) for name in COLUMNS}
    _, *ranked = row.values()  # the key, then labels and confidences by turns
    return Prediction(**fields, runners_up=tuple(zip(ranked[::2], ranked[1::2], strict=True)))
