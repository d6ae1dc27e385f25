"""How a command ends: its status, its cause, and its summary."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import write_classes

from fewsight import Classifier
from fewsight.errors import class_listing


@pytest.fixture
def predict(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(Path("examples"), "abcdefghij")
    return ["predict", "examples", "examples", "--backbone", str(tiny)]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"), "Out of memory. Close"),
        (KeyError("odd"), "KeyError: 'odd'"),
        (TimeoutError(), "TimeoutError"),
        (EOFError("Ran out of input"), "Ran out of input"),
        (SystemExit(1), "exit code: 1"),
        (type("PanicException", (BaseException,), {})("in Rust"), "in Rust"),
    ],
)
def test_an_unexpected_error_gives_status_2_and_its_cause(cli, predict, monkeypatch, error, cause):
    def fail(*_):
        raise error

    monkeypatch.setattr(Classifier, "fit", fail)
    status, _, err = cli(*predict)
    assert (status, cause in err, "Traceback" in err) == (2, True, False)
    monkeypatch.setenv("FEWSIGHT_TRACEBACK", "1")
    assert "in fail" in cli(*predict).err


@pytest.mark.parametrize("libraries", ["", "sys.modules['ray'] = sys"], ids=["quick exit", "ordinary exit"])
def test_sorting_into_a_closed_pipe_says_that_it_stopped(cli, predict, libraries):
    cli(*predict)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", f"import sys, fewsight.cli\n{libraries}\nfewsight.cli.run()", *predict]
    done = subprocess.run(
        [*command, "--sort-into", "sorted"], stdout=writer, stderr=subprocess.PIPE, text=True, check=False
    )
    os.close(writer)
    assert done.returncode == 2
    assert f"Sorting stopped after {len(list(Path('sorted').glob('*/*')))} of 30 images" in done.stderr
    assert "Exception" not in done.stderr


def test_the_summary_names_all_ten_classes(cli, predict):
    summary = cli(*predict).err
    assert all(f"3 {name}" in summary for name in "abcdefghij")


def test_a_summary_longer_than_a_screen_keeps_both_ends():
    assert class_listing(range(7), most=4) == "0, 1, (3 more), 5, 6"
