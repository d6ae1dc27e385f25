"""Files to pixels: find, decode, resize. The only such path, for every command."""

from fewsight.images.cells import escape_cell, unescape_cell
from fewsight.images.class_names import UNKNOWN_FOLDER
from fewsight.images.examples import LabelledFile, class_folders, read_examples
from fewsight.images.finding import OUTPUT_MARKER, find_images
from fewsight.images.hashing import content_hash, known_as
from fewsight.images.loading import DECODER_VERSION, load_digest, load_picture, load_pixels, stored_size
from fewsight.images.prefetch import Decoded, decode_ahead
from fewsight.images.preprocessing import Preprocessing
from fewsight.images.sources import ImageInput, UnreadableImage, path_of

__all__ = [
    "DECODER_VERSION",
    "OUTPUT_MARKER",
    "UNKNOWN_FOLDER",
    "Decoded",
    "ImageInput",
    "LabelledFile",
    "Preprocessing",
    "UnreadableImage",
    "class_folders",
    "content_hash",
    "decode_ahead",
    "escape_cell",
    "find_images",
    "known_as",
    "load_digest",
    "load_picture",
    "load_pixels",
    "path_of",
    "read_examples",
    "stored_size",
    "unescape_cell",
]
