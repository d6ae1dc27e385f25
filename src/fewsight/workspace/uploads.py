"""Files that a client sent, and which of them are worth keeping."""

from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from fewsight.images import Preprocessing, UnreadableImage, formats, load_pixels, stored_size
from fewsight.images.finding import is_junk
from fewsight.images.opening import TOO_LARGE
from fewsight.storage.file_names import numbered_paths
from fewsight.workspace.names import numbered, path_parts, safe_path


class Upload(NamedTuple):
    name: str  # as it was sent: not to be trusted
    content: bytes

    def place_in(self, folder: Path, *, flat: bool = False) -> Path:
        """Choose the upload's path, with an image's suffix so that it cannot pass for a script or a page."""
        path = safe_path(self.name)
        if not formats.has_readable_suffix(path.name):
            path = path.with_name(f"{path.name}.{str(self.format).lower()}")
        return folder / (path.name if flat else path)

    def is_kept_at(self, path: Path) -> bool:
        """Tell whether this very file is there already, perhaps under a number."""
        namesakes = takewhile(Path.is_file, numbered_paths(path, numbered))
        return any(namesake.read_bytes() == self.content for namesake in namesakes)

    @property
    def format(self) -> str | None:
        return formats.format_of(self.content[: formats.SIGNATURE_BYTES])

    @property
    def has_too_many_pixels(self) -> bool:
        try:
            stored_size(self.content)
        except UnreadableImage as error:
            return error.cause == TOO_LARGE
        return False


def sift(uploads: Iterable[Upload], *, must_decode: bool) -> tuple[list[Upload], list[str]]:
    """Split uploads into those to keep and reasons for refusing others. System files are dropped."""
    kept, refusals = [], []
    for upload in uploads:
        if any(map(is_junk, path_parts(upload.name))):
            continue
        if fault := _wrong_kind(upload) or (must_decode and _damage(upload)):
            refusals.append(f"{upload.name}: {fault}")
        else:
            kept.append(upload)
    return kept, refusals


def _wrong_kind(upload: Upload) -> str | None:
    if formats.has_unsupported_suffix(upload.name):
        return f"an unsupported format; {formats.CONVERT_ADVICE}"
    return None if upload.format or formats.has_readable_suffix(upload.name) else "not an image"


def _damage(upload: Upload) -> str | None:
    try:
        load_pixels(upload.content, Preprocessing())
    except UnreadableImage as error:
        return error.cause
    return None
