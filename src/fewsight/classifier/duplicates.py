"""Examples that are one picture, perhaps resized or saved again."""

import numpy as np

from fewsight.methods.auto import USUAL_SPREADS, comparable

SAME_BELOW = 0.04  # a squared distance, where pictures of different things are about 2 apart
ROWS_AT_ONCE = 512


def near_copies(descriptors: np.ndarray) -> list[list[int]]:
    """descriptors: (S, descriptors, D). Every example is in one group, most of them alone."""
    points = _points(descriptors)
    groups: dict[int, list[int]] = {}
    leaders = list(range(len(points)))
    for start in range(0, len(points), ROWS_AT_ONCE):
        end = start + ROWS_AT_ONCE
        for row, first_alike in enumerate(_are_same(points[start:end], points[:end]).argmax(1), start):
            leaders[row] = leaders[first_alike]
            groups.setdefault(leaders[row], []).append(row)
    return list(groups.values())


def are_copies(descriptors: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """For each image, whether it is one of the examples."""
    known = _points(examples)
    parts = np.split(descriptors, range(ROWS_AT_ONCE, len(descriptors), ROWS_AT_ONCE))
    return np.concatenate([_are_same(_points(part), known).any(1) for part in parts])


def _points(descriptors: np.ndarray) -> np.ndarray:
    scales = (np.array(USUAL_SPREADS, np.float32) * len(USUAL_SPREADS))[:, None] ** -0.5
    return (comparable(descriptors) * scales).reshape(len(descriptors), -1)


def _are_same(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.square(some).sum(1)[:, None] + np.square(others).sum(1) - 2 * some @ others.T < SAME_BELOW
