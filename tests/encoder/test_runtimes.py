import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from pictures import picture, write_classes
from tiny import write_tiny_vit

from fewsight import Classifier, FewsightError
from fewsight.encoder import (
    DEFAULT_BACKBONE,
    Encoder,
    Hardware,
    Readout,
    all_tokens,
    choose_hardware,
    find_backbone,
    hardware,
)
from fewsight.encoder.vit import load_network
from fewsight.images import Preprocessing, load_pixels
from fewsight.methods.cpes import Cpes
from fewsight.methods.descriptors import DESCRIPTORS, descriptor_readout

COMPILED, EAGER = Hardware("cpu", "float32", "openvino"), Hardware("cpu", "float32", "torch")


def encode(backbone, readouts, where, images):
    return list(Encoder(find_backbone(backbone), 224, readouts, where).encode(images, Preprocessing()))


def test_compiled_and_eager_agree_on_every_readout_and_keep_order_past_bad_images(tiny):
    vit = load_network(find_backbone(tiny)).vit
    early = [
        Cpes(vit, depth=2, ranking=ranking).readout for ranking in ("cosine", "manhattan", "euclidean", "dot")
    ]
    readouts = [all_tokens(1), all_tokens(0), descriptor_readout(DESCRIPTORS), *early]
    gaps = (0, 7, 8, 20)
    images = [None if n in gaps else load_pixels(picture(n), Preprocessing()) for n in range(21)]
    runs = [Encoder(find_backbone(tiny), 224, readouts, where).run(images) for where in (COMPILED, EAGER)]
    for image, *pair in zip(images, *runs, strict=True):
        if image is None:
            assert pair == [None, None]
            continue
        assert len(pair[0]) == len(readouts)
        for compiled, eager in zip(*pair, strict=True):
            np.testing.assert_allclose(compiled, eager, atol=1e-4)


def test_the_compiled_default_matches_timm_on_real_images(tasks):
    paths = [min(task.glob("*/*")) for task in sorted(tasks.iterdir())]
    vit = timm.create_model(DEFAULT_BACKBONE, pretrained=True, img_size=224).eval()
    pixels = np.stack([load_pixels(path, Preprocessing()) for path in paths]) / 255
    images = (pixels - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD
    with torch.no_grad():
        expected = vit(torch.from_numpy(images).permute(0, 3, 1, 2).float())
    pooled = Readout("pooled", lambda trunk: trunk.pooled()[:, None])
    found = [outputs[0][0] for outputs in encode(DEFAULT_BACKBONE, [pooled], choose_hardware(), paths)]
    assert torch.cosine_similarity(torch.tensor(np.array(found)), expected).min() >= 0.999


def test_changed_weights_and_a_damaged_graph_are_compiled_again(tmp_path, empty_cache):
    def features(where):
        return encode(tmp_path, [all_tokens(0)], where, [picture("a")])[0][0]

    write_tiny_vit(tmp_path, seed=1)
    first = features(COMPILED)
    (graph,) = (empty_cache / "graphs").iterdir()
    for length in (graph.stat().st_size // 2, 0):
        graph.write_bytes(graph.read_bytes()[:length])
        np.testing.assert_array_equal(features(COMPILED), first)
    write_tiny_vit(tmp_path, seed=2)
    np.testing.assert_allclose(features(COMPILED), features(EAGER), atol=1e-4)


@pytest.mark.slow
def test_a_warm_default_run_imports_no_torch_and_opens_no_socket(tmp_path):
    examples = write_classes(tmp_path / "examples", "ab")
    script = f"""
import sys
sockets = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sockets.append(event))
from fewsight import Classifier
print(*Classifier.from_folder({str(examples)!r}, device="cpu").predict({str(examples / "b" / "000.png")!r}))
print(sockets, sorted({{"torch", "timm", "huggingface_hub"}} & set(sys.modules)))
"""
    for _ in ("cold", "warm"):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["b", "[] []"]
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("gpus", "asked", "chosen"),
    [
        (["cuda", "cuda:0"], "auto", "cuda"),
        (["mps"], "auto", "mps"),
        ([], "auto", "cpu"),
        (["mps"], "cpu", "cpu"),
    ],
)
def test_a_gpu_is_preferred(monkeypatch, gpus, asked, chosen):
    monkeypatch.setattr(hardware, "_has_gpu_driver", lambda: True)
    monkeypatch.setattr(hardware, "_gpus", lambda: gpus)
    assert choose_hardware(asked, "float32") == Hardware(
        chosen, "float32", "openvino" if chosen == "cpu" else "torch"
    )


@pytest.mark.parametrize(
    ("device", "precision", "message"),
    [("cuda:99", "auto", "no device 'cuda:99'"), ("cdua", "auto", "'cuda'"), ("cpu", "float23", "'float32'")],
)
def test_impossible_hardware_is_refused(device, precision, message):
    with pytest.raises(FewsightError, match=message):
        choose_hardware(device, precision)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="AVX2 is of x86")
def test_a_classifier_gives_the_same_labels_on_a_cpu_limited_to_avx2(tiny, tmp_path):
    Classifier(backbone=tiny).fit([picture(kind) for kind in "abc"], list("abc")).save(tmp_path / "saved")
    picture("b", 1).save(tmp_path / "query.png")
    script = "import fewsight; c = fewsight.Classifier.load('saved'); "
    script += "print(*c.predict('query.png'), c.settings_.precision)"
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=limited, text=True)
    assert printed.split() == ["b", "float32"]
