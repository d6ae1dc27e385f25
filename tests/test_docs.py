"""The docs' Python examples, run as they are written."""

import json
import re
from pathlib import Path

import pytest
from pictures import picture, write_classes

from fewsight import Classifier, methods

ROOT = Path(__file__).parents[1]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)[1]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme_example(capsys):
    write_classes(Path("examples"), ["heron", "egret"])
    write_classes(Path("images"), ["heron"], each=1, first=9)
    exec(block("README.md", "python"), {})
    assert capsys.readouterr().out.split()[:2] == [str(Path("images/heron/009.png")), "heron"]


def test_the_labelling_example():
    write_classes(Path("examples"), ["heron", "egret"])
    picture("heron", 9).save("photo.jpg")
    picture("stork").save("new.jpg")
    exec(block("docs/labelling.md", "python"), {})
    assert Classifier.load("birds.fewsight").classes_.tolist() == ["egret", "heron"]


def test_adding_a_method(cli, tiny, tmp_path, monkeypatch):
    Path("patch_mean.py").write_text(block("docs/developing.md", "python"))
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    monkeypatch.setitem(methods.METHODS, *re.findall('"(.*?)"', block("docs/developing.md", "text")))
    data = write_classes(Path("data"), "abcde", each=8)
    usual = ["--method", "patch-mean", "--backbone", tiny]
    shape = ["--shots", 1, "--queries", 3, "--episodes", 4]

    assert cli("predict", data, data / "c" / "000.png", *usual).out.splitlines()[1].split(",")[1] == "c"
    swept = cli("benchmark", data, *usual, *shape, "--sweep", "scale=5,10", "--format", "json")
    assert [(r["options"], r["accuracy"] > 90) for r in json.loads(swept.out)] == [
        ({"scale": s}, True) for s in (5, 10)
    ]
    assert cli("train", data, *usual, *shape, "--set", "validation_episodes=2", "-o", "run").status == 0


def test_the_recipe_example(cli, tiny):
    Path("mine.toml").write_text(block("docs/training.md", "toml"))
    data = write_classes(Path("data"), "abc", each=20)
    small = ["--backbone", tiny, "--set", "m=4", "--episodes", 2, "--set", "validation_episodes=2"]
    assert cli("train", data, "--recipe", "mine.toml", *small, "-o", "run").status == 0
    assert json.loads(Path("run/settings.json").read_text())["method"] == "cpes"
