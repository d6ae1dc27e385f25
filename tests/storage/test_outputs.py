"""Replacing a file loses nothing, and shows it to nobody new."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from fewsight import Classifier
from fewsight.figures.canvas import save_figure
from fewsight.storage import atomic_write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX permissions and links")

BENCHMARK = "benchmark examples --ways 2 --shots 1 --queries 2 --episodes 30"
# For each output: two commands that write different things to it.
OUTPUTS = {
    "out.csv": ("predict examples images -o", "predict examples examples -o"),
    "out.fewsight": ("fit examples -o", "fit images -o"),
    "out.html": ("evaluate examples --report", "evaluate examples images --report"),
    "out.json": (f"{BENCHMARK} --json", f"{BENCHMARK} --seed 1 --json"),
    "out.png": [f"plot masked-patches examples --ways {ways} --shots 1 --queries 1 -o" for ways in (2, 3)],
}
# It stops in the middle of writing the file that it is given.
WRITER = """
import pathlib, sys
from fewsight.storage import atomic_write
with atomic_write(pathlib.Path(sys.argv[1])) as partial:
    partial.write_text("written")
    print(partial, flush=True)
    input()
"""


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def start_writing(path):
    pipe = subprocess.PIPE
    process = subprocess.Popen([sys.executable, "-c", WRITER, path], stdin=pipe, stdout=pipe, text=True)
    return process, Path(process.stdout.readline().strip())


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_replaced_output_keeps_its_mode_its_link_and_an_earlier_copy(run, name):
    first, second = OUTPUTS[name]
    link, real = Path(name), Path("kept", name)
    assert run(f"{first} {real}").status == 0
    before = real.read_bytes()
    real.chmod(0o640)
    link.symlink_to(real)
    assert run(f"{second} {link}").status == 0
    earlier = real.with_stem("out.earlier-1")
    assert link.is_symlink()
    assert earlier.read_bytes() == before != real.read_bytes()
    assert {path: mode(path) for path in real.parent.iterdir()} == {real: 0o640, earlier: 0o640}


def test_records_of_an_earlier_benchmark_are_kept(run):
    for seed in (0, 1, 1):
        run(f"{BENCHMARK} --seed {seed} --json a.json")
    seeds = {path.name: json.loads(path.read_text())[0]["seed"] for path in Path().glob("*.json")}
    assert seeds == {"a.earlier-1.json": 0, "a.json": 1}


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg"])
def test_only_a_different_figure_is_kept_aside(tmp_path, suffix):
    for height in (1, 1, 2):
        (figure := Figure()).subplots().plot([0, height])
        save_figure(figure, tmp_path / f"plot.{suffix}")
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["plot", "plot.earlier-1"]


def test_the_journal_is_as_private_as_its_output(run, monkeypatch):
    def stopped(classifier, paths, top, classify=Classifier.classify):
        yield from classify(classifier, paths[:2], top)
        raise KeyboardInterrupt

    Path("labels.csv").touch(0o600)
    monkeypatch.setattr(Classifier, "classify", stopped)
    run("predict examples images -o labels.csv")
    assert mode("labels.csv.unfinished.jsonl") == 0o600


def test_a_private_file_is_private_while_it_is_written_and_a_new_one_is_ordinary(tmp_path):
    (tmp_path / "ordinary").touch()
    (tmp_path / "private").touch(0o600)
    with atomic_write(tmp_path / "private") as private, atomic_write(tmp_path / "new") as new:
        private.write_text("secret")
        new.write_text("plain")
        assert mode(private) == 0o600
    assert mode(tmp_path / "new") == mode(tmp_path / "ordinary")


def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    (path := tmp_path / "file").touch()
    path.chmod(0o660)
    monkeypatch.setattr(os, "chown", refuse)
    with atomic_write(path) as partial:
        partial.write_text("new")
    assert mode(path) == 0o600


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with atomic_write(pipe, keep_earlier=True) as partial:
        partial.write_text("rows")
    assert (os.read(reader, 10), pipe.is_fifo()) == (b"rows", True)
    os.close(reader)


@pytest.mark.parametrize(
    ("target", "options"), [("labels.csv", "-o labels.csv"), ("sorted/other/a.png", "--sort-into sorted")]
)
def test_a_later_run_removes_a_killed_runs_files_and_spares_a_living_ones(run, target, options):
    (living, needed), (killed, left) = start_writing(target), start_writing(target)
    killed.kill()
    killed.communicate()
    (mine := left.with_name(".mine.partial")).touch()
    assert run(f"predict examples images {options}").status == 0
    assert (left.exists(), needed.exists()) == (False, True)
    living.communicate("\n")
    assert Path(target).read_text() == "written"
    assert list(left.parent.glob(".*")) == [mine]
