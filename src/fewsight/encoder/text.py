"""Texts to embeddings that can be compared with a SigLIP backbone's pooled image embeddings."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewsight.encoder.backbone import Backbone
from fewsight.encoder.hardware import Hardware
from fewsight.encoder.model_files import TOKEN_TABLE
from fewsight.errors import FewsightError

POSITIONS = "text_model.embeddings.position_embedding.weight"
PROJECTION = "text_model.head.weight"
STORED_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def has_text_side(backbone: Backbone) -> bool:
    """Tell whether this is a SigLIP whose text weights, in safetensors, and tokenizer are both at hand."""
    files = backbone.files
    if not (files.tokenizer and files.tokenizer_config and files.weights.suffix == ".safetensors"):
        return False
    return {TOKEN_TABLE, POSITIONS, PROJECTION} <= _read_header(files.weights)[0].keys()


def encode_texts(backbone: Backbone, texts: Sequence[str], hardware: Hardware) -> np.ndarray:
    """Embed each text, as (T, D) float32, not normalised. The model is loaded for this call alone."""
    if not has_text_side(backbone):
        raise FewsightError(
            f"The backbone {backbone.name} cannot read text. That needs a SigLIP in transformers' format, "
            "with model.safetensors, tokenizer.json and tokenizer_config.json."
        )
    from fewsight.encoder.tokenizer import tokenize

    header, start = _read_header(backbone.weights)
    if not len(texts):
        return np.zeros((0, header[PROJECTION]["shape"][0]), np.float32)
    ids = tokenize(backbone.files, texts, length=header[POSITIONS]["shape"][0])
    distinct, places = np.unique(ids, axis=0, return_inverse=True)
    inputs = (_read_rows(backbone.weights, header[TOKEN_TABLE], start, row) for row in distinct)
    embeddings = np.stack([outputs[0] for outputs in _runtime(backbone, hardware).run(inputs)])
    if not np.isfinite(embeddings).all():
        raise FewsightError(
            f"The text side of {backbone.name} gives NaN or infinity: its weights are damaged."
        )
    return embeddings[places.ravel()]


def _runtime(backbone: Backbone, hardware: Hardware) -> Any:
    if hardware.runtime == "openvino":
        from fewsight.encoder.compiled import CompiledText

        return CompiledText(backbone)
    from fewsight.encoder.eager import EagerRuntime
    from fewsight.encoder.text_graph import load_text_graph

    return EagerRuntime(load_text_graph(backbone.files), hardware)


def _read_header(weights: Path) -> tuple[dict[str, Any], int]:
    """Read a safetensors file's list of tensors, and where their data starts.

    The library cannot give NumPy bfloat16, and maps the whole file to read a row.
    """
    try:
        with weights.open("rb") as file:
            size = min(int.from_bytes(file.read(8), "little"), 100_000_000)  # the format's limit
            return dict(json.loads(file.read(size))), 8 + size
    except (OSError, ValueError, TypeError) as error:
        raise FewsightError(f"Cannot read {weights}: {error}") from error


def _read_rows(weights: Path, table: dict[str, Any], start: int, ids: np.ndarray) -> np.ndarray:
    """Read these rows of the token table, as (len(ids), D) float32."""
    (count, width), stored = table["shape"], np.dtype(STORED_TYPES[table["dtype"]])
    if ids.max() >= count:
        raise FewsightError(f"The tokenizer beside {weights} has more tokens than the model's {count}.")
    rows = np.empty((len(ids), width), stored)
    with weights.open("rb") as file:
        for row, token in zip(rows, ids.tolist(), strict=True):
            file.seek(start + table["data_offsets"][0] + token * row.nbytes)
            if file.readinto(row) != row.nbytes:
                raise FewsightError(f"{weights} is damaged: it ends too soon.")
    if table["dtype"] == "BF16":  # the upper half of a float32
        return (rows.astype(np.uint32) << 16).view(np.float32)
    return rows.astype(np.float32)
