"""Which file formats are read, and how they are recognised."""

import re
from pathlib import PurePath

# Keys are Pillow's names. It is offered only the format that matches, so none of its other readers ever runs.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF.{4}WEBP",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{13}\x00{3}",
    "AVIF": rb".{4}ftyp(?:.{4})*?avi[fs]",
    "HEIF": rb".{4}ftyp(?:hei[cmsx]|hev[cmsx]|m[is]f1)",
    "JPEG2000": rb"\x00{3}\x0cjP  |\xff\x4f\xff\x51",
    "PPM": rb"P[1-6]\s+(?:#|\d+\s+\d)",
}
SIGNATURE_BYTES = 48

_READABLE = re.compile(
    r"\.(jpe?g|jpe|jfif|mpo|a?png|webp|avifs?|tiff?|bmp|gif|hei[cf]s?|hif|jp2|j2k|p[bgpn]m)", re.IGNORECASE
)
# Camera raw files are TIFFs inside, and read as such would give a thumbnail or the sensor's mosaic.
_UNSUPPORTED = re.compile(
    r"\.(cr[23w]|dng|nef|nrw|arw|sr[2fw]|orf|rw2|raf|pef|raw|3fr|iiq|x3f"
    r"|jxl|jxr|svgz?|eps|ps[db]|xcf|exr|hdr|pfm|tga|pcx|ico|dds|qoi|dcm|dicom|fits?|nii|czi|nd2|lif|lsm|svs|ndpi)",
    re.IGNORECASE,
)
CONVERT_ADVICE = "convert to JPEG, PNG or TIFF"


def format_of(head: bytes) -> str | None:
    """Name the format of a file that starts with these bytes."""
    return next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL)), None)


def has_readable_suffix(name: str) -> bool:
    return bool(_READABLE.fullmatch(PurePath(name).suffix))


def has_unsupported_suffix(name: str) -> bool:
    """Tell whether the name is that of a picture in a format that is not read."""
    return bool(_UNSUPPORTED.fullmatch(PurePath(name).suffix))
