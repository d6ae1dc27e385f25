"""`fewsight audit` on files as people leave them."""

import csv
import json
from pathlib import Path

import pytest
from pictures import picture

from fewsight import Prediction
from fewsight.classifier.prediction import COLUMNS
from fewsight.commands.writers import write_file
from fewsight.images import read_examples

CLASSES = ["heron", "=egret", "007"]
TRUTH = {f"photos/é {number}.jpg": CLASSES[number % 3] for number in range(600)}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_predictions(name, wrong=12):
    """Label the least sure images wrongly, call a few unknown, and fail to read one."""
    rows = [
        Prediction(
            path=path,
            label=CLASSES[(number + (number < wrong)) % 3],
            confidence=0.4 + number / 1000.7,
            novelty=0.0,
            unknown=number % 50 == 0,
        )
        for number, path in enumerate(TRUTH)
    ]
    rows.append(Prediction(path="photos/empty.jpg", error="empty"))
    write_file(map(Prediction.as_dict, rows), Path(name), COLUMNS)


def read(name):
    return list(csv.DictReader(Path(name).read_text(encoding="utf-8").splitlines()))


def save(name, rows, encoding="utf-8", **dialect):
    with Path(name).open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)


def filled(name):
    return [row | {"label": TRUTH[row["path"]]} for row in read(name)]


@pytest.fixture
def answers(cli):
    write_predictions("labels.csv")
    assert cli("audit", "labels.csv", "-n", 100, "-o", "check.csv").status == 0
    return filled("check.csv")


@pytest.fixture
def figures(cli):
    def run(rows, *more, labels="labels.csv", **saving):
        save("check.csv", rows, **saving)
        outcome = cli("audit", labels, "check.csv", *more, "--accept", 0.9, "--json", "result.json")
        assert outcome.status == 0, outcome.err
        return json.loads(Path("result.json").read_bytes())

    return run


@pytest.fixture
def refusal(cli):
    def run(rows):
        save("check.csv", rows)
        outcome = cli("audit", "labels.csv", "check.csv")
        assert (outcome.status, outcome.out) == (2, "")
        return outcome.err

    return run


def test_a_filled_sample_gives_figures_that_hold_the_truth(cli, answers, figures):
    assert {(tuple(row), row["label"]) for row in read("check.csv")} == {(("path", "label", "guess"), "")}
    result = figures(answers)
    assert result["accuracy"]["low"] < 0.98 < result["accuracy"]["high"]
    assert all(result["counts"][name]["low"] < 200 < result["counts"][name]["high"] for name in CLASSES)
    assert (result["images"], result["checked"], result["accept"]["count"]) == (600, 100, 588)
    outcome = cli("audit", "labels.csv", "check.csv")
    assert f"{result['accuracy']['value']:.1%}" in outcome.out
    assert f"-n {result['more_checks']} -o check-2.csv" in outcome.err
    assert "could not be read: 1" in outcome.err


@pytest.mark.parametrize("name", ["labels.jsonl", "labels.parquet"])
def test_every_output_format_gives_the_same_figures(answers, figures, name):
    write_predictions(name)
    assert figures(answers, labels=name) == figures(answers)


def test_a_spreadsheet_may_sort_respell_and_resave_both_files(answers, figures):
    def as_excel(row):
        cells = {name: "7" if cell == "007" else cell for name, cell in row.items()}
        return cells | {"label": cells["label"].upper(), "path": row["path"].replace("é", "e\u0301")}

    expected, dialect = figures(answers), {"encoding": "utf-8-sig", "delimiter": ";"}
    assert figures(sorted(map(as_excel, answers), key=lambda row: row["guess"]), **dialect) == expected
    rows = [
        row | {"confidence": row["confidence"].replace(".", ","), "unknown": row["unknown"].upper()}
        for row in read("labels.csv")
    ]
    rows[0]["label"] = "corrected"
    save("labels.csv", rows[::-1], **dialect)
    assert figures(answers) == expected


def test_stopping_early_is_a_smaller_sample_and_a_skipped_row_may_be_wrong(cli, answers, figures):
    early = figures([*answers[:60], *(row | {"label": ""} for row in answers[60:])])
    assert (early["checked"], early["skipped"]) == (60, 0)
    wrong = figures([*(row | {"label": "stork"} for row in answers[:10]), *answers[10:]])
    deleted = figures(answers[10:])
    assert (deleted["skipped"], deleted["accuracy"]["low"]) == (10, wrong["accuracy"]["low"])
    assert "-n 10 -o missing.csv" in cli("audit", "labels.csv", "check.csv").err
    cli("audit", "labels.csv", "check.csv", "-n", 10, "-o", "missing.csv")
    assert filled("missing.csv") == answers[:10]


def test_a_second_round_adds_to_the_first(cli, answers, figures, refusal):
    cli("audit", "labels.csv", "check.csv", "-n", 20, "-o", "more.csv")
    save("more.csv", filled("more.csv"))
    cli("audit", "labels.csv", "-n", 120, "-o", "all.csv")
    assert figures(answers, "more.csv") == figures(filled("all.csv"))
    assert "include every round" in refusal(filled("more.csv"))


def test_other_classes_and_none_of_these_are_counted(answers, figures):
    typed = ["Stork", "stork", "NONE OF THESE", "_unknown", "008"]
    counts = figures([row | {"label": label} for row, label in zip(answers, typed, strict=False)])["counts"]
    assert {name: counts[name]["low"] > 0 for name in counts.keys() - set(CLASSES)} == dict.fromkeys(
        ["Stork", "none of these", "008"], True
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": "herron"}, "line 2: 'herron' is not a predicted class. Did you mean 'heron'?"),
        ({"label": "non of these"}, "Did you mean 'none of these'?"),
        ({"label": "OK"}, "Write the true class's name"),
        ({"label": "?"}, "leave the cell empty"),
        ({"path": "other.jpg"}, "no prediction for 'other.jpg'"),
        ({"guess": "stork"}, "draw a new sample"),
    ],
)
def test_a_doubtful_row_is_named(answers, refusal, change, cause):
    assert cause in refusal([answers[0] | change, *answers[1:]])


def test_answers_that_can_give_no_figures_are_refused(answers, refusal):
    assert "no answers" in refusal(read("check.csv"))
    assert "Keep one" in refusal([*answers, answers[0] | {"label": "stork"}])
    assert "own guesses" in refusal(read("labels.csv"))
    assert "not a random sample" in refusal([{"path": p, "label": TRUTH[p]} for p in list(TRUTH)[:50]])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("check.csv labels.csv", "lacks the column confidence"),
        ("labels.csv check.csv -o check.csv", "also an input"),
        ("labels.csv check.csv --json check.csv", "a .json file"),
        ("labels.csv check.csv --accept 95", "between 0 and 1"),
        ("labels.csv --json result.json", "filled-in sample"),
        ("labels.csv -o sample.jsonl", "a .csv file"),
        ("cut.jsonl", "line 1: not a JSON object"),
        ("cut.parquet", "as Parquet"),
    ],
)
def test_wrong_arguments_are_explained_and_change_nothing(cli, answers, arguments, cause):
    save("check.csv", answers)
    for name in ("cut.jsonl", "cut.parquet"):
        Path(name).write_text('{"path": "a')
    outcome = cli("audit", *arguments.split())
    assert outcome.status == 2 and cause in outcome.err
    assert read("check.csv") == answers


def test_a_sample_of_more_than_there_are_gives_exact_figures(cli, answers, figures):
    assert "only 600" in cli("audit", "labels.csv", "-n", 1000, "-o", "all.csv").err
    assert figures(filled("all.csv"))["accuracy"] == {"value": 0.98, "low": 0.98, "high": 0.98}


def test_checked_rows_are_examples_except_for_none_of_these(capsys):
    labels = {"a.jpg": "heron", "b.jpg": "None of These", "c.jpg": "_unknown", "d.jpg": "egret"}
    for name in labels:
        picture("heron", 0).save(name)
    save("check.csv", [{"path": path, "label": label, "guess": "heron"} for path, label in labels.items()])
    assert [label for _, label in read_examples(Path("check.csv"))] == ["heron", "egret"]
    assert "'none of these': 2" in capsys.readouterr().err
    tests = read_examples(Path("check.csv"), as_test_set=True)
    assert [label for _, label in tests] == ["heron", "none of these", "none of these", "egret"]
