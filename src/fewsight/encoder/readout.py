"""What is asked of the encoder for each image."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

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
    parts: tuple[str, ...] = field(default=(), compare=False)  # a name for each row, if each is a feature

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.parts or (self.name,)

    def named(self, output: Any) -> dict[str, Any]:
        """Split an output, (..., rows, D), into its features."""
        return {name: output[..., row, :] for row, name in enumerate(self.parts)} or {self.name: output}


def all_tokens(blocks_left: int) -> Readout:
    """Read every token, with the last `blocks_left` blocks and the final norm still to come."""
    return Readout(
        f"tokens-{blocks_left}-left", lambda trunk: trunk.at(trunk.depth - blocks_left).sequence, blocks_left
    )
