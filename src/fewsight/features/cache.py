"""The features of files seen before, by content, in one bounded SQLite database."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load, save

from fewsight.images import ImageInput, UnreadableImage, content_hash, path_of
from fewsight.storage import PRIVATE, cache_folder
from fewsight.storage.cache_entries import checksum, verified
from fewsight.storage.partial_files import remove
from fewsight.storage.stamps import Stamp, file_stamp

ENTRY_FORMAT = 3  # part of the key, so that entries in another format are never met
MOST_BYTES = 1 << 30
LARGEST_FILE = 200_000_000  # bytes; hashing one that is then refused would only delay the refusal
ENTRIES_AT_ONCE = 32  # to write, and to evict
LOCK_WAIT_SECONDS = 0.2
PAUSE_SECONDS = 2.0  # after a failure, so that a database which stays locked does not slow every image

# A write-ahead log needs memory that all its users share, so it breaks where a home is on NFS.
# Nothing is flushed to the disk: a power cut can damage only what the checksums then catch.
_SETUP = """
PRAGMA journal_mode = DELETE;
PRAGMA synchronous = OFF;
PRAGMA cell_size_check = ON;
CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, digest TEXT, arrays BLOB);
"""
_READ = "SELECT CAST(digest AS BLOB), CAST(arrays AS BLOB) FROM features WHERE key = ?"
_BYTES_IN_USE = """SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_EVICT = "DELETE FROM features WHERE rowid IN (SELECT rowid FROM features ORDER BY rowid LIMIT ?)"
# Failures that say nothing against the file. Any other means that it is damaged.
_PASSING_FAILURES = (
    "SQLITE_BUSY",
    "SQLITE_LOCKED",
    "SQLITE_FULL",
    "SQLITE_IOERR",
    "SQLITE_CANTOPEN",
    "SQLITE_READONLY_DBMOVED",
)


class HashedFile(NamedTuple):
    path: str
    stamp: Stamp  # from before the file was hashed
    sha256: str

    def is_unchanged(self) -> bool:
        return file_stamp(self.path) == self.stamp


class FeatureCache:
    """A database of the features of images seen before.

    It only saves time, so a locked, full, read-only or damaged database does not stop the job.
    """

    def __init__(self, path: Path | None) -> None:
        """Open the database at this path or, given None, keep nothing."""
        self._path = path
        self._unwritten: list[tuple[bytes, str, bytes]] = []
        self._database: sqlite3.Connection | None = None
        self._paused_until = 0.0
        self._connection()

    def hashed(self, image: ImageInput) -> HashedFile | None:
        """Hash an image's file. Returns None for an image in memory, of which nothing is ever kept."""
        if self._path and (path := path_of(image)) and (stamp := file_stamp(path)):
            with suppress(UnreadableImage):
                if stamp.size <= LARGEST_FILE:
                    return HashedFile(path, stamp, content_hash(path))
        return None

    def read(self, made_with: str, subject: str) -> tuple[str, dict[str, np.ndarray]] | None:
        """Return a digest and features, or None if the entry is missing or damaged.

        made_with: a `FeatureSpec`'s key. subject: a file's hash, or a text.
        """
        row, key = None, _key(made_with, subject)
        if database := self._connection():
            with self._surviving_failure():
                row = database.execute(_READ, [key]).fetchone()
        if not (row and all(row) and (content := verified(key + row[0], row[1]))):
            return None
        return row[0].decode(), load(bytes(content))

    def write(self, made_with: str, subject: str, digest: str, features: Mapping[str, np.ndarray]) -> None:
        """Keep a subject's features. They reach the database a few at a time."""
        key, content = _key(made_with, subject), save(dict(features))
        self._unwritten.append((key, digest, content + checksum(key + digest.encode(), content)))
        if len(self._unwritten) >= ENTRIES_AT_ONCE:
            self.flush()

    def close(self) -> None:
        self.flush()
        self._disconnect()

    def flush(self) -> None:
        """Write the waiting entries, and evict the oldest if the database is then too large."""
        entries, self._unwritten = self._unwritten, []
        if entries and (database := self._connection()):
            with self._surviving_failure(), database:
                database.executemany("REPLACE INTO features VALUES (?, ?, ?)", entries)
                while database.execute(_BYTES_IN_USE).fetchone()[0] > MOST_BYTES:
                    if not database.execute(_EVICT, [ENTRIES_AT_ONCE]).rowcount:
                        raise sqlite3.DatabaseError("It is empty, and yet too large.")

    def _connection(self) -> sqlite3.Connection | None:
        if self._path and not self._database and time.monotonic() >= self._paused_until:
            with self._surviving_failure():
                self._path.touch(PRIVATE)  # features say something of the pictures
                # A stream of results may be read on from another thread, though never from two at once.
                self._database = sqlite3.connect(
                    self._path, timeout=LOCK_WAIT_SECONDS, check_same_thread=False
                )
                self._database.executescript(_SETUP)
        return self._database

    @contextmanager
    def _surviving_failure(self) -> Iterator[None]:
        """Do without the database for a while if the block fails, and delete it if it is damaged."""
        try:
            yield
        # A damaged schema can give a message that is not UTF-8, and a damaged length a MemoryError.
        except (sqlite3.Error, OSError, UnicodeDecodeError, MemoryError) as error:
            self._disconnect()
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            name = getattr(error, "sqlite_errorname", "")
            if not (isinstance(error, OSError) or name.startswith(_PASSING_FAILURES)):
                for suffix in ("-journal", "-wal", "-shm", ""):
                    with suppress(OSError):
                        remove(Path(f"{self._path}{suffix}"))

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
            self._database = None


def open_feature_cache(enabled: bool) -> "closing[FeatureCache]":
    return closing(FeatureCache(cache_folder("features") / "features.sqlite" if enabled else None))


def _key(made_with: str, subject: str) -> bytes:
    return hashlib.sha256(f"{ENTRY_FORMAT} {made_with} {subject}".encode()).digest()
