"""Corrected outputs as sources, spellings of a class, and several sources together."""

import csv
import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest
from pictures import picture, write_classes

from fewsight import Classifier
from fewsight.errors import FewsightError, FewsightWarning
from fewsight.images import read_examples

RELEASED_COLUMNS = ["path", "label", "confidence", "novelty", "unknown", "error"]


@pytest.fixture
def run(cli, tiny, tmp_path, monkeypatch):
    """In a folder with examples/ and images/, each holding the classes a, b and c."""
    monkeypatch.chdir(tmp_path)
    write_classes(Path("examples"), "abc")
    write_classes(Path("images"), "abc", each=2, first=10)
    return lambda *arguments: cli(*arguments, "--backbone", tiny)


@pytest.fixture
def fit(run):
    def fitted(*sources):
        status, _, err = run("fit", *sources, "-o", "fitted.fewsight")
        assert status == 0, err
        return sorted(Classifier.load("fitted.fewsight").examples_), err

    return fitted


def predicted(run, *options, output="labels.csv"):
    run("predict", "examples", "images", "-o", output, *options)
    with Path(output).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def save(rows, columns=None, name="labels.csv", **dialect):
    with Path(name).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns or list(rows[0]), extrasaction="ignore", **dialect)
        writer.writeheader()
        writer.writerows(rows)


def table(name, *labels, heading="label", folder="examples"):
    paths = sorted(Path(folder).glob("*/*"))
    save([{"path": path, heading: label} for path, label in zip(paths, labels, strict=False)], name=name)
    return name


def as_pandas(rows):
    return [{"": n, **row, "confirmed": "1.0" * bool(row.get("confirmed"))} for n, row in enumerate(rows)]


@pytest.mark.parametrize(
    "resave",
    [
        save,
        lambda rows: save(rows[::-1], delimiter=";"),
        lambda rows: save(rows, list(rows[0])[::-1]),
        lambda rows: save(rows, ["path", "label", "guess", "confirmed"]),
        lambda rows: save(as_pandas(rows)),
        lambda rows: save([{name: f" {cell}" for name, cell in row.items()} for row in rows]),
    ],
)
def test_only_changed_and_confirmed_rows_are_examples(run, fit, resave):
    rows = predicted(run)
    rows[0]["label"] = "c"
    rows[3] |= {"label": "new", "unknown": "true"}
    rows[2]["confirmed"] = "x"
    resave(rows)
    examples, said = fit("labels.csv")
    assert examples == [("010.png", "b"), ("010.png", "c"), ("011.png", "new")]
    assert "Using 3 of the 6 labels" in said
    assert "no example of a." in said


@pytest.mark.parametrize(("guess", "label"), [("7", "7.0"), ("7.0", "007"), ("True", "true")])
def test_a_label_that_only_a_spreadsheet_changed_is_not_checked(run, guess, label):
    save([row | {"guess": guess, "label": label} for row in predicted(run)])
    assert "no row shows as checked" in run("fit", "labels.csv", "-o", "x.fewsight").err


def test_a_mark_that_may_not_mean_yes_is_refused(run):
    rows = predicted(run)
    save([rows[0] | {"confirmed": "maybe"}, *rows[1:]])
    assert "line 2: cannot tell if 'maybe'" in run("fit", "labels.csv", "-o", "x.fewsight").err


@pytest.mark.parametrize("columns", [RELEASED_COLUMNS, RELEASED_COLUMNS[:4]])
def test_an_output_without_guesses_is_refused_and_its_cure_works(run, fit, columns):
    rows = predicted(run)
    rows[0] |= {"label": "b", "confirmed": "x"}
    save(rows, columns)
    status, _, err = run("fit", "examples", "labels.csv", "-o", "x.fewsight")
    assert (status, "a new column named confirmed" in err) == (2, True)
    save(rows, [*columns, "confirmed"])
    assert fit("examples", "labels.csv")[0][9:] == [("010.png", "b")]


def test_an_output_without_guesses_gives_the_rows_that_show_a_persons_hand(run, fit):
    rows = predicted(run, "--top", 2)
    rows[0]["label"] = rows[0]["label_2"]
    rows[3]["unknown"] = ""
    added = {"path": "examples/c/000.png", "label": "c"}
    save([*rows, added], [*RELEASED_COLUMNS, "label_2", "confidence_2"])
    assert fit("labels.csv")[0] == [("000.png", "c"), ("010.png", rows[0]["label"]), ("011.png", "b")]


@pytest.mark.parametrize("columns", ["path label guess", "benefit confidence guess label path"])
def test_a_label_typed_beside_a_suggestions_guess_counts_even_if_they_agree(run, fit, columns):
    rows = [
        {"path": f"images/{name}/010.png", "label": name, "guess": "a", "confidence": 0.5} for name in "ab"
    ]
    save(rows, columns.split())
    assert fit("labels.csv")[0] == [("010.png", "a"), ("010.png", "b")]


def test_guesses_are_no_test_set(run):
    rows = predicted(run, "--sort-into", "sorted")
    for guesses in ("labels.csv", "sorted"):
        status, _, err = run("evaluate", "examples", guesses)
        assert (status, "guesses" in err) == (2, True)
    rows[0]["label"] = "b"
    save(rows)
    with pytest.raises(FewsightError, match="only checked rows are corrections"):
        read_examples(Path("labels.csv"), as_test_set=True)
    save([rows[0], rows[1] | {"confirmed": "yes"}, *rows[2:]])
    with pytest.warns(FewsightWarning, match="picked at random"):
        assert [example.label for example in read_examples(Path("labels.csv"), as_test_set=True)] == [
            "b",
            "a",
        ]


def test_a_sorted_folder_is_a_source_only_once_its_mark_is_deleted(run, fit):
    predicted(run, "--sort-into", "sorted")
    status, _, err = run("fit", "sorted", "-o", "x.fewsight")
    assert status == 2
    Path(err.partition("delete ")[2].strip().removesuffix(".")).unlink()
    assert len(fit("sorted")[0]) == 6


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_names_that_are_not_utf8_read_back(run, fit):
    name, label = os.fsdecode(b"\xe9t\xe9.png"), os.fsdecode(b"for\xeat")
    Path("examples/a").rename(Path("examples", label))
    Path("images/a/010.png").rename(Path("images/a", name))
    save([row | {"confirmed": "x"} for row in predicted(run)])
    assert (name, label) in fit("labels.csv")[0]


def test_an_output_in_a_subfolder_reads_back_from_elsewhere(
    run, fit, tmp_path, tmp_path_factory, monkeypatch
):
    save([row | {"confirmed": "x"} for row in predicted(run, output="out/x.csv")], name="out/x.csv")
    for place in (tmp_path / "out", tmp_path_factory.mktemp("elsewhere")):
        monkeypatch.chdir(place)
        assert len(fit(tmp_path / "out/x.csv")[0]) == 6
    write_classes(Path("images"), "abc", each=2, first=10, noise=40)
    assert "fit both" in run("fit", tmp_path / "out/x.csv", "-o", "x.fewsight").err


@pytest.mark.parametrize("odd", ["field.", "ｆｉｅｌｄ", "Field", "field\u200b", "field\u00ad."])
def test_another_spelling_makes_no_new_class_and_is_named(run, fit, odd):
    Path("examples/a").rename("examples/field")
    fit("examples")
    shutil.copy("fitted.fewsight", "saved.fewsight")
    mixed = table("mixed.csv", odd, "field", "field", "b", "b", "c")
    more = table("more.csv", odd, folder="images")
    for sources in ([mixed], ["examples", more], ["saved.fewsight", more]):
        examples, said = fit(*sources)
        assert {label for _, label in examples} == {"b", "c", "field"}
        assert f"'{odd}' as 'field'" in said


def test_names_that_differ_in_what_matters_stay_apart(run):
    names = ["C", "C++", "c", "1.1", "1.10", "-1", "1", "heron", "grey heron"]
    assert [example.label for example in read_examples(Path(table("t.csv", *names)))] == names


@pytest.mark.parametrize(
    ("heading", "labels"),
    [
        ("tags", ["field cloudy", "forest"]),
        ("label", ["field cloudy", "field", "forest", "forest cloudy"]),
        ("label", ["field;cloudy", "field"]),
        ("label", ["field, forest", "field", "forest"]),
        ("label", ["['field', 'cloudy']", "['forest']"]),
    ],
)
def test_several_tags_in_a_cell_are_refused(run, heading, labels):
    status, _, err = run("fit", table("t.csv", *labels, heading=heading), "-o", "x.fewsight")
    assert (status, "several tags" in err, f"'{labels[0]}'" in err) == (2, True, True)


def test_several_tags_are_found_across_sources_and_in_folders(run, fit):
    more = table("more.csv", "a wet", "b wet", folder="images")
    status, _, err = run("fit", "examples", more, "-o", "x.fewsight")
    assert (status, "several tags: 'a wet', 'b wet'" in err) == (2, True)
    Path("examples/c").rename("examples/a wet")
    assert "may be several tags: 'a wet'" in fit("examples")[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image_name,label\nimages/a/010,a\n", "lack a suffix such as .png"),
        ("id,breed\n010,a\n", "file names with a suffix"),
        ("filename,a,b\nimages/a/010.png,1,0\nimages/b/010.png,0,1\n", "one-hot"),
        ("filename,a,b\nimages/a/010.png,x,\nimages/b/010.png,,x\n", "one-hot"),
        ("annotator,choice,id,image\n1,a,1,images/a/010.png\n", "columns annotator, choice, id, image"),
        ("id,image\n1,images/a/010.png\n2,images/b/010.png\n", "columns id, image"),
    ],
)
def test_tables_of_other_kinds_are_refused_with_their_cause(run, text, cause):
    Path("t.csv").write_text(text)
    status, _, err = run("fit", "t.csv", "-o", "x.fewsight")
    assert (status, cause in err) == (2, True)


def test_a_number_is_one_class_however_it_is_written(run, fit, tiny):
    for name, number in zip("abc", "012", strict=True):
        Path("examples", name).rename(Path("examples", number))
    floats = table("floats.csv", "0.0", "0.0", "1.0", "1.0", folder="images")
    paths = sorted(Path("examples").glob("*/*"))
    Classifier(backbone=tiny).fit(paths, [int(path.parent.name) for path in paths]).save("ints.fewsight")
    run("fit", floats, "-o", "floats.fewsight")
    sources = ["examples", table("ints.csv", *"000111222"), "ints.fewsight"]
    for whole, other in itertools.product(sources, [floats, "floats.fewsight"]):
        examples, _ = fit(whole, other)
        assert (len(examples), sorted({str(label) for _, label in examples})) == (13, ["0", "1", "2"])
    assert {label for _, label in fit("ints.fewsight", floats)[0]} == {0, 1, 2}
    assert {label for _, label in fit("ints.fewsight", "images")[0]} == set("012abc")


def test_the_later_source_wins_in_any_mix_and_order(run, fit):
    for label in "wxyz":
        Path(label, label).mkdir(parents=True)
        picture("moved").save(Path(label, label, "moved.png"))
        write_classes(Path(label), "a")
    run("fit", "y", "-o", "y.fewsight")
    run("fit", "z", "-o", "z.fewsight")
    save([{"path": "x/x/moved.png", "label": "x"}], name="x.csv")
    for sources in itertools.permutations(["w", "x.csv", "y.fewsight", "z.fewsight"], 3):
        examples, _ = fit(*sources)
        assert [label for name, label in examples if name == "moved.png"] == [sources[-1][0]], sources
        assert len(examples) == 4


@pytest.mark.parametrize(
    "name", ["x" * 300 + ".jpg", "a\0b.jpg", "a/" * 3000 + "b.jpg", "\ud800.jpg", ""], ids=len
)
def test_an_impossible_path_gives_an_error_row(run, tiny, name):
    bad, good = Classifier.from_folder("examples", backbone=tiny).classify([name, "images/a/010.png"])
    assert (bad.path, bool(bad.error), good.label) == (name, True, "a")
