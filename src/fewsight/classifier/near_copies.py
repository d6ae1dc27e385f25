"""Find the pictures that are one picture: shifted, mirrored, turned, scaled, brightened or saved again."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from fewsight.classifier.tuning import CopyTuning
from fewsight.features import stacked
from fewsight.methods.auto import ONE_BACKBONE
from fewsight.methods.descriptors import normalised
from fewsight.methods.groups import Groups

COMPARED_IN_FULL = 12  # pictures of a class. The others are compared only with likely candidates.
LARGEST_SEARCH = 500  # in a larger class, searching by keypoints would take longer than encoding it
STRONGEST = 16  # keypoints of each picture, by which candidates are found
CANDIDATES = 6  # for each picture. Larger groups hang together through their members.
BACKGROUND_PICTURES = 48  # of other classes, among which a shared background is looked for
FEWEST_PLACES = 5  # at which keypoints match
ROWS_AT_ONCE, DISTANCES_AT_ONCE = 32, 512
# The order of a SIFT descriptor's values in the mirror image: 4 by 4 cells, with 8 directions each.
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


def point_of(features: Mapping[str, np.ndarray]) -> np.ndarray:
    """Place an image in a space that is the same for every classifier, by its first backbone."""
    spreads = {name: spread for name, spread in ONE_BACKBONE.usual_spreads.items() if name in features}
    values = normalised(stacked([features], spreads))
    return np.concatenate(
        [values[name][0] / (spread * len(spreads)) ** 0.5 for name, spread in spreads.items()]
    )


def squared_distances(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = np.einsum("if,if->i", some, some)[:, None] + np.einsum("if,if->i", others, others)
    return squares - 2 * some @ others.T


def group_near_copies(
    labels: np.ndarray, keypoints: Sequence[np.ndarray], points: Sequence[np.ndarray], tuning: CopyTuning
) -> Groups:
    """Group the near copies within each class. points: each picture's `point_of`.

    Two pictures are near copies if one affine map carries many keypoints of one onto those of the other, or
    if their features are far nearer than is usual in their class.
    """
    matcher, pairs = _Matcher(keypoints, labels, tuning), []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        if len(members) > 1:
            nearest, is_unusual = _nearest(np.array([points[row] for row in members.tolist()]), tuning)
            neighbours = members[nearest]
            pairs += neighbours[is_unusual].tolist() + matcher.copies_among(members, neighbours)
    return linked(len(labels), pairs)


def linked(count: int, pairs: Sequence[Sequence[int]]) -> Groups:
    """Group the examples that are joined by a chain of these pairs."""
    leaders = np.arange(count)
    for one, other in pairs:
        if leaders[one] != leaders[other]:
            leaders[leaders == max(leaders[one], leaders[other])] = min(leaders[one], leaders[other])
    return Groups(leaders)


def _nearest(points: np.ndarray, tuning: CopyTuning) -> tuple[np.ndarray, np.ndarray]:
    """Pair each row with its nearest ones, as (pairs, 2), and tell which pairs are unusually near."""
    nearest, is_unusual, count = [], [], min(CANDIDATES + 1, len(points))
    for start in range(0, len(points), DISTANCES_AT_ONCE):
        distances = squared_distances(points[start : start + DISTANCES_AT_ONCE], points)
        usual = np.quantile(distances[:, :: 1 + len(points) // LARGEST_SEARCH], 0.6, axis=1, keepdims=True)
        nearest.append(columns := np.argpartition(distances, count - 1, axis=1)[:, :count].copy())
        is_unusual.append(np.take_along_axis(distances, columns, 1) < tuning.nearness * usual)
    rows = np.arange(len(points)).repeat(count)
    return np.stack([rows, np.concatenate(nearest).ravel()], 1), np.concatenate(is_unusual).ravel()


class _Matcher:
    def __init__(self, keypoints: Sequence[np.ndarray], labels: np.ndarray, tuning: CopyTuning) -> None:
        self._keypoints, self._labels, self._tuning = keypoints, labels, tuning
        self._backgrounds: dict[int, float] = {}

    def copies_among(self, members: np.ndarray, neighbours: np.ndarray) -> list[list[int]]:
        """List the pairs that have far more in common than the class's pictures usually have.

        neighbours: (pairs, 2) that are near by their features, which are the candidates in a large class.
        """
        some = members[:: 1 + (len(members) - 1) // COMPARED_IN_FULL]
        shares = {pair: self._share_in_common(*pair) for pair in combinations(some.tolist(), 2)}
        usual = np.median(list(shares.values()))  # parts of one design have keypoints in common too
        least = np.clip(2 * usual, self._tuning.least_share, self._tuning.sure_share)
        if len(some) < len(members):
            likely = (
                self._candidates(members, members) if len(members) <= LARGEST_SEARCH else neighbours.tolist()
            )
            candidates = {(min(pair), max(pair)) for pair in likely if pair[0] != pair[1]}
            shares |= {pair: self._share_in_common(*pair) for pair in candidates - shares.keys()}
        return [
            list(pair)
            for pair, share in shares.items()
            if share >= least and share >= 2 * min(map(self._background, pair))
        ]

    @cached_property
    def _strongest(self) -> np.ndarray:
        return _descriptors(np.stack([rows[:STRONGEST] for rows in self._keypoints]))  # (S, K, 128)

    def _candidates(self, some: np.ndarray, others: np.ndarray) -> Iterator[tuple[int, int]]:
        """Pair each of some pictures with the others whose strongest keypoints are most like its own."""
        theirs = self._strongest[others].reshape(-1, 128)
        for start in range(0, len(some), ROWS_AT_ONCE):
            rows = some[start : start + ROWS_AT_ONCE]
            own = self._strongest[rows].transpose(1, 0, 2).reshape(-1, 128)
            cosines = np.concatenate([own, own[:, _MIRRORED]]) @ theirs.T
            best = cosines.reshape(2 * STRONGEST, len(rows), len(others), STRONGEST).max(0)
            votes = (best > self._tuning.least_cosine).sum(2) * (rows[:, None] != others)
            for row, counts in zip(rows.tolist(), votes, strict=True):
                likeliest = np.argsort(-counts, kind="stable")[:CANDIDATES]
                yield from ((row, int(other)) for other in others[likeliest[counts[likeliest] >= 2]])

    def _background(self, row: int) -> float:
        """Measure what a picture has in common with other classes, as under a fixed camera.

        It takes two such pictures, since one may be a mislabelled copy.
        """
        if row not in self._backgrounds:
            others = np.flatnonzero(self._labels != self._labels[row])
            pairs = self._candidates(np.array([row]), others[:: 1 + len(others) // BACKGROUND_PICTURES])
            shares = [self._share_in_common(*pair) for pair in pairs] if len(others) else []
            self._backgrounds[row] = sorted([0, 0, *shares])[-2]
        return self._backgrounds[row]

    def _share_in_common(self, one: int, other: int) -> float:
        """Give the share of the keypoints that one affine map carries over, or 0 if they are too few."""
        import cv2

        first, second = (rows[rows[:, 2:].any(1)] for rows in (self._keypoints[one], self._keypoints[other]))
        if min(len(first), len(second)) < self._tuning.fewest_keypoints:
            return 0
        own, theirs, most = _descriptors(first), _descriptors(second), 0
        for cosines in (own @ theirs.T, own[:, _MIRRORED] @ theirs.T):
            nearest = cosines.argmax(1)
            is_mutual = cosines.argmax(0)[nearest] == np.arange(len(nearest))
            rows = np.flatnonzero(is_mutual & (cosines.max(1) > self._tuning.least_cosine))
            if len(rows) >= max(self._tuning.fewest_keypoints, most + 1):
                places = first[rows, :2].astype(np.float32), second[nearest[rows], :2].astype(np.float32)
                _, is_carried = cv2.estimateAffine2D(*places, maxIters=100, refineIters=0)
                # One place can hold several keypoints, and any three places fit some affine map.
                if len(np.unique(places[0][is_carried[:, 0] > 0], axis=0)) >= FEWEST_PLACES:
                    most = max(most, int(is_carried.sum()))
        return most / min(len(first), len(second)) if most >= self._tuning.fewest_keypoints else 0


def _descriptors(keypoints: np.ndarray) -> np.ndarray:
    """Make the descriptors unit vectors, by square roots (Arandjelović and Zisserman, 2012)."""
    values = keypoints[..., 2:].astype(np.float32)
    return np.sqrt(values / values.sum(-1, keepdims=True).clip(min=1))
