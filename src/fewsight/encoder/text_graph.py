"""SigLIP's text side as a torch module, made of timm's transformer blocks."""

from functools import partial
from typing import Any

import torch
from timm.layers import LayerNorm, get_act_layer
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from fewsight.encoder.checkpoints import read_tensors
from fewsight.encoder.model_files import TOKEN_TABLE, ModelFiles, read_settings
from fewsight.encoder.transformers_format import SIGLIP_TEXT, siglip_arguments, to_timm_names
from fewsight.encoder.vit import load_weights
from fewsight.errors import FewsightError


class TextGraph(nn.Module):
    """Maps the token table's rows to a text's embedding. The table stays on the disk, as it is large."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        sizes = siglip_arguments(settings)
        width = sizes["embed_dim"]
        norm: Any = partial(LayerNorm, eps=sizes["norm_eps"])
        block = partial(Block, qkv_bias=True, act_layer=get_act_layer(sizes["act_layer"]), norm_layer=norm)
        self.pos_embed = nn.Parameter(torch.empty(1, settings.get("max_position_embeddings", 64), width))
        self.blocks = nn.Sequential(
            *(block(width, sizes["num_heads"], sizes["mlp_ratio"]) for _ in range(sizes["depth"]))
        )
        self.norm = norm(width)
        self.head = nn.Linear(width, settings.get("projection_size") or width)

    def forward(self, rows: Tensor) -> tuple[Tensor]:
        """Embed (B, T, D) rows as (B, D). SigLIP attends to the padding too, and reads the last position."""
        return (self.head(self.norm(self.blocks(rows + self.pos_embed)[:, -1])),)


def load_text_graph(files: ModelFiles) -> TextGraph:
    assert files.config
    with torch.device("meta"):
        graph = TextGraph(read_settings(files.config).get("text_config") or {})
    state = read_tensors(files.weights, lambda name: name.startswith(SIGLIP_TEXT) and name != TOKEN_TABLE)
    try:
        load_weights(graph, to_timm_names({name: state.pop(name).float() for name in list(state)}))
    except FewsightError as error:
        raise FewsightError(f"Cannot use the text side of {files.weights}. {error}") from error
    return graph.eval()
