"""What a run keeps in order to resume."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

from fewsight.encoder import Hardware
from fewsight.training.metrics import Metrics
from fewsight.training.process_group import ProcessGroup
from fewsight.training.run import Run

# fewsight 0.1.0 wrote this run and was killed in its fifth step. Left alone, it gave these losses.
INTERRUPTED = Path(__file__).parent / "interrupted-run-1"
SETTINGS = "batch=16 head_width=8 bottleneck=4 prototypes=8 local_views=2 width=8 heads=1 depth=2"
LOSSES = [3.5921, 4.0962, 14.406, 13.912, 9.347, 6.1503, 4.941, 3.6809]


def test_a_run_that_the_first_release_began_ends_as_it_would_have(cli, data, tmp_path):
    run = shutil.copytree(INTERRUPTED, tmp_path / "run")
    options = ["--epochs", 2, "--precision", "float32", *(f"--set={pair}" for pair in SETTINGS.split())]
    status, _, err = cli("pretrain", data / "train", *options, "-o", run)
    assert (status, "after step 4" in err) == (0, True)
    # Other releases of the libraries move the losses by up to 0.5%.
    assert json.loads((run / "metrics.json").read_text())["curves"]["loss"] == pytest.approx(LOSSES, rel=1e-2)


def test_the_header_does_not_grow_with_the_steps(tmp_path):
    """safetensors refuses a header of over 100 MB, which a few million steps would fill."""
    run, weight = Run(tmp_path, ProcessGroup(Hardware("cpu", "float32", "torch"))), torch.ones(2)
    optimiser, metrics = torch.optim.SGD([weight]), Metrics([1], {"loss": [0.12345] * 100_000})
    run.checkpoint({"weight": weight}, optimiser, metrics)
    with safe_open(tmp_path / "checkpoint.safetensors", "pt") as file:
        assert len(json.dumps(file.metadata())) < 1000
    assert run.resume({"weight": weight}, optimiser) == metrics
