"""Compiled graphs: how they are made, and what happens when their cache is damaged, full or shared."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny import write_tiny_vit

from fewsight.encoder import Encoder, Hardware, all_tokens, find_backbone

PIXELS = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)


def encoder(backbone, precision="float32"):
    return Encoder(find_backbone(backbone), 224, [all_tokens(0)], Hardware("cpu", precision, "openvino"))


def tokens(backbone):
    return next(encoder(backbone).run(PIXELS))[0]


def test_zeros_in_the_middle_of_a_graph_are_noticed_and_repaired(tiny, empty_cache, capsys):
    first = tokens(tiny)
    (graph,) = (empty_cache / "graphs").iterdir()
    with graph.open("rb+") as file:
        file.seek(graph.stat().st_size // 2)
        file.write(bytes(65536))
    np.testing.assert_array_equal(tokens(tiny), first)
    capsys.readouterr()
    np.testing.assert_array_equal(tokens(tiny), first)
    assert "Compiling" not in capsys.readouterr().err


def test_a_graph_that_cannot_be_put_in_place_still_runs(tiny, empty_cache, monkeypatch):
    def refuse(*_):  # as Windows does while another process has the file mapped
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        unstored = tokens(tiny)
    assert not any((empty_cache / "graphs").iterdir())
    np.testing.assert_array_equal(tokens(tiny), unstored)


def test_compiling_does_not_trace(tiny, empty_cache, monkeypatch):
    monkeypatch.setattr(torch.jit, "trace", lambda *_, **__: pytest.fail("traced"))
    assert tokens(tiny).shape == (1 + 2 + 16, 32)


def test_processes_that_start_together_agree_and_never_import_torch(tiny, empty_cache):
    find_backbone(tiny)
    script = f"""
import sys, numpy
from fewsight.encoder import Encoder, all_tokens, choose_hardware, find_backbone
encoder = Encoder(find_backbone({str(tiny)!r}), 224, [all_tokens(0)], choose_hardware("cpu"))
print(next(encoder.run([numpy.ones((224, 224, 3), "uint8")]))[0].sum(), "torch" in sys.modules)
"""
    runs = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) for _ in "abc"
    ]
    (printed,) = {run.communicate()[0] for run in runs}
    assert printed.split()[1] == "False"
    assert len(list((empty_cache / "graphs").iterdir())) == 1


def test_int8_covers_the_blocks_linear_layers_but_for_the_loudest(tmp_path):
    from fewsight.encoder.conversion import convert_vision

    backbone = find_backbone(write_tiny_vit(tmp_path))
    model = convert_vision(backbone, 224, [all_tokens(0)], int8=True, may_saturate=False)
    matrices = [op for op in model.get_ops() if op.get_type_name() == "Constant" and len(op.shape) == 2]
    assert sum(op.data.dtype == np.int8 and min(op.shape) > 1 for op in matrices) == 4 * 4 - 1


def test_no_library_warning_comes_out_of_compiling(tiny, empty_cache, recwarn):
    encoder(tiny, "int8")
    assert [str(warning.message) for warning in recwarn] == []
