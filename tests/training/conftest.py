import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import write_classes


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Noisy enough that a random ViT has something to learn."""
    folder = tmp_path_factory.mktemp("training-data")
    for part, kinds in (("train", "abcdefgh"), ("val", "ijkl"), ("test", "mnop")):
        write_classes(folder / part, kinds, each=8, noise=90, in_grey_too=True)
    return folder


@pytest.fixture
def arguments(data, tiny, tmp_path, monkeypatch):
    """For a very short run, from an empty working folder."""
    monkeypatch.chdir(tmp_path)
    shape = ["--ways", 3, "--shots", "1,2", "--queries", 3, "--episodes", 6, "--precision", "float32"]
    return ["train", data, "--backbone", tiny, *shape, "--set", "validation_episodes=8"]


@pytest.fixture
def train(cli, arguments):
    def train(folder, *more):
        outcome = cli(*arguments, "-o", folder, *more)
        assert outcome.status == 0, outcome.err
        return json.loads(Path(folder, "metrics.json").read_text())

    return train


@pytest.fixture
def killed_at():
    """Run a command that checkpoints at every step, and kill it during the optimiser's n-th."""

    def run(step, *arguments):
        script = f"""
import itertools, os, fewsight.cli, fewsight.training.run
from torch.optim.optimizer import register_optimizer_step_post_hook
fewsight.training.run.SECONDS_BETWEEN_CHECKPOINTS = 0
steps = itertools.count(1)
register_optimizer_step_post_hook(lambda *_: os.kill(os.getpid(), 9) if next(steps) == {step} else None)
fewsight.cli.main()
"""
        assert (
            subprocess.run([sys.executable, "-c", script, *map(str, arguments)], check=False).returncode == -9
        )

    return run


@pytest.fixture
def torchrun():
    """Two CPU processes, on loopback."""

    def run(*arguments):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        launch = [
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=2",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        command = [sys.executable, *launch, "-m", "fewsight", *map(str, arguments), "--device", "cpu"]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
        return subprocess.run(
            command, env=environment, check=True, timeout=300, stdout=subprocess.PIPE, text=True
        ).stdout

    return run
