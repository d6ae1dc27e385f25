"""Descriptors: the few vectors that `auto` pools from a ViT's tokens for each image."""

import zlib
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from fewsight.encoder import Readout
from fewsight.errors import FewsightError

if TYPE_CHECKING:
    from torch import Tensor

    from fewsight.encoder.tokens import Trunk

# Features by name, with a row for each image. They are NumPy arrays, or torch tensors during an export:
# a function that takes `xp` computes with that library.
Features = Mapping[str, Any]

SMALLEST = 1e-4  # of lengths and deviations


class Descriptor(NamedTuple):
    statistic: Literal["pooled", "mean", "deviation"]  # the last two are per channel, over the patches
    depth: float = 1  # the share of the blocks that the tokens have passed
    attention: int = 0  # the patches are weighted by this power of the attention that they get


# Saved classifiers and caches know a descriptor by its name, so never change what a name computes.
DESCRIPTORS = {
    "pooled": Descriptor("pooled"),  # the CLS token, or the output of SigLIP's attention pool
    "mean": Descriptor("mean"),
    "late mean": Descriptor("mean", 3 / 4),
    "middle mean": Descriptor("mean", 1 / 2),
    "middle deviation": Descriptor("deviation", 1 / 2),
    "middle attended deviation": Descriptor("deviation", 1 / 2, attention=1),
    "attended deviation": Descriptor("deviation", attention=1),
    "peaked deviation": Descriptor("deviation", attention=2),
    "late attended mean": Descriptor("mean", 3 / 4, attention=1),
    "late attended deviation": Descriptor("deviation", 3 / 4, attention=1),
}


def descriptor_readout(names: Iterable[str]) -> Readout:
    """Make the readout that gives these descriptors, as (B, descriptors, D)."""
    wanted = set(names)
    if unknown := wanted - DESCRIPTORS.keys():
        raise FewsightError(f"This fewsight does not know the descriptor '{min(unknown)}'. Upgrade it.")
    parts = tuple(name for name in DESCRIPTORS if name in wanted)
    return Readout(f"descriptors-{zlib.crc32(repr(parts).encode()):08x}", partial(_pool, parts), parts=parts)


def descriptor_of(feature: str) -> Descriptor | None:
    """Look up a feature's name, such as "mean" or "second/mean". A method's own tokens give None."""
    return DESCRIPTORS.get(feature.rpartition("/")[2])


def normalised(features: Features, xp: Any = np) -> dict[str, Any]:
    """Make descriptors comparable, in float32, and leave any other features as they are.

    Means count by direction alone. Deviations count by their logarithms, or a few loud channels would decide.
    """
    values = dict(features)
    for name, feature in features.items():
        if descriptor := descriptor_of(name):
            vectors = feature.astype(np.float32) if xp is np else feature
            if descriptor.statistic == "deviation":
                logs = xp.log(vectors.clip(min=SMALLEST))
                values[name] = (logs - logs.mean(-1)[..., None]) / logs.shape[-1] ** 0.5
            else:
                values[name] = vectors / xp.sqrt((vectors * vectors).sum(-1)).clip(min=SMALLEST)[..., None]
    return values


def _pool(names: tuple[str, ...], trunk: "Trunk") -> "Tensor":
    from fewsight.methods.pooling import pool

    return pool(trunk, [DESCRIPTORS[name] for name in names])


def _attention(trunk: "Trunk") -> "Tensor":
    from fewsight.methods.pooling import patch_attention

    return patch_attention(trunk).unflatten(1, trunk.vit.patch_embed.grid_size)


ATTENTION = Readout("attention", _attention)  # (B, rows, columns)
