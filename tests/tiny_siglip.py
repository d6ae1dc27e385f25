"""A miniature random SigLIP, with a text side and a tokenizer, that stands in for real weights."""

import json
from pathlib import Path

import torch
from tiny import randomise
from tokenizers import Tokenizer, models, normalizers, processors
from transformers import SiglipConfig, SiglipModel

WORDS = ("a", "photo", "of", "cat", "dog", "good", "bad")


def tiny_tokenizer():
    """Make a byte-pair tokenizer like SigLIP 2's, which knows a few words and spells out the rest."""
    tokens = ["<pad>", "<eos>", "<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens += "▁abcdefghijklmnopqrstuvwxyz"
    spellings = [start + word for start in ("▁", "") for word in WORDS]
    merges = list(dict.fromkeys((word[:at], word[at]) for word in spellings for at in range(1, len(word))))
    vocabulary = {token: number for number, token in enumerate(tokens + [a + b for a, b in merges])}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(tokens[:3])
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", special_tokens=[("<eos>", 1)])
    return tokenizer


def write_tiny_siglip(folder, *, depth=4, width=32, heads=2, patch=56, seed=0):
    """Write a SigLIP for 224 px into the folder, in transformers' format, and return the folder."""
    tokenizer = tiny_tokenizer()
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": heads}
    text = {"vocab_size": tokenizer.get_vocab_size(), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    config = SiglipConfig(
        text_config=sizes | text | {"num_hidden_layers": 2},
        vision_config=sizes | {"num_hidden_layers": depth, "patch_size": patch},
    )
    folder = Path(folder)
    with torch.random.fork_rng(devices=[]):
        randomise(SiglipModel(config), seed).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": "<pad>"}), encoding="utf-8")
    return folder
