"""What is asked of the encoder for each image."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from fewsight.encoder.tokens import Trunk

GRAPH_VERSION = 4  # raise it when `Graph`, `Trunk` or the quantisation computes something else


@dataclass(frozen=True)
class Readout:
    """A torch function of the ViT's tokens, which is compiled together with the ViT.

    Compiled graphs, stored tokens and saved classifiers are keyed by `name`: if what `read` computes
    changes, so must the name.
    """

    name: str
    read: Callable[["Trunk"], "Tensor"] = field(compare=False)  # to (B, rows, D)
    # If it reads nothing earlier than this many blocks from the end, it can start from stored tokens.
    blocks_left: int | None = field(default=None, compare=False)


def all_tokens(blocks_left: int) -> Readout:
    """Every token, with the ViT's last `blocks_left` blocks and its final norm still to be applied."""
    return Readout(
        f"tokens-{blocks_left}-left", lambda trunk: trunk.at(trunk.depth - blocks_left).sequence, blocks_left
    )
