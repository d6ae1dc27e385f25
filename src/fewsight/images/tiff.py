"""Which pages of a TIFF make up its picture, and reading those that Pillow would cut down."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from PIL import Image

from fewsight.errors import FewsightError
from fewsight.images.damage import check_stream_end
from fewsight.images.readers import (
    WHITE_IS_ZERO,
    PillowReader,
    Raster,
    Reader,
    Tag,
    as_samples,
    inverted,
    silence,
)

if TYPE_CHECKING:
    from tifffile import TiffFile

_NO_DATA_TAG = 42113  # GDAL's
_NEVER_END_IN_ZEROS = (5, 7, 8, 32946)  # compressions: LZW, JPEG and two codes for Deflate
_PREMULTIPLIED, _ALPHA = 1, 2  # kinds of extra sample
_COLOURS = {0: 1, 1: 1, 2: 3}  # by photometric interpretation: grey with white or black at zero; RGB


def open_tiff(file: BinaryIO, header: Image.Image | None) -> Reader:
    """Choose the pages and their reader. header: what Pillow made of the file, if it knows its kind."""
    import tifffile

    silence("tifffile")
    file.seek(0)
    tiff = tifffile.TiffFile(file, _multifile=False)  # OME metadata may name any other file
    if not tiff.pages:
        raise FewsightError("truncated or damaged (not a valid TIFF header)")
    pages, unused = _stack_pages(tiff) or _first_picture(tiff)
    first = pages[0].keyframe
    if first.compression in _NEVER_END_IN_ZEROS:
        for page in pages:
            check_stream_end(file, max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))))
    colours = _COLOURS.get(first.photometric)
    is_plain = colours is None or (first.bitspersample <= 8 and first.samplesperpixel == colours)
    if header and is_plain and len(pages) == 1 and not first.is_subifd:
        header.seek(first.index)
        return PillowReader(header, unused)
    if colours is None and len(pages) == 1:
        raise FewsightError("a kind of TIFF that is neither grey nor RGB")
    return TiffReader(pages, colours or 1, unused + first.imagedepth - 1)


class TiffReader(Reader):
    """Reads a TIFF that is deep, or has channels beyond grey or RGB."""

    def __init__(self, pages: list[Any], colours: int, unused_pages: int) -> None:
        self.pages, self.first, self.unused_pages = pages, pages[0].keyframe, unused_pages
        self.size = (self.first.imagewidth, self.first.imagelength)
        self.channel_count = len(pages) * self.first.samplesperpixel
        self.has_extra = len(pages) == 1 and self.channel_count > colours
        self.is_deep = self.first.dtype not in (np.uint8, np.bool_)

    def decode(self) -> Raster:
        layers = [_page_values(page) for page in self.pages]
        values = np.dstack(layers) if len(layers) > 1 else layers[0]
        tags, extra = self.first.tags, (0, *self.first.extrasamples)[-1]
        # From the tag itself: `page.photometric` is 0 also when the file does not say.
        if tags.valueof(Tag.PhotometricInterpretation) == WHITE_IS_ZERO:
            values[..., 0] = inverted(values[..., 0])
        no_data = None
        with suppress(ValueError):
            no_data = float(tags.valueof(_NO_DATA_TAG, ""))
        # Four samples with no word on the last are RGBA to most readers.
        may_be_alpha = extra in (_PREMULTIPLIED, _ALPHA) or (
            self.channel_count == 4 and not self.first.extrasamples
        )
        samples = as_samples(
            values, has_extra=self.has_extra, may_be_alpha=self.has_extra and may_be_alpha, no_data=no_data
        )
        if extra == _PREMULTIPLIED and isinstance(samples, Image.Image) and samples.mode == "RGBA":
            samples = Image.frombytes("RGBA", samples.size, samples.tobytes(), "raw", "RGBa")
        return Raster(samples, int(tags.valueof(Tag.Orientation, 1)), self.first.iccprofile)


def _page_values(page: Any) -> np.ndarray:
    """Decode a page to (H, W, C)."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (C, H, W, 1) or (1, H, W, C)
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)


def _stack_pages(tiff: "TiffFile") -> tuple[list[Any], int] | None:
    """Find a stack's channels at its first slice and time point, and count the other pages."""
    if not (tiff.is_imagej or tiff.is_ome or tiff.is_shaped):
        return None
    series = tiff.series[0]
    first = series.keyframe
    if first.is_reduced:
        return None
    shape = series.get_shape(False)
    axes = series.get_axes(False)
    # Pages run along the leading axes. That of an array of grey pages has no name, Q.
    sizes = [size for size, axis in zip(shape, axes, strict=True) if axis not in "YXS"]
    names = [axis for axis in axes if axis not in "YXS"]
    while sizes and np.prod(sizes) * first.size > series.size:
        del sizes[-1], names[-1]
    is_channel = "CE" if first.samplesperpixel > 1 else "CEQ"
    chosen = tuple(slice(None) if axis in is_channel else 0 for axis in names)
    numbers = np.arange(np.prod(sizes, dtype=int)).reshape(sizes)[chosen].ravel()
    pages = [page for number in numbers if number < len(series) and (page := series[int(number)]) is not None]
    total = sum(each.size // each.keyframe.size for each in tiff.series if not each.keyframe.is_reduced)
    return (pages, total - len(pages)) if pages else None


def _first_picture(tiff: "TiffFile") -> tuple[list[Any], int]:
    """Find the first page that is no thumbnail or mask, and count the other such pages."""
    first = tiff.pages.first
    pages = (page.aspage() for page in (*tiff.pages, *(first.pages or ())))
    pictures = [page for page in pages if not (page.is_reduced or page.is_mask)] or [first]
    return pictures[:1], len(pictures) - 1
