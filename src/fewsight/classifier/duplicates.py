"""Examples that are one picture, perhaps resized or saved again."""

import numpy as np

from fewsight.methods.auto import USUAL_SPREADS, comparable

SAME_BELOW = 0.04  # a squared distance, where pictures of different things are about 2 apart
ROWS_AT_ONCE = 512


def near_copies(descriptors: np.ndarray) -> list[list[int]]:
    """descriptors: (S, descriptors, D). Every example is in one group, most of them alone."""
    scales = (np.array(USUAL_SPREADS, np.float32) * len(USUAL_SPREADS))[:, None] ** -0.5
    points = (comparable(descriptors) * scales).reshape(len(descriptors), -1)
    points -= points.mean(0)
    lengths = np.square(points).sum(1)
    groups: dict[int, list[int]] = {}
    leaders = list(range(len(points)))
    for start in range(0, len(points), ROWS_AT_ONCE):
        end = start + ROWS_AT_ONCE
        distances = lengths[start:end, None] + lengths[:end] - 2 * points[start:end] @ points[:end].T
        for row, first_alike in enumerate((distances < SAME_BELOW).argmax(1), start):
            leaders[row] = leaders[first_alike]
            groups.setdefault(leaders[row], []).append(row)
    return list(groups.values())
