"""Load a backbone's weights into timm's Vision Transformer."""

from typing import NamedTuple

from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch import Tensor, nn

from fewsight.encoder.architecture import (
    Architecture,
    empty_vit,
    implied_architecture,
    position_resampling,
    stated_architecture,
)
from fewsight.encoder.backbone import Backbone
from fewsight.encoder.checkpoints import Checkpoint, TrainedHead, read_checkpoint
from fewsight.encoder.model_files import ModelFiles
from fewsight.errors import FewsightError, listing

__all__ = ["Network", "TrainedHead", "load_network", "load_weights"]


class Network(NamedTuple):
    vit: VisionTransformer
    mean: tuple[float, ...]  # of RGB values in 0..1
    std: tuple[float, ...]
    head: TrainedHead | None
    architecture: Architecture


def load_network(backbone: Backbone, size: int = 224) -> Network:
    """Load the ViT for square images of this size: no classifier, eval mode, float32, on the CPU."""
    checkpoint = read_checkpoint(backbone.weights, backbone.files.head)
    try:
        architecture = _architecture(backbone.files, checkpoint)
        vit = empty_vit(architecture, size)
        _fill(vit, checkpoint.state, architecture)
    except FewsightError as error:
        raise FewsightError(f"Cannot use {backbone.weights} as a backbone. {error}") from error
    return Network(vit.eval(), architecture.mean, architecture.std, checkpoint.head, architecture)


def _architecture(files: ModelFiles, checkpoint: Checkpoint) -> Architecture:
    if stated_by := files.timm_name or files.config:
        return stated_architecture(stated_by, files.preprocessor)
    if checkpoint.needs_config:
        raise FewsightError(
            "It is in transformers format: give a folder with model.safetensors and config.json instead."
        )
    return implied_architecture(checkpoint.state)._replace(**checkpoint.statistics)


def _fill(vit: VisionTransformer, state: dict[str, Tensor], architecture: Architecture) -> None:
    try:
        state = checkpoint_filter_fn(state, vit, **position_resampling(architecture))
    except (RuntimeError, ValueError, LookupError) as error:
        raise FewsightError(f"Its position or patch embedding does not fit the model: {error}") from error
    load_weights(vit, state)


def load_weights(module: nn.Module, state: dict[str, Tensor]) -> None:
    """Fill a module that was built on the meta device, and refuse any tensor that does not fit."""
    wanted = module.state_dict()
    mismatches = {
        "missing": [key for key in wanted if key not in state],
        "unexpected": [key for key in state if key not in wanted],
        "of the wrong shape": [
            key for key in wanted if key in state and state[key].shape != wanted[key].shape
        ],
    }
    if problems := [f"{kind}: {listing(keys, 3)}" for kind, keys in mismatches.items() if keys]:
        raise FewsightError(f"Its weights do not fit a plain ViT ({'; '.join(problems)}).")
    module.load_state_dict({key: tensor.contiguous() for key, tensor in state.items()}, assign=True)
