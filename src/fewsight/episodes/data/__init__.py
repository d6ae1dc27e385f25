"""The benchmarks' images, and any folder of class folders, in the layouts that researchers have them."""

from fewsight.episodes.data.image_set import ImageSet, describe_sizes, fingerprint, open_images
from fewsight.episodes.data.splits import SPLITS, Part, split_classes

__all__ = ["SPLITS", "ImageSet", "Part", "describe_sizes", "fingerprint", "open_images", "split_classes"]
