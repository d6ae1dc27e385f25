"""Both sides of SigLIP give what the transformers library gives."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from tiny_siglip import tiny_tokenizer, write_tiny_siglip
from transformers import PreTrainedTokenizerFast, SiglipModel

from fewsight import FewsightError
from fewsight.encoder import Encoder, Hardware, Readout, find_backbone, tokenizer
from fewsight.encoder.architecture import empty_vit, stated_architecture
from fewsight.encoder.text import encode_texts, has_text_side
from fewsight.encoder.tokens import Trunk, final_norm, require_cls_token
from fewsight.encoder.vit import load_network

COMPILED, EAGER = Hardware("cpu", "float32", "openvino"), Hardware("cpu", "float32", "torch")
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), np.uint8)
IMAGES = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 127.5 - 1
TEXTS = ["A photo of Cat.", "dog", "", "Größe 猫 🐈", "good bad " * 100, "dog", "a <eos> photo"]


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return write_tiny_siglip(tmp_path_factory.mktemp("siglip"))


@torch.inference_mode()
def reference_embeddings(folder):
    words = PreTrainedTokenizerFast(tokenizer_object=tiny_tokenizer(), pad_token="<pad>")
    ids = words([text.lower() for text in TEXTS], padding="max_length", max_length=64, truncation=True)
    model = SiglipModel.from_pretrained(folder, dtype=torch.float32)
    return model.get_text_features(torch.tensor(ids["input_ids"])).pooler_output


@pytest.mark.parametrize("hardware", [COMPILED, EAGER])
def test_the_vision_side_equals_transformers(siglip, hardware):
    with torch.inference_mode():
        expected = SiglipModel.from_pretrained(siglip).get_image_features(IMAGES)
    readouts = [
        Readout("pooled", lambda trunk: trunk.pooled()[:, None]),
        Readout("patches", lambda trunk: final_norm(trunk.vit, trunk.at(trunk.depth)).patches),
    ]
    pooled, patches = zip(*Encoder(find_backbone(siglip), 224, readouts, hardware).run(PIXELS), strict=True)
    np.testing.assert_allclose(np.concatenate(pooled), expected.pooler_output, atol=1e-4)
    np.testing.assert_allclose(np.stack(patches), expected.last_hidden_state, atol=1e-4)


@torch.inference_mode()
def test_a_vision_side_saved_alone_loads_and_has_no_text_side(siglip, tmp_path):
    (vision := SiglipModel.from_pretrained(siglip).vision_model).save_pretrained(tmp_path)
    backbone = find_backbone(tmp_path)
    pooled = Trunk.from_images(load_network(backbone).vit, IMAGES).pooled()
    np.testing.assert_allclose(pooled, vision(IMAGES).pooler_output, atol=1e-4)
    assert not has_text_side(backbone)
    with pytest.raises(FewsightError, match="cannot read text"):
        encode_texts(backbone, ["cat"], COMPILED)


@torch.inference_mode()
def test_with_a_cls_token_the_pooled_embedding_is_timms_output(tiny):
    vit = load_network(find_backbone(tiny)).vit
    require_cls_token(vit, "CPES")
    assert torch.equal(Trunk.from_images(vit, IMAGES).pooled(), vit(IMAGES))


def test_a_timm_name_is_built_with_the_tanh_gelu_and_refused_where_a_cls_token_is_needed():
    architecture = stated_architecture("vit_base_patch16_siglip_224.webli")
    vit, values = empty_vit(architecture), torch.linspace(-3, 3, 9)
    assert architecture.mean == architecture.std == (0.5, 0.5, 0.5)
    assert torch.equal(vit.blocks[0].mlp.act(values), torch.nn.GELU("tanh")(values))
    with pytest.raises(FewsightError, match="CPES needs a CLS token"):
        require_cls_token(vit, "CPES")


@pytest.mark.parametrize("stored_as", [torch.float32, torch.float16, torch.bfloat16])
def test_the_text_side_equals_transformers(siglip, tmp_path, stored_as):
    folder = shutil.copytree(siglip, tmp_path / "copy")
    SiglipModel.from_pretrained(siglip, dtype=stored_as).save_pretrained(folder)
    found = encode_texts(find_backbone(folder), TEXTS, EAGER)
    np.testing.assert_allclose(found, reference_embeddings(folder), atol=1e-4)


def test_the_compiled_text_side_is_close_and_takes_any_text(siglip):
    backbone = find_backbone(siglip)
    found = encode_texts(backbone, [*TEXTS, "caf\udce9", "caf?"], COMPILED)
    assert found.dtype == np.float32
    assert torch.cosine_similarity(torch.from_numpy(found[:-2]), reference_embeddings(siglip)).min() > 0.995
    np.testing.assert_array_equal(found[-2], found[-1])
    np.testing.assert_array_equal(encode_texts(backbone, ["dog"], COMPILED)[0], found[1])
    assert encode_texts(backbone, [], COMPILED).shape == (0, 32)


def test_a_pruned_tokenizer_gives_the_ids_of_the_whole(siglip, monkeypatch, empty_cache):
    files = find_backbone(siglip).files
    whole = tokenizer.tokenize(files, TEXTS, 64)
    monkeypatch.setattr(tokenizer, "LARGE_FILE", 0)
    monkeypatch.setattr(tokenizer.Tokenizer, "from_file", lambda _: pytest.fail("loaded whole"))
    for text, expected in zip(TEXTS, whole, strict=True):
        np.testing.assert_array_equal(tokenizer.tokenize(files, [text], 64)[0], expected)


def test_a_damaged_tokenizer_is_named(siglip, tmp_path):
    folder = shutil.copytree(siglip, tmp_path / "copy")
    (folder / "tokenizer.json").write_text("<html>")
    with pytest.raises(FewsightError, match="Cannot use the tokenizer"):
        encode_texts(find_backbone(folder), ["cat"], COMPILED)


def test_compiling_and_encoding_texts_leave_torch_out_of_the_process(siglip, empty_cache):
    find_backbone(siglip)
    script = f"""
import sys
from fewsight.encoder import choose_hardware, find_backbone
from fewsight.encoder.text import encode_texts
embeddings = encode_texts(find_backbone({str(siglip)!r}), ["cat"], choose_hardware("cpu"))
print(*embeddings.shape, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "32", "False"]
