"""The features of files seen before, by content, in one bounded SQLite database."""

import hashlib
import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewsight.classifier.arguments import path_of
from fewsight.images import ImageInput, UnreadableImage, content_hash
from fewsight.storage import cache_folder

MOST_BYTES = 1 << 30
LARGEST_FILE = 200_000_000  # bytes; hashing one that is then refused would only delay the refusal
ENTRIES_AT_ONCE = 32  # to write, and to evict
_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, digest TEXT, arrays BLOB);
"""
_BYTES_IN_USE = """SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_EVICT = "DELETE FROM features WHERE rowid IN (SELECT rowid FROM features ORDER BY rowid LIMIT ?)"


class Key(NamedTuple):
    path: str
    stamp: tuple[int, ...]  # from before the file was hashed
    value: bytes


class FeatureCache:
    """It only saves time, so a locked, full or read-only database does not stop the job."""

    def __init__(self, database: sqlite3.Connection | None, made_with: object) -> None:
        self._database, self._made_with = database, repr(made_with)
        self._unwritten: list[tuple[bytes, str, bytes]] = []

    def key(self, image: ImageInput) -> Key | None:
        """None for an image in memory, of which nothing is ever kept."""
        if (
            self._database
            and (path := path_of(image))
            and (stamp := _stamp(path))
            and stamp[0] <= LARGEST_FILE
        ):
            with suppress(UnreadableImage):
                return Key(
                    path, stamp, hashlib.sha256(f"{self._made_with}{content_hash(path)}".encode()).digest()
                )
        return None

    def read(self, key: Key | None) -> tuple[str, list[np.ndarray]] | None:
        """The pixels' digest and the features."""
        with suppress(sqlite3.Error):
            query = "SELECT digest, arrays FROM features WHERE key = ?"
            if self._database and key and (row := self._database.execute(query, [key.value]).fetchone()):
                file, arrays = io.BytesIO(row[1]), []
                while file.tell() < len(row[1]):
                    arrays.append(np.load(file))
                return row[0], arrays
        return None

    def write(self, key: Key | None, digest: str, features: list[np.ndarray]) -> None:
        # A file that changed between hashing and decoding would be kept under its earlier content.
        if not self._database or not key or _stamp(key.path) != key.stamp:
            return
        file = io.BytesIO()
        for array in features:
            np.save(file, array)
        self._unwritten.append((key.value, digest, file.getvalue()))
        if len(self._unwritten) >= ENTRIES_AT_ONCE:
            self.flush()

    def close(self) -> None:
        if self._database:
            self.flush()
            self._database.close()

    def flush(self) -> None:
        entries, self._unwritten = self._unwritten, []
        if self._database and entries:
            with suppress(sqlite3.Error), self._database as database:
                database.executemany("REPLACE INTO features VALUES (?, ?, ?)", entries)
                while database.execute(_BYTES_IN_USE).fetchone()[0] > MOST_BYTES:
                    database.execute(_EVICT, [ENTRIES_AT_ONCE])


@contextmanager
def open_feature_cache(made_with: object, enabled: bool) -> Iterator[FeatureCache]:
    """made_with: all that decides the features, apart from the file."""
    with closing(FeatureCache(_connect() if enabled else None, made_with)) as cache:
        yield cache


def _connect() -> sqlite3.Connection | None:
    with suppress(OSError, sqlite3.OperationalError):
        path = cache_folder("features") / "features.sqlite"
        path.touch(0o600)  # features say something of the pictures
        # A stream of results may be read on from another thread, though never from two at once.
        database = sqlite3.connect(path, timeout=0.2, check_same_thread=False)
        try:
            database.executescript(_SETUP)
            return database
        except sqlite3.DatabaseError as error:
            database.close()
            if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                path.unlink()
    return None


def _stamp(path: str) -> tuple[int, ...] | None:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return None
