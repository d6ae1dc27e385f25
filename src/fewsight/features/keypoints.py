"""SIFT keypoints (Lowe, 2004), by which a picture is known again after it is shifted, turned or scaled."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from fewsight.features.extractor import FeatureSpec
from fewsight.images import Preprocessing

KEYPOINTS = "keypoints"  # the feature's name
SIDE, MOST_KEYPOINTS = 112, 80
# Each row is a keypoint's x and y in half pixels, and its 128 descriptor values. The strongest comes first,
# and rows that are not needed are 0. Saved classifiers hold these, so never change how they are made.
NO_KEYPOINTS = np.zeros((MOST_KEYPOINTS, 130), np.uint8)
_LEAST_CONTRAST = 0.002  # far below the usual, so that smooth things have keypoints too


@dataclass(frozen=True)
class KeypointFinder:
    size: int  # of the pixels that it is given

    def cache_key(self, preprocessing: Preprocessing) -> str:
        return FeatureSpec("", "", self.size, (KEYPOINTS,), preprocessing, "").key()

    def run(self, pictures: Iterable[np.ndarray | None]) -> Iterator[dict[str, np.ndarray] | None]:
        return (None if pixels is None else {KEYPOINTS: find_keypoints(pixels)} for pixels in pictures)


def find_keypoints(pixels: np.ndarray) -> np.ndarray:
    import cv2

    grey = ImageOps.autocontrast(Image.fromarray(pixels).convert("L").resize((SIDE, SIDE)))
    sift = cv2.SIFT.create(MOST_KEYPOINTS, 3, _LEAST_CONTRAST, 10, 1.6, cv2.CV_8U, True)
    points, descriptors = sift.detectAndCompute(np.asarray(grey), None)
    strongest = sorted(range(len(points)), key=lambda i: (-points[i].response, points[i].pt, points[i].angle))
    rows = NO_KEYPOINTS.copy()
    for row, number in zip(rows, strongest, strict=False):
        row[:2], row[2:] = np.round(2 * np.array(points[number].pt)), descriptors[number]
    return rows
