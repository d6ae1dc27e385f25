import os
import sys
import tarfile
from collections import namedtuple
from pathlib import Path

import pytest
from hypothesis import settings

import fewsight  # noqa: F401  (switches telemetry off before any library is imported)

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

Outcome = namedtuple("Outcome", "status out err")

# Real images come with real weights, and the page with a browser. Mark any other such test `slow`.
SLOW_FIXTURES = {"tasks", "page"}
TESTS_WITH_REAL_WEIGHTS = {
    "test_a_known_backbone_is_found_without_heavy_imports",
    "test_default_backbone_equals_timm_by_name_and_as_a_bare_file",
    "test_released_models",
    "test_spellings_of_a_timm_name_are_one_backbone",
    "test_the_demo",
    "test_the_presets_know_the_real_default_by_its_hash",
}


def pytest_itemcollected(item):
    if (
        SLOW_FIXTURES & set(item.fixturenames)
        or item.originalname in TESTS_WITH_REAL_WEIGHTS
        or item.path.parent.name == "cluster"
    ):
        item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Tests share compiled graphs with each other, and nothing with the user."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSIGHT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("empty-cache")
    monkeypatch.setenv("FEWSIGHT_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("FEWSIGHT_TEST_DATA")
    if not folder:
        pytest.skip("FEWSIGHT_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tasks(test_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with tarfile.open(test_data / "data" / "tasks.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
        archive.extractall(folder)
    return folder / "tasks"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A miniature backbone's folder."""
    from tiny import write_tiny_vit

    return write_tiny_vit(tmp_path_factory.mktemp("backbones") / "tiny")


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    """A miniature SigLIP's folder. It is wider than `tiny`, as the real one is."""
    from tiny_siglip import write_tiny_siglip

    return write_tiny_siglip(tmp_path_factory.mktemp("backbones") / "siglip", width=48)


@pytest.fixture(scope="session")
def pair(tiny, siglip):
    """Settings for two miniature backbones. With this preset the first sees 112 px, and the second 224."""
    return {"backbone": [tiny, siglip], "preset": "fast", "precision": "float32"}


@pytest.fixture(scope="session")
def pair_options(tiny, siglip):
    """The same on the command line."""
    return ["--backbone", str(tiny), "--backbone", str(siglip), "--preset", "fast", "--precision", "float32"]


@pytest.fixture(scope="session")
def saved_pairs(pair, tmp_path_factory):
    """A folder with `examples`, `unlabelled`, `queries`, and a classifier for each of `HEADS`."""
    from two_backbones import write_classifiers

    return write_classifiers(tmp_path_factory.mktemp("pairs"), pair)


@pytest.fixture
def fitting_as_then(monkeypatch):
    """A new fit uses today's constants. With the first release's, it must give that release's answers."""
    import numpy as np

    from fewsight.classifier import format_1
    from fewsight.classifier.examples import Evidence
    from fewsight.classifier.model import Model

    monkeypatch.setattr(Model, "tuning", format_1.TUNING)
    monkeypatch.setattr(Evidence, "in_order_of_content", lambda self: (self, np.arange(len(self.examples))))


@pytest.fixture
def decoded(monkeypatch):
    """The images that are decoded from here on."""
    from fewsight.images import prefetch

    seen, load = [], prefetch.load
    monkeypatch.setattr(prefetch, "load", lambda image, *rest: seen.append(image) or load(image, *rest))
    return seen


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process. Gives its exit status, standard output and standard error."""
    from fewsight.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fewsight", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    return run
