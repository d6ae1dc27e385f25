"""From no labels to a classifier, by rounds of suggestions."""

import csv
import json
from pathlib import Path

import pytest
from pictures import picture, write_classes
from PIL import Image

from fewsight import Classifier


@pytest.fixture
def run(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(Path("pile"), "abc", each=12)
    write_classes(Path("pile"), "d", each=3)
    return lambda *arguments: cli(*arguments, "--backbone", tiny)


def answer(file, labels=None):
    """Fill in each row with its folder's name, or with what `labels` has for it. Give the paths."""
    rows = list(csv.DictReader(Path(file).read_text().splitlines()))
    with Path(file).open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": (labels or {}).get(row["path"][5], row["path"][5])} for row in rows)
    return [row["path"] for row in rows]


def test_rounds_meet_every_class_ask_nothing_twice_and_say_when_to_stop(run):
    first = run("suggest", "pile", "-n", 4, "-o", "1.csv", "--sheet", "1.png")
    assert (first.status, "fewsight suggest 1.csv pile" in first.err) == (0, True)
    asked = answer("1.csv")
    assert sorted(path[5] for path in asked) == list("abcd")
    assert Image.open("1.png").width > 4 * 250
    run("suggest", "1.csv", "pile", "-n", 10, "-o", "2.csv")
    asked += answer("2.csv")
    assert "stopped helping" in run("suggest", "1.csv", "2.csv", "pile", "-n", 99, "-o", "3.csv").err
    assert sorted(asked + answer("3.csv")) == sorted(map(str, Path("pile").glob("*/*")))


def test_an_answer_that_adds_a_class_means_go_on(run):
    write_classes(Path("examples"), "ab", first=50)
    run("suggest", "examples", "pile", "-n", 2, "-o", "1.csv")
    assert sorted(path[5] for path in answer("1.csv")) == list("cd")
    assert "added a class, so another round" in run("suggest", "examples", "1.csv", "pile").err


def test_a_typo_in_an_answer_is_named(run):
    run("suggest", "pile", "-n", 4, "-o", "1.csv")
    answer("1.csv", {"a": "Jasmine", "b": "Jasmin", "c": "type 1", "d": "type 2"})
    said = run("fit", "1.csv", "-o", "saved.fewsight").err
    assert "different classes: 'Jasmin' and 'Jasmine'. If" in said
    assert "the classifier first" in run("predict", "pile", "saved.fewsight").err


def test_none_of_these_is_not_asked_about_again(run):
    run("suggest", "pile", "-n", 4, "-o", "1.csv")
    asked = answer("1.csv", {"d": "None of these"})
    run("suggest", "1.csv", "pile", "-n", 99, "-o", "2.csv")
    assert len(later := answer("2.csv")) == 35
    assert not set(later) & set(asked)


def test_suggested_examples_give_no_estimate_even_once_saved(run):
    run("suggest", "pile", "-n", 12, "-o", "1.csv")
    answer("1.csv")
    assert "fewsight audit" in run("fit", "1.csv", "-o", "saved.fewsight").err
    said = run("evaluate", "saved.fewsight", "--json", "own.json").out
    assert ("suggested" in said, "Balanced accuracy" in said) == (True, False)
    assert json.loads(Path("own.json").read_text())["accuracy"] is None
    run("evaluate", "saved.fewsight", "pile", "--json", "test.json")
    assert json.loads(Path("test.json").read_text())["accuracy"]["value"] == 1


def test_python_remembers_what_it_suggested(tiny):
    pile, classifier = {f"{k}{n}": picture(k, n) for k in "ab" for n in range(8)}, Classifier(backbone=tiny)
    images = [pick.image for pick in classifier.suggest(pile.values(), 6)]
    labels = [next(name[0] for name, image in pile.items() if image is picked) for picked in images]
    assert classifier.fit(images, labels).evaluate().accuracy is None
    assert Classifier(backbone=tiny).fit(images, labels).evaluate().accuracy.value == 1


def test_a_rare_class_outside_the_sample_is_found(tiny, monkeypatch):
    for name, value in {"SMALLEST_SAMPLE": 10, "SAMPLE_PER_LABEL": 1, "MOST_DOUBTFUL": 4}.items():
        monkeypatch.setattr(f"fewsight.classifier.analysis.shortlist.{name}", value)
    rare = [picture("z", n) for n in range(2)]
    pile = (
        image for part in ([picture(k, 10 + n) for k in "ab" for n in range(150)], rare) for image in part
    )
    classifier = Classifier(backbone=tiny).fit(
        [picture(k, n) for k in "ab" for n in range(3)], list("aaabbb")
    )
    assert classifier.suggest(pile, 1)[0].image in rare


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["1.csv"], "folder of unlabelled images"),
        (["pile", "--sheet", "pile/sheet.png"], "among the images"),
        (["pile", "--sheet", "sheet.pdf"], ".png or .jpg"),
    ],
)
def test_mistakes_are_named(run, arguments, message):
    outcome = run("suggest", *arguments)
    assert (outcome.status, message in outcome.err) == (2, True)
