import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import picture, snapshot, write_classes
from PIL import Image

from fewsight import Classifier
from fewsight.commands.sorting import folder_name


@pytest.fixture
def predict(cli, tiny, tmp_path, monkeypatch):
    """In a folder with examples/ and images/, each holding the classes a, b and c."""
    monkeypatch.chdir(tmp_path)
    write_classes(Path("examples"), "abc")
    write_classes(Path("images"), "abc", each=2, first=10)
    return lambda *arguments: cli("predict", *arguments, "--backbone", tiny)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_csv_json_lines_and_python_agree(predict, tiny):
    status, out, err = predict("examples", "images")
    assert (status, out.splitlines()[0]) == (0, "path,label,confidence,novelty,unknown,error,guess,confirmed")
    assert [row["label"] for row in rows_of(out)] == list("aabbcc")
    assert "Labelled 6" in err

    predict("examples", "images", "-o", "out/labels.jsonl", "--top", 9)
    records = [json.loads(line) for line in Path("out/labels.jsonl").read_text().splitlines()]
    expected = Classifier.from_folder("examples", backbone=tiny).classify("images", top=3)
    for row, record, prediction in zip(rows_of(out), records, expected, strict=True):
        assert record == pytest.approx(prediction.as_dict(), abs=1e-6)
        assert float(row["confidence"]) == record["confidence"]


def test_one_damaged_file_is_named_and_costs_no_other_row(predict):
    whole = rows_of(predict("examples", "images").out)
    Path("images/b/cut.png").write_bytes(Path("images/a/010.png").read_bytes()[:60])
    status, out, err = predict("examples", "images", "--top", 1)
    rows = rows_of(out)
    bad = rows.pop(4)
    assert (status, rows, bad["label"], bad["confidence"]) == (1, whole, "", "")
    assert bad["error"]
    assert bad["path"] in err


def test_a_damaged_example_is_named_and_left_out(predict):
    Path("examples/a/empty.jpg").touch()
    status, out, err = predict("examples", "images")
    assert (status, len(rows_of(out)), "empty.jpg" in err) == (1, 6, True)


def test_awkward_class_names_survive_a_round_trip_through_our_own_csv(predict):
    names = ["=cmd|x", "[red]héron, gris", "猫"]
    for old, new in zip("abc", names, strict=True):
        Path("examples", old).rename(Path("examples", new))
    predict("examples", "images", "-o", "labels.csv")
    assert rows_of(Path("labels.csv").read_text(encoding="utf-8"))[0]["label"] == "'=cmd|x"
    Path("labels.csv").write_bytes(Path("labels.csv").read_bytes().replace(b",\r\n", b",x\r\n"))
    predict("labels.csv", "images", "-o", "again.jsonl")
    assert [json.loads(line)["label"] for line in Path("again.jsonl").read_text().splitlines()][::2] == names


def test_a_console_that_is_not_utf8_gets_the_same_rows(predict, tiny):
    Path("examples/a").rename("examples/猫")
    command = [sys.executable, "-m", "fewsight", "predict", "examples", "images", "--backbone", tiny]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert done.stdout.decode() == predict("examples", "images").out


def test_sorting_inside_the_input_twice_overwrites_and_rereads_nothing(predict):
    picture("a", 20).save("images/010.png")  # the same name as images/a/010.png
    before = snapshot(Path("images"))
    for _ in range(2):
        assert len(rows_of(predict("examples", "images", "--sort-into", "images/sorted").out)) == 7
    assert len(rows_of(predict("examples", "images").out)) == 7
    assert before.items() <= snapshot(Path("images")).items()
    assert sorted(path.name for path in Path("images/sorted/a").iterdir()) == [
        "010-2.png",
        "010.png",
        "011.png",
    ]
    assert sorted(p.read_bytes() for p in Path("images/sorted").glob("*/*")) == sorted(before.values())
    assert predict("examples", "images/sorted").status == 0  # named outright, it is read


def test_a_rerun_leaves_what_the_user_sorted_by_hand(predict):
    Path("images/sorted").mkdir()
    predict("examples", "images", "--sort-into", "images/sorted")
    Path("images/sorted/a/010.png").rename("images/sorted/b/moved.png")
    before = snapshot(Path())
    assert "another class" in predict("examples", "images", "--sort-into", "images/sorted").err
    assert snapshot(Path()) == before
    assert len(rows_of(predict("examples", "images").out)) == 6


def test_an_output_that_differs_is_kept_aside(predict, cli, tiny):
    Path("labels.csv").write_text("my corrections")
    for _ in range(2):
        assert predict("examples", "images", "-o", "labels.csv").status == 0
    assert [path.read_text() for path in Path().glob("labels.*.csv")] == ["my corrections"]
    for source in ("examples", "examples", "images"):
        cli("fit", source, "-o", "abc.fewsight", "--backbone", tiny)
    assert [len(Classifier.load(path).examples_) for path in sorted(Path().glob("abc.*"))] == [9, 6]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_file_name_that_is_not_utf8_does_not_spoil_the_output(predict):
    picture("a", 30).save(os.fsdecode(b"images/caf\xe9.png"))
    predict("examples", "images", "-o", "labels.csv")
    assert len(rows_of(Path("labels.csv").read_text(encoding="utf-8"))) == 7


def test_sorting_keeps_a_file_that_is_already_there(predict):
    Path("sorted/a").mkdir(parents=True)
    Path("sorted/a/010.png").write_text("mine")
    predict("examples", "images", "--sort-into", "sorted")
    assert Path("sorted/a/010.png").read_text() == "mine"
    assert Path("sorted/a/010-2.png").read_bytes() == Path("images/a/010.png").read_bytes()


@given(
    st.text(min_size=1) | st.sampled_from(["..", "../x", "/etc", "a\\b", "con", "NUL.txt", ".hidden", "a."])
)
def test_no_label_leads_outside_the_sorted_folder(label):
    name = folder_name(label)
    assert Path(name).name == name
    assert not name.startswith(".")
    assert "\\" not in name
    assert name.upper().partition(".")[0] not in ("CON", "NUL")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("examples nowhere", "No such file or folder: nowhere"),
        ("nowhere images", "nowhere"),
        ("gone.fewsight images", "no saved classifier"),
        ("examples empty", "no images in empty"),
        ("examples images -o images/a/010.png", "must be a .csv, .jsonl or .parquet"),
        ("list.csv images -o ./list.csv", "also an input"),
        ("examples images --sort-into examples", "mix with the input"),
        ("examples images --sort-into images", "mix with the input"),
        ("examples images --sort-into images/a", "mix with the input"),
        ("examples images --sort-into list.csv", "it is a file"),
        ("examples images --method cpse", "Did you mean 'cpes'"),
        ("examples images --metod cpes", "--method"),
        ("examples images --preset bset", "Did you mean 'best'"),
        ("examples images --set m", "NAME=VALUE"),
    ],
)
def test_refusals_name_the_cause_and_touch_nothing(predict, arguments, message):
    Path("empty").mkdir()
    Path("list.csv").write_text("path,label\nexamples/a/000.png,a\nexamples/b/000.png,b\n")
    before = snapshot(Path())
    status, out, err = predict(*arguments.split())
    assert (status, out, snapshot(Path())) == (2, "", before)
    assert message in err


def test_a_terminal_gets_a_table_without_control_characters(predict, monkeypatch):
    Path("images/a/010.png").rename("images/a/\x1b[2J.png")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = predict("examples", "images").out.splitlines()
    assert lines[0].split() == ["label", "confidence", "novelty", "path"]
    assert lines[1].split()[::3] == ["a", r"images/a/\x1b[2J.png"]


def test_fit_merges_saved_classifiers_and_new_examples(predict, cli, tiny):
    write_classes(Path("more"), "cd", first=2)  # its c/002.png is in examples/ too
    assert cli("fit", "examples", "-o", "abc.fewsight", "--backbone", tiny).status == 0
    assert "14 examples of a, b, c, d" in cli("fit", "abc.fewsight", "more", "-o", "merged.fewsight").err
    cli("fit", "examples", "more", "-o", "together.fewsight", "--backbone", tiny)
    cli("fit", "more", "-o", "cd.fewsight", "--backbone", tiny)
    cli("fit", "abc.fewsight", "cd.fewsight", "-o", "both.fewsight")
    outputs = {cli("predict", f"{name}.fewsight", "images").out for name in ("merged", "together", "both")}
    assert len(outputs) == 1
    assert len(rows_of(outputs.pop())) == 6

    assert "fitted with method = auto" in cli("predict", "abc.fewsight", "images", "--method", "cpes").err
    assert "left as it is" in cli("fit", "abc.fewsight", "-o", "images/a/010.png").err


def test_every_sample_format_gets_a_label(predict, test_data):
    status, out, _ = predict("examples", test_data / "formats")
    assert (status, sum(bool(row["label"]) for row in rows_of(out))) == (0, 85)


def test_the_demo(cli, tmp_path):
    assert cli("demo", "-o", tmp_path).status == 0
    status, _, err = cli("demo", "-o", tmp_path)
    assert status == 0
    assert int(err.partition(" of 30 are right")[0].split()[-1]) >= 27
    assert len(rows_of((tmp_path / "labels.csv").read_text())) == 30
    assert Image.open(tmp_path / "contact-sheet.png").width > 800
    assert cli("demo", "-o", tmp_path / "images").status == 2
