"""Texts to token ids, by the `tokenizers` library.

SigLIP 2's tokenizer has 256,000 tokens, and takes over a second and 500 MB to load. Byte-pair encoding
can only produce tokens that occur in the text, so the vocabulary is cached as arrays and only those are used.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer

from fewsight.encoder.child_process import in_child_process
from fewsight.encoder.model_files import ModelFiles, read_settings
from fewsight.errors import FewsightError
from fewsight.storage import cache_folder
from fewsight.storage.cache_entries import read_entry, write_entry
from fewsight.storage.stamps import file_stamp

LARGE_FILE = 4_000_000  # bytes; a smaller tokenizer loads whole in a tenth of a second
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def tokenize(files: ModelFiles, texts: Sequence[str], length: int) -> np.ndarray:
    """Give the (T, length) token ids of the texts, lower-cased, and cut or padded, as SigLIP was trained."""
    assert files.tokenizer and files.tokenizer_config
    # Lone surrogates, as in file names that are not UTF-8, become question marks.
    texts = [text.lower().encode(errors="replace").decode() for text in texts]
    try:
        tokenizer = _pruned(files.tokenizer, texts) or Tokenizer.from_file(str(files.tokenizer))
        padding = read_settings(files.tokenizer_config)["pad_token"]
        padding = padding["content"] if isinstance(padding, dict) else padding
        tokenizer.enable_padding(length=length, pad_token=padding, pad_id=tokenizer.token_to_id(padding))
    except Exception as error:  # the library raises no narrower kind
        raise FewsightError(f"Cannot use the tokenizer in {files.tokenizer.parent}: {error}") from error
    tokenizer.enable_truncation(length)
    return np.array([tokenizer.encode(text).ids for text in texts], np.int64).reshape(-1, length)


def _pruned(path: Path, texts: Sequence[str]) -> Tokenizer | None:
    """Build a large tokenizer with only the tokens that these texts can use. None if it must load whole."""
    if path.stat().st_size < LARGE_FILE or not (arrays := _cached_arrays(path)):
        return None
    settings, tokens = json.loads(arrays["settings"].tobytes()), json.loads(arrays["tokens"].tobytes())

    def build(vocabulary: dict[str, int], merges: list[list[str]]) -> Tokenizer:
        model = settings["model"] | {"vocab": vocabulary, "merges": merges}
        return Tokenizer.from_str(json.dumps(settings | {"model": model}))

    ids = dict(zip(tokens, range(len(tokens)), strict=True))
    always = [*BYTE_TOKENS, settings["model"]["unk_token"], *(t["content"] for t in settings["added_tokens"])]
    vocabulary = {token: ids[token] for token in always if token in ids}
    normalizer, longest = build(vocabulary, []).normalizer, max(map(len, tokens))
    for text in map(normalizer.normalize_str, texts):
        parts = (text[at : at + size] for at in range(len(text)) for size in range(1, longest + 1))
        vocabulary |= {part: ids[part] for part in parts if part in ids}
    is_kept = np.zeros(len(tokens), bool)
    is_kept[list(vocabulary.values())] = True
    merges = arrays["merges"][is_kept[arrays["merges"]].all(1)]  # (merges, 3): left, right, result
    return build(vocabulary, [[tokens[left], tokens[right]] for left, right, _ in merges])


def _cached_arrays(path: Path) -> dict[str, np.ndarray]:
    stamp = file_stamp(path)
    key = hashlib.sha256(repr((path, stamp and stamp.across_runs)).encode()).hexdigest()
    entry = cache_folder("graphs") / f"{key[:32]}.tokenizer"
    content = read_entry(entry)
    if content is None:
        content = memoryview(
            in_child_process(lambda: safetensors.numpy.save(_as_arrays(read_settings(path))))
        )
        write_entry(entry, content)
    return safetensors.numpy.load(bytes(content))


def _as_arrays(settings: dict[str, Any]) -> dict[str, np.ndarray]:
    """Split up a byte-pair tokenizer whose tokens are pieces of the normalised text. Others give nothing."""
    model = settings["model"]
    if (
        model["type"] != "BPE"
        or model.get("continuing_subword_prefix")
        or model.get("end_of_word_suffix")
        or (settings["normalizer"] or {}).get("type") != "Replace"
        or (settings["pre_tokenizer"] or {"type": "Split"})["type"] != "Split"
        or sorted(model["vocab"].values()) != list(range(len(model["vocab"])))
    ):
        return {}
    ids = model.pop("vocab")
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model.pop("merges"))
    return {
        "settings": np.frombuffer(json.dumps(settings).encode(), np.uint8),
        "tokens": np.frombuffer(json.dumps(sorted(ids, key=ids.get), ensure_ascii=False).encode(), np.uint8),
        "merges": np.fromiter(((ids[a], ids[b], ids[a + b]) for a, b in pairs), (np.int32, 3)),
    }
