"""Damage at the end of a file, which decoders pass over in silence or take too seriously."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

from PIL import Image

from fewsight.errors import FewsightError

_ZERO_FILLED = "truncated or damaged (its end is filled with zeros, as after an interrupted copy)"
_FEW_ZEROS = 32  # compressed data may end in this many by chance
_PIXELS_PER_ZERO = 2000  # lossy WebP spends a zero byte on about 10,000 blank pixels
_JPEG_END = b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # those that state their length
_JPEG_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_END_MARKERS = {"PNG": b"IEND", "JPEG2000": _JPEG_END}


def check_end(file: BinaryIO, header: Image.Image) -> None:
    """Refuse a file whose compressed pixels give way to zeros. Padding after its end is no fault."""
    if not _tail(file, _FEW_ZEROS).strip(b"\0"):
        file.seek(0)
        if _is_zero_filled(file.read(), header):
            raise FewsightError(_ZERO_FILLED)


def check_stream_end(file: BinaryIO, end: int) -> None:
    """Refuse a compressed stream that has only zeros before its end, an offset in the file."""
    file.seek(max(end - _FEW_ZEROS, 0))
    if file.read(_FEW_ZEROS) == bytes(_FEW_ZEROS):
        raise FewsightError(_ZERO_FILLED)


def completed_jpeg(file: BinaryIO, at_least: int | None) -> Image.Image | None:
    """Decode a JPEG that lacks its end marker, or refuse it if it lacks pixels too. None if it has one."""
    if _tail(file, 2) == _JPEG_END:
        return None
    file.seek(0)
    data = file.read()
    first_scan = next(_scans(data), None)
    if first_scan is None or _JPEG_END in data[first_scan.stop :]:  # phones append data of their own
        return None
    is_zero_filled = data.endswith(bytes(_FEW_ZEROS))
    data = (data.rstrip(b"\0") if is_zero_filled else data).removesuffix(b"\xff")
    with suppress(OSError, ValueError):  # it stops within a header
        scans = list(_scans(data))
        restarts = len(_JPEG_RESTART.findall(data, scans[-1].stop if scans else 0))
        # libjpeg makes up what is missing. So every pixel is there only if what follows changes none.
        fillers = (bytes(64), b"\xaa" * 64 + bytes([0xFF, 0xD0 + restarts % 8]) + b"\x55" * 64)
        picture = _drafted(data + _JPEG_END, at_least)
        others = (_drafted(data + filler + _JPEG_END, at_least).tobytes() for filler in fillers)
        has_all_scans = _finished_coefficients(data[scan] for scan in scans) >= 64 * len(picture.getbands())
        if has_all_scans and all(other == picture.tobytes() for other in others):
            return picture
    raise FewsightError(_ZERO_FILLED if is_zero_filled else "truncated (the end of the picture is missing)")


def _tail(file: BinaryIO, length: int) -> bytes:
    file.seek(max(file.seek(0, io.SEEK_END) - length, 0))
    return file.read()


def _is_zero_filled(data: bytes, header: Image.Image) -> bool:
    kept = data.rstrip(b"\0")
    if header.format in _END_MARKERS:
        return _END_MARKERS[header.format] not in kept
    if header.format == "GIF":
        return not kept.endswith(b"\0;")
    if header.format == "WEBP":
        end = 8 + int.from_bytes(data[4:8], "little") - header.width * header.height // _PIXELS_PER_ZERO
    elif header.format in ("AVIF", "HEIF"):
        end = max(_media_box_ends(data), default=0)
    else:
        return False  # in uncompressed pixels, zeros are black
    exif = header.info.get("exif") or b""  # it may come last, and cameras pad it
    return end - len(kept) > _FEW_ZEROS + len(exif) - len(exif.rstrip(b"\0"))


def _media_box_ends(data: bytes) -> Iterator[int]:
    start = 0
    while start + 8 <= len(data):
        size, kind = int.from_bytes(data[start : start + 4]), data[start + 4 : start + 8]
        if size == 1:  # a 64-bit size follows
            size = int.from_bytes(data[start + 8 : start + 16])
        start = start + size if size else len(data)
        if kind == b"mdat":
            yield start


def _scans(jpeg: bytes) -> Iterator[slice]:
    """Find the header of each scan, passing over any EXIF thumbnail."""
    end = 0
    while marker := _JPEG_MARKER.search(jpeg, end):
        end = marker.start(2) + int.from_bytes(marker[2])
        if marker[1] == b"\xda":
            yield slice(marker.end(), end)


def _finished_coefficients(scan_headers: Iterable[bytes]) -> int:
    """Count the coefficients that have their last bit. Progressive files spread them over several scans."""
    return sum(
        components * (last - first + 1)
        for components, *_, first, last, bits in scan_headers
        if bits & 0x0F == 0
    )


def _drafted(jpeg: bytes, at_least: int | None) -> Image.Image:
    picture = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    picture.draft(None, (at_least, at_least) if at_least else None)
    return picture
