"""A file that a client sent."""

from pathlib import Path
from typing import NamedTuple

from fewsight.images import UnreadableImage, formats, stored_size
from fewsight.images.finding import is_junk
from fewsight.images.opening import TOO_LARGE
from fewsight.workspace.names import path_parts, safe_path


class Upload(NamedTuple):
    name: str  # as it was sent: not to be trusted
    content: bytes

    def place_in(self, folder: Path) -> Path:
        """Choose the upload's path, with a picture's suffix so that it cannot pass for a script or a page."""
        path = safe_path(self.name)
        if not _has_picture_suffix(path.name):
            path = path.with_name(f"{path.name}.{str(self.format).lower()}")
        return folder / path

    @property
    def format(self) -> str | None:
        return formats.format_of(self.content[: formats.SIGNATURE_BYTES])

    @property
    def is_junk(self) -> bool:
        return any(map(is_junk, path_parts(self.name)))

    @property
    def is_picture(self) -> bool:
        """Tell whether it is a picture by its content or its name, even one that cannot be read."""
        return bool(self.format) or _has_picture_suffix(self.name)

    @property
    def has_too_many_pixels(self) -> bool:
        try:
            stored_size(self.content)
        except UnreadableImage as error:
            return error.cause == TOO_LARGE
        return False


def _has_picture_suffix(name: str) -> bool:
    return formats.has_readable_suffix(name) or formats.has_unsupported_suffix(name)
