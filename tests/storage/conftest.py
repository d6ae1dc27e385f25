import shutil
from pathlib import Path

import pytest
from pictures import write_classes


@pytest.fixture
def run(cli, tiny, tmp_path, monkeypatch):
    """Run a command line with the tiny backbone, in a folder that has examples/ and images/."""
    monkeypatch.chdir(tmp_path)
    write_classes(Path("examples"), "abc", noise=50)
    write_classes(Path("images"), "abc", each=2, first=10, noise=50)
    return lambda line: cli(*line.split(), "--backbone", tiny)


@pytest.fixture
def own_cache(run, tmp_path, monkeypatch):
    """A cache to damage, which starts with the session's graphs so that none is compiled again."""
    from fewsight.storage import cache_folder

    run("predict examples images")
    shutil.copytree(cache_folder("graphs"), tmp_path / ".cache" / "graphs")
    monkeypatch.setenv("FEWSIGHT_CACHE", str(tmp_path / ".cache"))
    return tmp_path / ".cache"
