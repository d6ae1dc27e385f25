import csv
import errno
import json
import os
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
from pictures import picture, snapshot, write_classes

from fewsight import Classifier
from fewsight.commands import writers

JOURNAL = Path("labels.csv.unfinished.jsonl")
IMAGES, DONE = 12, 5
classify = Classifier.classify
# It labels five images, says so, and waits to be stopped.
STALLING = f"""
import itertools, signal, time
from fewsight import Classifier
from fewsight.cli import main

def stalling(*arguments, classify=Classifier.classify):
    yield from itertools.islice(classify(*arguments), {DONE})
    print(flush=True)
    time.sleep(100)

Classifier.classify = stalling
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
main()
"""


class Job:
    """Runs the command, and notes which images it gives to the classifier."""

    def __init__(self, cli, tiny, monkeypatch):
        self.arguments = ["predict", "examples", "images", "--backbone", str(tiny), "-o", "labels.csv"]
        self._cli, self._monkeypatch, self.labelled = cli, monkeypatch, []

    def run(self, *options, stop_after=None):
        def watched(classifier, paths, top):
            self.labelled = list(paths)
            yield from islice(classify(classifier, paths, top), stop_after)
            if stop_after is not None:
                raise KeyboardInterrupt

        self.labelled = []
        self._monkeypatch.setattr(Classifier, "classify", watched)
        return self._cli(*self.arguments, *options)

    def use_saved_classifier(self):
        self._cli("fit", "examples", *self.arguments[3:5], "-o", "saved.fewsight")
        self.arguments[1] = "saved.fewsight"

    def stop(self, *options):
        return self.run(*options, stop_after=DONE)

    def stalled(self):
        process = subprocess.Popen([sys.executable, "-c", STALLING, *self.arguments], stdout=subprocess.PIPE)
        assert process.stdout.readline()
        return process

    def assert_as_if_uninterrupted(self, *options):
        resumed = read_rows("labels.csv")
        self.run(*options, "-o", "whole.csv")
        assert len(self.labelled) == len(resumed)
        assert resumed == [pytest.approx(row, abs=1e-4) for row in read_rows("whole.csv")]
        assert not [*Path().glob(".*"), *Path().glob("*.unfinished.*")]


def read_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return [
            {k: float(v) if v and k.startswith(("confidence", "novelty")) else v for k, v in row.items()}
            for row in csv.DictReader(file)
        ]


@pytest.fixture
def job(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(Path("examples"), ["=a", "b", "猫"])
    write_classes(Path("images"), ["=a", "b", "猫"], each=IMAGES // 3, first=10)
    return Job(cli, tiny, monkeypatch)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_costs_no_finished_image(job, name):
    with job.stalled() as process:
        process.send_signal(getattr(signal, name))
    assert not Path("labels.csv").exists()
    status, _, err = job.run()
    assert (status, len(job.labelled)) == (0, IMAGES - DONE)
    assert f"Resuming: {DONE} of {IMAGES}" in err
    job.assert_as_if_uninterrupted()


def test_a_second_run_on_one_output_is_refused(job):
    with job.stalled() as process:
        before = snapshot(Path())
        status, _, err = job.run()
        after = snapshot(Path())
        process.kill()
    assert (status, after) == (2, before)
    assert "Another run is writing labels.csv" in err


def test_stopping_shows_the_rows_so_far_and_keeps_the_earlier_output(job):
    Path("labels.csv").write_text("my corrections")
    assert str(JOURNAL) in job.stop("--top", 3).err
    assert Path("labels.csv").read_text() == "my corrections"
    assert [json.loads(line)["label"] for line in JOURNAL.read_text().splitlines()] == [*["=a"] * 4, "b"]
    job.stop("--top", 3)
    job.run("--top", 3)
    assert len(job.labelled) == IMAGES - 2 * DONE
    assert Path("labels.earlier-1.csv").read_text() == "my corrections"
    job.assert_as_if_uninterrupted("--top", 3)


@pytest.mark.parametrize("lost", [1, 40])
def test_a_torn_last_record_is_labelled_again(job, lost):
    job.stop()
    JOURNAL.write_bytes(JOURNAL.read_bytes()[:-lost])
    job.stop()
    assert len(job.labelled) == IMAGES - DONE + 1
    job.run()
    assert len(job.labelled) == IMAGES - 2 * DONE + 1
    job.assert_as_if_uninterrupted()


def test_zeros_left_by_a_power_cut_cost_only_their_records(job):
    job.stop()
    JOURNAL.write_bytes(bytes(30) + JOURNAL.read_bytes()[30:])
    job.run()
    assert len(job.labelled) == IMAGES - DONE + 1
    job.assert_as_if_uninterrupted()


@pytest.mark.parametrize(
    "options", ["--top 2", "--unknown-above 0.1", "--transform crop", "--method vanilla"]
)
def test_other_settings_reuse_no_row(job, options):
    job.stop()
    assert "Starting afresh" in job.run(*options.split()).err
    assert len(job.labelled) == IMAGES


@pytest.mark.parametrize(
    "edit",
    [lambda: Path("examples/b").rename("examples/c"), lambda: picture("b", 77).save("examples/b/000.png")],
    ids=["renamed class", "replaced example"],
)
def test_other_examples_reuse_no_row(job, edit):
    job.stop()
    edit()
    job.run()
    assert len(job.labelled) == IMAGES


def test_changed_new_and_unreadable_images_are_labelled_and_deleted_ones_dropped(job):
    changed, new, unreadable = (Path("images/=a", name) for name in ("000.bmp", "001.png", "002.png"))
    picture("=a").save(changed)
    unreadable.touch()
    job.use_saved_classifier()  # from examples, every confidence depends on the other images
    job.stop()
    before = changed.stat()
    picture("b").save(changed)  # of the same size
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    picture("猫").save(new)
    Path("images/=a/010.png").unlink()
    assert job.run().status == 1
    assert job.labelled[:4] == [str(path) for path in (changed, new, unreadable, Path("images/=a/013.png"))]
    job.assert_as_if_uninterrupted()


def test_a_disk_that_fills_while_sorting_costs_no_label_and_doubles_no_copy(job, monkeypatch):
    def filling(rows, *_):
        list(islice(rows, DONE))
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setitem(writers.TEXT_WRITERS, ".csv", filling)
        assert job.run("--sort-into", "images/sorted").status == 2
    assert len(list(Path("images/sorted").glob("*/*"))) == DONE
    resumed = job.run("--sort-into", "images/sorted")
    assert job.labelled == []
    assert resumed.err.splitlines()[-1] == job.run("--sort-into", "whole").err.splitlines()[-1]
    copies = {Path("whole", *path.parts[2:]): data for path, data in snapshot(Path("images/sorted")).items()}
    assert copies == snapshot(Path("whole"))


def test_a_file_of_the_users_under_the_journals_name_is_left_alone(job):
    JOURNAL.write_text("mine")
    assert (job.run().status, JOURNAL.read_text()) == (2, "mine")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no name that is not UTF-8")
def test_parquet_has_the_rows_of_json_lines(job):
    parquet = pytest.importorskip("pyarrow.parquet")
    Path(os.fsdecode(b"images/0\xe9.png")).touch()
    job.stop("--top", 2, "-o", "labels.parquet")
    for name in ("labels.parquet", "labels.jsonl"):
        assert job.run("--top", 2, "-o", name).status == 1
    expected = [json.loads(line) for line in Path("labels.jsonl").read_text().splitlines()]
    expected[0]["path"] = r"images/0\udce9.png"
    rows = parquet.read_table("labels.parquet").to_pylist()
    assert rows == [pytest.approx(row, abs=1e-4) for row in expected]


def test_parquet_without_pyarrow_names_the_extra(job, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    status, _, err = job.run("-o", "labels.parquet")
    assert (status, job.labelled, '".[cluster]"' in err) == (2, [], True)
