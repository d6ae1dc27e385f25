"""Runs that share a sort folder or a classifier lose none of each other's work."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pictures import picture, write_classes

from fewsight import Classifier, FewsightError
from fewsight.classifier import Prediction
from fewsight.commands.sorting import Sorter

STRESS = Path(__file__).parents[2] / "benchmarks" / "stress.py"


@pytest.fixture
def sort_at_once(tmp_path, monkeypatch):
    """Sort each list of contents in a run of its own, on a slow disk without hard links."""

    def slow_copy(*arguments, copy=shutil.copyfile, **options):
        time.sleep(0.002)
        return copy(*arguments, **options)

    def sort(number, sorter, contents):
        for place, content in enumerate(contents):
            (image := tmp_path / f"{number}-{place}" / f"{place % 5}.png").parent.mkdir()
            image.write_text(content)
            sorter.copy(image, Prediction(path=str(image), label="a"))

    def sort_at_once(batches):
        sorters = [Sorter(tmp_path / "sorted", []) for _ in batches]
        with ThreadPoolExecutor(len(batches)) as pool:
            list(pool.map(sort, range(len(batches)), sorters, batches))
        return sorted(path.read_text() for path in (tmp_path / "sorted" / "a").iterdir())

    monkeypatch.setattr(shutil, "copyfile", slow_copy)
    monkeypatch.setattr(os, "link", None)
    return sort_at_once


def test_four_runs_that_sort_namesakes_lose_no_copy(sort_at_once):
    batches = [[f"{run} {number:02}" for number in range(20)] for run in range(4)]
    assert sort_at_once(batches) == [content for batch in batches for content in batch]


def test_four_runs_that_sort_the_same_images_copy_each_once(sort_at_once):
    contents = [f"{number:02}" for number in range(20)]
    assert sort_at_once([contents] * 4) == contents


def test_namesakes_of_the_longest_name_are_both_sorted(tmp_path):
    sorter = Sorter(tmp_path / "sorted", [])
    for content in "12":
        (image := tmp_path / ("x" * 251 + ".png")).write_text(content)
        sorter.copy(image, Prediction(path=str(image), label="a"))
    assert sorted(path.read_text() for path in (tmp_path / "sorted" / "a").iterdir()) == ["1", "2"]


def test_updates_of_one_classifier_at_once_are_all_kept(run):
    run("fit examples -o u.fewsight")
    fit = [sys.executable, "-m", "fewsight", "fit", "u.fewsight"]
    folders = [write_classes(Path(name), [name, "a"], first=20) for name in "xyz"]
    processes = [subprocess.Popen([*fit, folder, "-o", "u.fewsight"]) for folder in folders]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert Classifier.load("u.fewsight").classes_.tolist() == list("abcxyz")


def test_saving_over_an_update_made_since_loading_is_refused(run):
    run("fit examples -o u.fewsight")
    mine, theirs = (Classifier.load("u.fewsight") for _ in range(2))
    for kind in "xy":  # their own first save is no obstacle to their second
        theirs.add([picture(kind)], kind).save("u.fewsight")
    with pytest.raises(FewsightError, match="updated since"):
        mine.add([picture("z")], "z").save("u.fewsight")
    assert Classifier.load("u.fewsight").classes_.tolist() == list("abcxy")
    mine.save("u.fewsight", keep_earlier=True)
    assert Classifier.load("u.fewsight").classes_.tolist() == list("abcz")
    assert Classifier.load("u.earlier-1.fewsight").classes_.tolist() == list("abcxy")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
def test_a_round_of_the_stress_test(tiny):
    options = ["--rounds", "1", "--places", "2", "--only", "sharing", "damage", "--backbone", tiny]
    done = subprocess.run([sys.executable, STRESS, *options], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
