"""Rounds of the images whose labels would help most."""

import heapq
from pathlib import Path
from random import Random

from fewsight.classifier.analysis.suggestion import latest_effect, suggest
from fewsight.workspace.board import GUESSES, Board, Row
from fewsight.workspace.learner import Learnt
from fewsight.workspace.pool import Pool, keeping

QUESTIONS_IN_A_ROUND = 12
CANDIDATES, DOUBTFUL_CANDIDATES = 600, 100  # choosing takes time in the square of their number
FEWEST_COMPLETE = 200  # once so many images have every backbone's features, they make better questions
MOST_DISMISSED = 100


class Questions:
    """The rounds that have been asked. They are forgotten when the server stops; the answers are not."""

    def __init__(self) -> None:
        self._rounds: list[list[str]] = []
        self._passed_over: set[str] = set()
        self.has_levelled_off = False

    def present(self, board: Board) -> list[Row]:
        """Give the first round that has an open question. So an undo leads back to its round."""
        for ids in self._rounds:
            rows = [row for key in ids if (row := board.images.get(key))]
            if any(_is_open(row) and row.file.id not in self._passed_over for row in rows):
                return rows
        return []

    def pass_over(self, board: Board) -> None:
        """Leave the present round's open questions unanswered."""
        self._passed_over |= {row.file.id for row in self.present(board) if _is_open(row)}

    def is_due(self, board: Board) -> bool:
        return not self.present(board) and any(map(self._can_be_asked, board.images.values()))

    def ask(self, board: Board, pool: Pool, learnt: Learnt) -> None:
        """Choose a round from a random sample of the images that have been read, and the least sure ones."""
        rows = [row for key, row in board.images.items() if key in pool.images and self._can_be_asked(row)]
        complete = [row for row in rows if learnt.embedder.is_complete(pool.images[row.file.id])]
        rows = complete if len(complete) >= FEWEST_COMPLETE else rows
        sample = Random(len(self._rounds)).sample(rows, min(len(rows), CANDIDATES))
        least_sure = heapq.nsmallest(DOUBTFUL_CANDIDATES, (r for r in rows if r.prediction), key=Row.trust)
        ids = {row.file.path: row.file.id for row in (*sample, *least_sure)}
        images = pool.with_tokens(ids.values(), learnt.embedder)
        rejected = [
            key for key, row in board.images.items() if row.status == "rejected" and key in pool.images
        ]
        dismissed = [pool.images[key] for key in rejected[:MOST_DISMISSED]]

        fitted, rough = learnt.labeller or (None, None)
        scorer = fitted
        if not all(map(learnt.embedder.is_complete, images)):
            first = learnt.embedder.extractors[0].names
            scorer, images = rough or fitted, [keeping(first, each) for each in images]
        if not (picks := suggest(scorer, images, QUESTIONS_IN_A_ROUND, dismissed)):
            self._passed_over.update(ids.values())  # they are all copies of pictures that have answers
            return
        latest = self._latest_answers(board, pool)
        is_telling = 2 * len(latest) >= QUESTIONS_IN_A_ROUND
        effect = latest_effect(fitted, images[: len(sample)], latest) if fitted and is_telling else None
        self.has_levelled_off = bool(effect and effect.has_levelled_off)
        self._rounds.append([ids[Path(str(pick.image))] for pick in picks])

    def _latest_answers(self, board: Board, pool: Pool) -> list[str]:
        """List the digests of the examples that the last round gave."""
        rows = (board.images.get(key) for ids in self._rounds[-1:] for key in ids)
        return [pool.images[row.file.id].digest for row in rows if row and row.status == "confirmed"]

    def _can_be_asked(self, row: Row) -> bool:
        return _is_open(row) and row.file.id not in self._passed_over


def _is_open(row: Row) -> bool:
    return row.status == "waiting" or row.status in GUESSES
