"""Check a random sample of the labels, and give accuracy and counts with intervals.

The labels are stored when a check starts, and its answers teach nothing, so what is checked stays fixed.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from fewsight.classifier import Prediction
from fewsight.errors import FewsightError
from fewsight.images.class_names import NONE_OF_THESE
from fewsight.workspace.board import ANSWERED, Board, Row
from fewsight.workspace.identity import ContentHashes
from fewsight.workspace.learner import Learnt

if TYPE_CHECKING:
    from fewsight.classifier.analysis.audit import Audit, AuditResult

IMAGES_IN_A_ROUND = 100


class Check(NamedTuple):
    sample: list[Row]
    open: int  # how many of these have no answer yet
    result: AuditResult | None  # once none is open: stopping at a good moment would flatter the figures
    images: int


class Checks:
    """Works out the state of a folder's check, remembering what takes long."""

    def __init__(self, hashes: ContentHashes) -> None:
        self._hashes = hashes
        self._audit: tuple[list[Any], Audit] | None = None
        self._result: tuple[object, AuditResult | None] = None, None
        self._basis: tuple[object, object, str] = None, None, ""

    def new_marks(self, board: Board, learnt: Learnt) -> dict[str, Any]:
        """Give the marks that start a check of the present labels."""
        if board.waiting or board.provisional:
            raise FewsightError("Some images have no final label yet. A check can start once all have.")
        rows = [[key, *_checked(row)] for key, row in board.images.items() if row.status != "unreadable"]
        if not any(label for _, label, _, _ in rows):
            raise FewsightError("There are no labels to check.")
        return {"basis": self._basis_of(board, learnt), "rows": rows, "size": IMAGES_IN_A_ROUND}

    def present(self, board: Board, learnt: Learnt) -> Check | None:
        """Give the check of the present labels. One of other examples or images says nothing of these."""
        marks = board.contents.marks
        if marks.check.get("basis") != self._basis_of(board, learnt):
            return None
        rows, audit = self._audit_of(marks.check["rows"])
        sample = {place: board.images[rows[place][0]] for place in audit.sample(marks.check["size"])}
        answers = {p: row.label or NONE_OF_THESE for p, row in sample.items() if row.status in ANSWERED}
        unanswered = [row for place, row in sample.items() if place not in answers]
        still_open = sum(row.file.id not in marks.skipped for row in unanswered)
        result = None if still_open else self._estimate(audit, answers)
        return Check(list(sample.values()), still_open, result, len(rows))

    def _estimate(self, audit: Audit, answers: Mapping[int, str]) -> AuditResult | None:
        if (known := self._result)[0] != (audit, answers):
            try:
                known = (audit, answers), audit.estimate(answers)
            except FewsightError:  # nearly every image was skipped
                known = (audit, answers), None
            self._result = known
        return known[1]

    def _audit_of(self, rows: list[Any]) -> tuple[list[Any], Audit]:
        if not (known := self._audit) or known[0] is not rows:
            from fewsight.classifier.analysis.audit import Audit  # it imports SciPy, which takes a second

            predictions = (
                Prediction(path=k, label=label, confidence=c, unknown=u) for k, label, c, u in rows
            )
            known = self._audit = rows, Audit(predictions)
        return known

    def _basis_of(self, board: Board, learnt: Learnt) -> str:
        """Hash all that the labels follow from."""
        contents, fitted = board.contents, learnt.labeller.fitted if learnt.labeller else None
        if (known := self._basis)[0] is not contents or known[1] is not fitted:
            examples = sorted(
                {(str(file.label), self._hashes.of(file)) for file in contents.examples.values()}
            )
            model = fitted and (
                [spec.key() for spec in fitted.model.embedder.specs],
                (fitted.model.name, fitted.model.settings.options, fitted.unknown_above, fitted.good),
            )
            described = ascii((examples, sorted(contents.classes), sorted(contents.images), model))
            known = self._basis = contents, fitted, hashlib.sha256(described.encode()).hexdigest()
        return known[2]


def _checked(row: Row) -> tuple[str | None, float, bool]:
    """Give the label, confidence and `unknown` to check. An image of no class keeps its nearest."""
    outcome = row.outcome()
    guess = row.prediction if row.status == "rejected" and row.prediction else outcome
    return (
        None if guess.label is None else str(guess.label),
        round(guess.confidence or 0, 6),
        bool(outcome.unknown),
    )
