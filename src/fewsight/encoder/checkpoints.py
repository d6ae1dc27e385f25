"""Read a weights file in any known layout, without running code from it, into timm's names."""

import argparse
import math
import pickle
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy._core.multiarray import scalar as numpy_scalar
from safetensors import safe_open
from torch import Tensor

from fewsight.encoder.provenance import HEAD_PREFIX, read_provenance
from fewsight.encoder.transformers_format import SIGLIP_NOT_VISION, has_transformers_names, to_timm_names
from fewsight.errors import FewsightError, listing

# Training scripts save their arguments and NumPy metrics beside the weights.
SAFE_GLOBALS: list[Any] = [
    argparse.Namespace,
    np.dtype,
    np.dtypes.Float64DType,
    numpy_scalar,
    (numpy_scalar, "numpy.core.multiarray.scalar"),  # as NumPy 1 names it
]
CONTAINERS = ("teacher", "state_dict", "model", "params")
PREFIXES = ("module.", "backbone.", "encoder.")
NOT_THE_ENCODER = (
    "head.",
    "pre_logits.",
    "dino_head.",
    "ibot_head.",
    "decoder_",
    "masked_embed",
    "mask_token",
)

IMAFORMER_STATISTICS = {"mean": (0.472, 0.453, 0.410), "std": (0.277, 0.268, 0.285)}
IMAFORMER_BLOCK = 11  # its authors' code swaps after ten blocks, even in a ViT that has more than twelve
CPEA_LAYERS = {
    "fc1.fc1": "adapter.fc1",
    "fc1.fc2": "adapter.fc2",
    "fc_norm1": "adapter_norm",
    "fc2.fc1": "scorer.fc1",
    "fc2.fc2": "scorer.fc2",
}


class TrainedHead(NamedTuple):
    method: str
    state: dict[str, Tensor]  # empty where training for the method changed the ViT alone
    options: Mapping[str, Any] = MappingProxyType({})  # those that another project's layout implies


class Checkpoint(NamedTuple):
    state: dict[str, Tensor]  # the encoder alone, in float32
    statistics: dict[str, Any]  # mean and std, where the layout tells them
    head: TrainedHead | None
    needs_config: bool  # in transformers format, whose norms and heads vary in ways that shapes do not show


def read_checkpoint(weights: Path, cpea_head: Path | None = None) -> Checkpoint:
    contents = _read(weights)
    state = _tensors(contents)
    is_imaformer, temperature = {"epoch_index", "best_prec1"} <= contents.keys(), contents.get("temp_sim")
    del contents  # lets go of each tensor as it is replaced
    if needs_config := has_transformers_names(state):
        state = to_timm_names(state)
    own_head = {
        key.removeprefix(HEAD_PREFIX): state.pop(key) for key in list(state) if key.startswith(HEAD_PREFIX)
    }
    state = {key: tensor for key, tensor in state.items() if not key.startswith(NOT_THE_ENCODER)}
    if broken := [key for key, tensor in state.items() if not tensor.sum().isfinite()]:
        raise FewsightError(f"{weights} is damaged: it has NaN or infinite values in {listing(broken, 3)}.")

    head = None
    if (run := read_provenance(weights)) and run.method and run.ready:
        head = TrainedHead(run.method, own_head)
    elif is_imaformer:
        depth = len({key.split(".")[1] for key in state if key.startswith("blocks.")})
        block = min(IMAFORMER_BLOCK, depth - 1)
        head = TrainedHead("imaformer", {}, {"block": block, "pool": "queries"})
    elif cpea_head:
        head = _cpea_head(cpea_head)
    elif temperature is not None:
        head = _fewture_head(temperature, weights)
    statistics = IMAFORMER_STATISTICS if is_imaformer else {}
    return Checkpoint(_from_dinov2(state), statistics, head, needs_config)


def read_tensors(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, Tensor]:
    """Copy some of a safetensors file's tensors, so that overwriting the file cannot change them."""

    def read(name: str) -> Tensor:
        with safe_open(path, "pt") as file:  # mapped anew each time, or all would be in memory twice
            return file.get_tensor(name).clone()

    with safe_open(path, "pt") as file:
        return {name: read(name) for name in filter(is_wanted, file.keys())}


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.suffix.lower() == ".safetensors":
            return read_tensors(path, lambda name: not name.startswith(SIGLIP_NOT_VISION))
        with torch.serialization.safe_globals(SAFE_GLOBALS):
            contents = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # torch's own message advises turning the protection off, so it is not passed on.
        found = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"holds a pickled {found[1]}" if found else "is damaged, or holds more than weights"
        raise FewsightError(
            f"{path} {cause}. fewsight reads weights only, and runs no pickled code."
        ) from None
    except Exception as error:  # a damaged file can make either parser raise nearly anything
        cause = str(error).partition(". ")[0] or type(error).__name__
        raise FewsightError(f"{path} is damaged or is not a checkpoint ({cause}).") from error
    if not isinstance(contents, dict):
        raise FewsightError(f"{path} holds a {type(contents).__name__}, not named weights.")
    return contents


def _tensors(contents: dict[str, Any]) -> dict[str, Tensor]:
    found = next((contents[key] for key in CONTAINERS if isinstance(contents.get(key), dict)), contents)
    state = {
        str(key): value.detach().float()
        for key, value in found.items()
        if isinstance(value, Tensor) and not str(key).startswith(SIGLIP_NOT_VISION)
    }
    if not has_transformers_names(state):  # there, "encoder." is part of the name
        for prefix in PREFIXES:
            state = {key.removeprefix(prefix): tensor for key, tensor in state.items()}
    return state


def _from_dinov2(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Convert the original DINOv2 weights to timm's layout.

    timm converts only for a built model, and the shapes are needed before that.
    """
    state = {
        k.replace(".mlp.w12.", ".mlp.fc1.").replace(".mlp.w3.", ".mlp.fc2."): v for k, v in state.items()
    }
    if {"register_tokens", "cls_token", "pos_embed"} <= state.keys():
        # Registers have no position. timm expresses that by giving CLS none either, so its own is folded in.
        positions = state["pos_embed"]  # (1, 1 + patches, D)
        state["reg_token"] = state.pop("register_tokens")
        state["cls_token"] = state["cls_token"] + positions[:, :1]
        state["pos_embed"] = positions[:, 1:]
    return state


def _fewture_head(temperature: Any, path: Path) -> TrainedHead:
    try:
        log_temperature = math.log(torch.as_tensor(temperature, dtype=torch.float64).item())
    except (TypeError, ValueError, RuntimeError):
        log_temperature = math.nan
    if not math.isfinite(log_temperature):
        raise FewsightError(f"{path} is damaged: FewTURE's temp_sim is not one positive number.")
    return TrainedHead("fewture", {"log_temperature": torch.tensor(log_temperature)})


def _cpea_head(path: Path) -> TrainedHead:
    state = _tensors(_read(path))
    names = {
        f"{old}.{part}": f"{new}.{part}" for old, new in CPEA_LAYERS.items() for part in ("weight", "bias")
    }
    if mismatched := sorted(state.keys() ^ names.keys()):
        raise FewsightError(f"{path} is not CPEA's head. Missing or unexpected: {listing(mismatched, 4)}.")
    return TrainedHead("cpea", {new: state[old] for old, new in names.items()})
