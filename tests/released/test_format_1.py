"""What the first release stored still opens whole, and gives the answers that it gave then."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from released import questions
from released.questions import EDITS, STORED, answers, load, pictures, queries

EXPECTED = json.loads((STORED / "answers.json").read_text(encoding="utf-8"))
CLASSIFIERS = EXPECTED["classifiers"]
TOLERANCE = 1e-5


def assert_same(found, expected):
    for key, value in expected.items():
        is_measured = key in ("novelty", "probabilities")
        assert found[key] == (pytest.approx(value, abs=TOLERANCE) if is_measured else value), key


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_saved_classifier_gives_its_answers_also_once_saved_again(name, tmp_path):
    classifier = load(name)
    assert_same(answers(classifier, queries(name)), CLASSIFIERS[name]["loaded"])
    classifier.save(tmp_path / "again.fewsight")
    assert_same(answers(load(name, tmp_path / "again.fewsight"), queries(name)), CLASSIFIERS[name]["loaded"])


@pytest.mark.filterwarnings("ignore::fewsight.errors.FewsightWarning")
@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_saved_classifier_can_be_edited(name, edit, fitting_as_then):
    EDITS[edit](classifier := load(name), pictures(name))
    expected = CLASSIFIERS[name][edit]
    if edit == "rename" and name.startswith("adapted"):  # the release adapted afresh, which moved the scores
        before = np.reshape(CLASSIFIERS[name]["loaded"]["probabilities"], (-1, 3))
        expected = expected | {"probabilities": np.roll(before, -1, axis=1).ravel().tolist()}
    assert_same(answers(classifier, queries(name)), expected)


def test_the_command_reads_a_saved_classifier_and_the_run_inside_it(cli, empty_cache):
    outcome = cli("predict", STORED / "trained.fewsight", *queries("trained"), "--device", "cpu")
    rows, expected = list(csv.DictReader(io.StringIO(outcome.out))), CLASSIFIERS["trained"]["loaded"]
    assert [row["label"] for row in rows] == expected["labels"]
    assert [float(row["novelty"]) for row in rows] == pytest.approx(expected["novelty"], abs=TOLERANCE)


def test_a_training_run_brings_its_method_and_head(tmp_path, fitting_as_then):
    classifier = questions.fitted_on_the_run(shutil.copytree(STORED / "run", tmp_path / "run"))
    assert_same(answers(classifier, queries("trained")), CLASSIFIERS["trained"]["loaded"])


def what_is_stored(served):
    inbox = [(name, label if status == "confirmed" else None) for name, status, label in served["inbox"]]
    return served | {"rows": [row["path"] for row in served["rows"]], "inbox": inbox}


def test_a_served_folder_keeps_its_inbox_and_each_edit_can_be_undone(tmp_path):
    """A served folder is fitted afresh, so of its guesses only the clear ones are pinned."""
    shutil.unpack_archive(STORED / "served.zip", tmp_path / "served")
    found = questions.served_answers_through_undos(tmp_path / "served", len(EXPECTED["served"]) - 1)
    for now, then in zip(found, EXPECTED["served"], strict=True):
        assert what_is_stored(now) == what_is_stored(then)
        clear = {row["path"]: row["label"] for row in then["rows"] if row["confidence"] > 0.6}
        assert clear and clear.items() <= {row["path"]: row["label"] for row in now["rows"]}.items()
