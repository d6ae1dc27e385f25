"""Which files make up a backbone, and how they are found on disk."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewsight.errors import FewsightError

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # in order of preference
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"  # in the weights of a SigLIP with a text side
CHECKPOINT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".tar", ".ckpt")
CPEA_HEAD_ENDING = "_dense_predict.pth"


@dataclass(frozen=True)
class ModelFiles:
    """The files that make up a backbone.

    With neither `timm_name` nor `config`, the weights alone tell the architecture.
    """

    weights: Path
    config: Path | None = None
    preprocessor: Path | None = None
    head: Path | None = None
    timm_name: str | None = None
    tokenizer: Path | None = None
    tokenizer_config: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [value for value in vars(self).values() if isinstance(value, Path)]


def is_local(name: str | os.PathLike[str]) -> bool:
    """Tell whether this is meant as a path, even a mistyped one, which must not be sent to the hub."""
    if not isinstance(name, str):
        return True
    if name.startswith(("hf-hub:", "hf_hub:")):
        return False
    parts = re.fullmatch(r"(?:(\w[\w.-]{0,95})/)?\w[\w.-]{0,127}", name, re.ASCII)
    if not parts or name.lower().endswith(CHECKPOINT_SUFFIXES) or Path(name).exists():
        return True
    owner = parts[1]
    return owner not in (None, "timm") and Path(owner).is_dir()


def local_files(path: Path) -> ModelFiles:
    if path.is_dir():
        weights = next((path / name for name in WEIGHTS if (path / name).is_file()), None)
        if weights is None:
            raise FewsightError(
                f"The backbone folder {path} holds no {' or '.join(WEIGHTS)}. "
                "To use a checkpoint in it, name the file."
            )
        path = weights
    if not path.is_file():
        raise FewsightError(f"The backbone file {path} does not exist.")
    if path.name in WEIGHTS and (config := _beside(path, CONFIG)):
        return ModelFiles(
            path,
            config,
            _beside(path, PREPROCESSOR),
            tokenizer=_beside(path, TOKENIZER),
            tokenizer_config=_beside(path, TOKENIZER_CONFIG),
        )
    if path.name.endswith(CPEA_HEAD_ENDING):
        encoder = path.with_name(path.name.removesuffix(CPEA_HEAD_ENDING) + ".pth")
        if not encoder.is_file():
            raise FewsightError(f"{path} holds only CPEA's head. Put {encoder.name} beside it.")
        path = encoder
    head = _beside(path, path.stem + CPEA_HEAD_ENDING) if path.suffix == ".pth" else None
    return ModelFiles(path, head=head)


def _beside(path: Path, name: str) -> Path | None:
    neighbour = path.with_name(name)
    return neighbour if neighbour.is_file() else None


def read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise FewsightError(f"Cannot read {path}: {error}") from error
    if not isinstance(settings, dict):
        raise FewsightError(f"Cannot read {path}: it is not a JSON object.")
    return settings
