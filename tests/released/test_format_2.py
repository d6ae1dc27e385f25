"""Classifiers in format 2 still open whole, and give the answers that they gave when they were saved."""

import json

import pytest
from released.format_2 import NAMES, STORED, answers_of

EXPECTED = json.loads((STORED / "answers.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_classifier_gives_its_answers(name):
    found, expected = answers_of(name), EXPECTED[name]
    # Processors differ in their last digits, which can round a feature to its neighbour in float16.
    measured = {key: pytest.approx(expected[key], abs=2e-3) for key in ("novelty", "probabilities")}
    assert found == expected | measured
