"""A text file of class names as a source."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from two_backbones import load, queries, read_rows, rows_of

from fewsight import Classifier, FewsightError
from fewsight.images.name_file import is_name_file, read_name_file

NAMES = "cat: a good cat\ndog\nbad\n"


@pytest.fixture(autouse=True)
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("names.txt").write_text(NAMES)


def test_the_command_and_python_read_names_and_descriptions(cli, saved_pairs, pair, pair_options):
    paths = queries(saved_pairs)
    expected = rows_of(load(saved_pairs, "names").classify(paths))
    assert cli("predict", "names.txt", *paths, *pair_options, "-o", "out.jsonl").status == 0
    assert read_rows("out.jsonl") == expected
    classifier = Classifier.from_folder("names.txt", **pair)
    assert [prediction.as_dict() for prediction in classifier.classify(paths)] == expected
    assert (classifier.classes_.tolist(), classifier.examples_) == (["bad", "cat", "dog"], [])

    described, bare = (
        c.fitted().evidence.names for c in (classifier, Classifier.from_names(["cat", "dog"], **pair))
    )
    np.testing.assert_allclose(described["dog"], bare["dog"], atol=1e-5)
    assert np.abs(described["cat"] - bare["cat"]).max() > 0.01


def test_names_mix_with_examples_and_find_their_classes_in_any_spelling(cli, saved_pairs, pair_options):
    Path("more.txt").write_text("bad\nCat\nelk\n")
    outcome = cli("fit", "more.txt", saved_pairs / "examples", *pair_options, "-o", "mixed.fewsight")
    assert outcome.status == 0, outcome.err
    ours, expected = load(Path(), "mixed"), load(saved_pairs, "mixed")
    assert ours.classes_.tolist() == ["bad", "cat", "dog", "elk", "good"]
    np.testing.assert_allclose(*(c.predict_proba(queries(saved_pairs)) for c in (ours, expected)), atol=1e-6)


def test_a_class_of_a_name_alone_can_gain_examples_or_go(saved_pairs):
    paths = queries(saved_pairs)
    without = load(saved_pairs, "mixed").remove("bad").remove("elk")
    np.testing.assert_allclose(
        without.predict_proba(paths), load(saved_pairs, "untaught").predict_proba(paths)
    )
    grown = load(saved_pairs, "names").add(paths[:2], "bad")
    assert (grown.classes_.tolist(), len(grown.examples_)) == (["bad", "cat", "dog"], 2)
    np.testing.assert_allclose(grown.predict_proba(paths).sum(1), 1)


@pytest.mark.parametrize(
    "command",
    [
        "fit names.txt -o saved.fewsight",
        "fit names.txt --unlabelled {queries} -o saved.fewsight",
        "evaluate names.txt",
        "evaluate names.txt {queries} --report report.html",
        "evaluate {mixed} --report report.html",
        "suggest names.txt {queries} -n 3",
        "explain names.txt {queries}/cat/050.png -o why",
    ],
)
def test_every_command_takes_names(cli, saved_pairs, pair_options, command):
    places = {"queries": saved_pairs / "queries", "mixed": saved_pairs / "mixed.fewsight"}
    outcome = cli(*(word.format(**places) for word in command.split()), *pair_options)
    assert outcome.status == 0, outcome.err
    assert all(
        Path(word).exists() for word in command.split() if word in ("saved.fewsight", "report.html", "why")
    )


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_table_of_paths_and_labels_is_still_a_table(cli, saved_pairs, tiny, separator):
    rows = [f"{path}{separator}{path.parent.name}\n" for path in sorted(saved_pairs.glob("examples/*/*"))]
    Path("table.txt").write_text("".join(rows))
    assert len(Classifier.from_folder("table.txt", backbone=tiny).examples_) == 12
    table, folder = (
        list(
            csv.DictReader(
                io.StringIO(cli("predict", source, saved_pairs / "queries", "--backbone", tiny).out)
            )
        )
        for source in ("table.txt", saved_pairs / "examples")
    )
    assert (len(table), table) == (20, folder)


def test_a_backbone_without_a_text_side_refuses_names(cli, saved_pairs, tiny):
    outcome = cli("predict", "names.txt", saved_pairs / "queries", "--backbone", tiny)
    assert (outcome.status, "cannot read class names" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcat: a good cat\r\n\r\ndog\r\nbad",
        "  cat :  a good cat \ndog:\nbad\ndog\n",
        'cat\t"a good cat"\ndog\t\nbad\t\n',
        "\x1b[32mcat\x1b[0m: a\xa0good  cat\0\n\tdog\nbad\n",
        "1. cat: a good cat\n2. dog\n\n3) bad\n",
        "- cat: a good cat\n- dog\n- bad\n",
        "cat：a good cat\ndog\nbad\n",
    ],
)
def test_the_ways_in_which_names_are_typed_and_saved(text):
    Path("typed.txt").write_bytes(text.encode())
    assert is_name_file(Path("typed.txt"))
    assert read_name_file(Path("typed.txt")) == {"cat": "a good cat", "dog": "", "bad": ""}


@pytest.mark.parametrize(
    ("text", "message"),
    [("\n \n", "not 0"), ("cat\n: a dog\n", "line 2"), ("# my classes\ncat, dog, bad\n", "on one line")],
)
def test_a_file_that_cannot_be_read_as_names_says_why(text, message):
    Path("typed.txt").write_text(text)
    with pytest.raises(FewsightError, match=message):
        read_name_file(Path("typed.txt"))


def test_names_beside_examples_are_checked_for_slips(cli, saved_pairs, pair_options):
    Path("slip.txt").write_text("goood\nelk\n")
    Path("one.csv").write_text(f"path,label\n{queries(saved_pairs)[0]},bad\n")
    near = cli("fit", saved_pairs / "examples", "slip.txt", *pair_options, "-o", "near.fewsight").err
    assert "'goood' becomes a class of its own, beside 'good'" in near
    assert "'elk' becomes" not in near
    assert "only one class" not in cli("fit", "names.txt", "one.csv", *pair_options, "-o", "n.fewsight").err
    misplaced = cli("predict", saved_pairs / "examples", "names.txt", queries(saved_pairs)[0], *pair_options)
    assert "give both to `fewsight fit`" in misplaced.err
