"""Tell which files hold the same picture: by their bytes at once, and by their pixels once they are read."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from fewsight.images import UnreadableImage, content_hash
from fewsight.workspace.folder import File


class ContentHashes:
    """The hash of each file's bytes, computed once. Any thread may use it."""

    def __init__(self) -> None:
        self._by_id: dict[str, str] = {}

    def of(self, file: File) -> str:
        """Hash a file. One that cannot be opened gets its id, which nothing else equals."""
        if file.id not in self._by_id:
            with suppress(UnreadableImage):
                self._by_id[file.id] = content_hash(file.path)
        return self._by_id.get(file.id, file.id)

    def known(self, file: File) -> str | None:
        return self._by_id.get(file.id)

    def keep_only(self, ids: Collection[str]) -> None:
        for key in [key for key in list(self._by_id) if key not in ids]:
            self._by_id.pop(key, None)


def pixel_key(digest: str | None) -> str | None:
    """Reduce a picture's digest to the part that no value range affects."""
    return digest.rpartition(":")[2] if digest else None


class ExampleIndex:
    """The examples, by the keys of their pictures: the content hash and the pixel key."""

    def __init__(self, examples: Iterable[File], hashes: ContentHashes, digests: Mapping[str, str]) -> None:
        """Index the examples. digests: by id, for those that have been read."""
        self._by_key: dict[str | None, list[File]] = defaultdict(list)
        for file in examples:
            for key in filter(None, (hashes.of(file), pixel_key(digests.get(file.id)))):
                self._by_key[key].append(file)

    def showing(self, content: str | None, digest: str | None) -> list[File]:
        """List the examples that have these bytes or these pixels."""
        same_bytes, same_pixels = self._by_key.get(content, ()), self._by_key.get(pixel_key(digest), ())
        return list(dict.fromkeys((*same_bytes, *same_pixels))) if same_bytes or same_pixels else []
