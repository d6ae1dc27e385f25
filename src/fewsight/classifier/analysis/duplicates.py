"""Examples that are one picture, perhaps resized or saved again."""

from collections.abc import Mapping, Sequence

import numpy as np

from fewsight.features import stacked
from fewsight.methods.auto import ONE_BACKBONE
from fewsight.methods.descriptors import normalised
from fewsight.streams import batched

SAME_BELOW = 0.04  # a squared distance, where pictures of different things are about 2 apart
ROWS_AT_ONCE = 512


def point_of(features: Mapping[str, np.ndarray]) -> np.ndarray:
    """Place an image in a space that is the same for every classifier, by its first backbone."""
    spreads = {name: spread for name, spread in ONE_BACKBONE.usual_spreads.items() if name in features}
    values = normalised(stacked([features], spreads))
    return np.concatenate(
        [values[name][0] / (spread * len(spreads)) ** 0.5 for name, spread in spreads.items()]
    )


def near_copies(points: Sequence[np.ndarray]) -> list[list[int]]:
    """Group the points that are one picture. Every point is in one group, most of them alone."""
    groups: dict[int, list[int]] = {}
    every, leaders = np.array(points), list(range(len(points)))
    for start in range(0, len(every), ROWS_AT_ONCE):
        end = start + ROWS_AT_ONCE
        for row, first_alike in enumerate(_are_same(every[start:end], every[:end]).argmax(1), start):
            leaders[row] = leaders[first_alike]
            groups.setdefault(leaders[row], []).append(row)
    return list(groups.values())


def count_copies(points: Sequence[np.ndarray], examples: Sequence[np.ndarray]) -> int:
    """Count the points that are one of the examples."""
    known = np.array(examples)
    batches = batched(points if examples else [], ROWS_AT_ONCE)
    return sum(int(_are_same(np.array(batch), known).any(1).sum()) for batch in batches)


def _are_same(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = np.einsum("if,if->i", some, some)[:, None] + np.einsum("if,if->i", others, others)
    return squares - 2 * some @ others.T < SAME_BELOW
