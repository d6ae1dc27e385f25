"""Reading the samples that a person has filled in."""

import difflib
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from fewsight.errors import FewsightError
from fewsight.images import unescape_cell
from fewsight.images.checked_rows import GUESS, checked_rows, holds_predictions
from fewsight.images.class_names import NONE_OF_THESE, class_key, means_no_class, words_of
from fewsight.images.label_file import check_cells
from fewsight.images.table import read_table

LIKE_A_TYPO = 0.74  # difflib's ratio: one wrong letter in four
# Remarks on the guess, which would otherwise be counted as classes that the classifier lacks.
MARKS = {"x", "y", "n", "yes", "no", "ok", "true", "false", "right", "wrong", "correct", "unsure", "skip"}
OTHER_PREDICTIONS = "Give the predictions that the sample was drawn from, or draw a new sample."


def path_key(path: str) -> str:
    """Give a key that survives an editor, and a move between Windows, macOS and Linux."""
    return unicodedata.normalize("NFC", path.strip().replace("\\", "/"))


def read_answers(
    files: Sequence[Path], positions: Mapping[str, int], guesses: Mapping[int, object]
) -> dict[int, str | None]:
    """Give each listed image's answer, spelt as its class is, or None if it has none yet.

    positions: of the predictions, by path. guesses: by position.
    """
    spelling, answers = Spelling(sorted(set(map(str, guesses.values())))), dict[int, str | None]()
    by_key = cache(lambda: {path_key(path): position for path, position in positions.items()})
    for file in files:
        table = read_table(file)
        are_predictions = holds_predictions(table.headings)
        check_cells(table, file, are_predictions)
        for row in checked_rows(table, file, as_test_set=True) if are_predictions else table.rows:
            where, path = f"{file}, line {row.line}", unescape_cell(row.cell(table.path_column))
            label, guess = map(unescape_cell, (row.cell(table.label_column).strip(), table.cell(row, GUESS)))
            position = positions[path] if path in positions else by_key().get(path_key(path))
            if position is None or position not in guesses:
                raise FewsightError(f"{where}: there is no prediction for '{path}'. {OTHER_PREDICTIONS}")
            if guess and spelling.known(guess) != spelling.known(str(guesses[position])):
                raise FewsightError(
                    f"{where}: the guess is '{guess}', but the prediction is '{guesses[position]}'. Answers "
                    f"belong in the column label. {OTHER_PREDICTIONS}"
                )
            earlier = answers.get(position)
            answers[position] = answer = spelling.of_answer(label, where) if label else earlier
            if earlier not in (None, answer):
                raise FewsightError(f"{where}: {path} is '{label}' here, and '{earlier}' earlier. Keep one.")
    return answers


class Spelling:
    """Matches what a person typed to the predicted classes, and to the other classes typed before."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = {*classes} if any(map(means_no_class, classes)) else {*classes, NONE_OF_THESE}
        self._by_key: dict[object, set[str]] = {}
        self._others: dict[object, str] = {}
        for name in self._classes:
            for key in _keys(name):
                self._by_key.setdefault(key, set()).add(name)

    def known(self, label: str) -> str | None:
        """Find the one class that a label spells."""
        if label in self._classes:
            return label
        matches = (self._by_key.get(key, set()) for key in _keys(label))
        return next((min(names) for names in matches if len(names) == 1), None)

    def of_answer(self, label: str, where: str) -> str:
        """Spell an answer. A near miss is refused: "rippe" means "ripe", but "unripe" does not."""
        if (name := self.known(label)) is not None:
            return name
        if label.lower() in MARKS or not any(map(str.isalnum, label)):
            raise FewsightError(
                f"{where}: '{label}' is no class. Write the true class's name, even where the guess is "
                f"right, or '{NONE_OF_THESE}'. If you cannot tell, leave the cell empty."
            )
        if likely := [name for name in sorted(self._classes) if _is_near_miss(label, name)]:
            raise FewsightError(
                f"{where}: '{label}' is not a predicted class. Did you mean '{likely[0]}'? "
                f"If it is another class, write '{NONE_OF_THESE}' or a name that differs more."
            )
        return self._others.setdefault(_keys(label)[-1], label)


def _keys(label: str) -> tuple[object, object]:
    """Give the keys to match by: the usual one, then one that ignores case altogether."""
    name = NONE_OF_THESE if means_no_class(label) else label
    return class_key(name), class_key(name.lower())


def _is_near_miss(label: str, name: str) -> bool:
    """Tell whether two names are nearly alike, unless as one of a series, such as grade 2 or type B."""
    typed, known = words_of(label), words_of(name)
    if len(typed) == len(known):
        pairs = [pair for pair in zip(typed, known, strict=True) if pair[0] != pair[1]]
        if pairs and all((a + b).isdigit() or len(a + b) == 2 for a, b in pairs):
            return False
    return difflib.SequenceMatcher(None, label.lower(), name.lower()).ratio() >= LIKE_A_TYPO
