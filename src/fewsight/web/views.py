"""The state that the page draws. Its size does not grow with the number of images."""

from collections import defaultdict
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from fewsight.workspace.board import FILTERS, Board, Row
from fewsight.workspace.browsing import Order, Visit
from fewsight.workspace.checks import Check
from fewsight.workspace.history import Record
from fewsight.workspace.workspace import Workspace

MOST_TILES = 1000

Shown = Literal[
    "questions", "check", "all", "doubtful", "unknown", "confirmed", "unreadable", "twice", "examples"
]


class View(BaseModel):
    """The list that a window looks at, and the part of it that is near the screen."""

    show: Shown = "all"
    label: str | None = None
    order: Order = "name"
    like: str | None = None
    words: Annotated[str | None, Field(max_length=200)] = None
    visit: str = ""
    start: Annotated[int, Field(ge=0)] = 0
    count: Annotated[int, Field(ge=0)] = MOST_TILES
    cursor: str | None = None  # an image whose place in the list is wanted


def page_state(workspace: Workspace, view: View) -> dict[str, Any]:
    background = workspace.background
    # These two are read first, so that the page is never told that work is over and shown what came before.
    is_idle, is_learning = background.is_idle, background.is_learning
    board, learnt = background.board(), background.learnt
    contents, check = board.contents, workspace.checks.present(board, learnt)
    rows = listed(workspace, board, view)
    is_choosing = (
        view.show == "questions" and not (rows or background.failure) and background.questions.is_due(board)
    )
    if is_choosing:
        background.want("questions")
    place = next((place for place, row in enumerate(rows) if row.file.id == view.cursor), None)
    start = min(view.start, max(0, len(rows) - 1))
    return {
        "title": workspace.title,
        "folder": str(workspace.root),
        "editable": workspace.is_editable,
        "ready": learnt.labeller is not None,
        "problem": learnt.problem or background.failure,
        "readsWords": learnt.embedder.text_extractor is not None,
        "defects": bool(learnt.labeller and learnt.labeller.looks_for_defects),
        "look": learnt.embedder.specs[0].key()[:8],  # it changes with the value range, as pictures then do
        "undo": _edit(contents.to_undo),
        "redo": _edit(contents.to_redo),
        "trashBytes": contents.trash_bytes,
        "leftOut": len(contents.marks.removed) if workspace.images_folder else 0,
        "classes": _classes(board),
        "counts": {name: board.count(name, view.label) for name in FILTERS},
        "progress": {
            "images": len(board.images),
            "unread": board.unread,
            "waiting": board.waiting,
            "provisional": board.provisional,
            "learning": is_learning,
            "choosing": is_choosing,
            "busy": is_choosing or not is_idle or not background.is_idle,
        },
        "levelledOff": background.questions.has_levelled_off,
        "check": _check(check) if check else None,
        "hadCheck": bool(contents.marks.check),
        "list": {
            "total": len(rows),
            "start": start,
            "images": [tile(board, row) for row in rows[start : start + min(view.count, MOST_TILES)]],
            "cursor": None if place is None else {"place": place, "image": tile(board, rows[place])},
        },
    }


def listed(workspace: Workspace, board: Board, view: View) -> list[Row]:
    """Give every row of a view, in order."""
    background = workspace.background
    if view.show == "questions":
        return background.questions.present(board)
    if view.show == "check":
        return check.sample if (check := workspace.checks.present(board, background.learnt)) else []
    if view.words:
        background.want("words")
    visit = Visit(view.visit, view.order, view.like, view.words)
    rows = board.select(view.show, view.label)
    return workspace.sorter.sort(rows, visit, background.pool.images, background.learnt.embedder)


def brief(row: Row) -> dict[str, Any]:
    """Give as much of a row as is needed to answer for it."""
    return {"id": row.file.id, "status": row.status, "label": row.label}


def tile(board: Board, row: Row) -> dict[str, Any]:
    record = brief(row) | {"name": row.file.name, "note": row.note}
    if (guess := row.prediction) and not guess.error:
        ranked = [(guess.label, guess.confidence or 0), *guess.runners_up]
        record["ranked"] = [(str(label), round(confidence, 5)) for label, confidence in ranked]
        record["defect"] = guess.defect
        record["novelty"] = round(guess.novelty or 0, 5)
    flags = {
        "provisional": row.is_provisional,
        "inPlace": row.file.is_in_place,
        "isExample": row.file.label is not None,
        "skipped": row.file.id in board.contents.marks.skipped,
    }
    return record | {name: True for name, is_set in flags.items() if is_set}


def _classes(board: Board) -> list[dict[str, Any]]:
    examples = defaultdict(list)
    for key, row in board.examples.items():
        if row.status != "unreadable":
            examples[row.label].append(key)
    return [
        {
            "name": name,
            "examples": len(examples[name]),
            "images": board.count("all", name),
            "thumbnail": next(iter(examples[name]), None),
        }
        for name in board.contents.classes
    ]


def _edit(record: Record | None) -> dict[str, str] | None:
    return {"id": record.id, "description": record.description} if record else None


def _check(check: Check) -> dict[str, Any]:
    result = check.result.as_dict() if check.result else None
    return {"size": len(check.sample), "open": check.open, "images": check.images, "result": result}
