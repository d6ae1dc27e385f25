"""The pictures and files that the page fetches."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from fewsight.classifier import saved
from fewsight.classifier.prediction import columns
from fewsight.commands.writers import Rows, write_csv
from fewsight.figures.overlay import heat_map, picture_seen, spotlight
from fewsight.images import load_picture
from fewsight.images.checked_rows import CONFIRMED
from fewsight.mps import mps_lock
from fewsight.workspace.board import ANSWERED
from fewsight.workspace.workspace import Workspace

SIDES = {"thumbnail": 320, "picture": 900, "full": 8192}  # the most pixels along the longer side


def labels_csv(workspace: Workspace) -> bytes:
    """Write every image's label as CSV, marking those that the user gave."""
    workspace.background.wait_until_learnt()
    rows = (
        replace(
            row.outcome(), path=str(row.file.path) if row.file.is_in_place else row.file.name, runners_up=()
        ).as_dict()
        | {CONFIRMED: "yes" if row.status in ANSWERED else None}
        for row in workspace.background.board().images.values()
    )
    labeller = workspace.background.learnt.labeller
    return _csv(rows, columns(1, bool(labeller and labeller.looks_for_defects)))


def counts_csv(counts: Mapping[str, Mapping[str, int]]) -> bytes:
    """Write each class's estimated count and its interval as CSV."""
    rows = (
        {"class": name, "count": c["value"], "low": c["low"], "high": c["high"]} for name, c in counts.items()
    )
    return _csv(rows, ["class", "count", "low", "high"])


def _csv(rows: Rows, header: Sequence[str]) -> bytes:
    write_csv(rows, text := io.StringIO(newline=""), header)
    return text.getvalue().encode(errors="backslashreplace")


def saved_classifier(workspace: Workspace) -> bytes:
    workspace.background.wait_until_learnt()
    with TemporaryDirectory() as folder, mps_lock():
        saved.write(path := Path(folder) / "classifier.fewsight", workspace.labeller.fitted, False, {})
        return path.read_bytes()


def picture(workspace: Workspace, file_id: str, size: str) -> bytes:
    """Encode a file afresh as JPEG, so that a browser is never handed a client's own bytes."""
    side = SIDES[size]
    image = load_picture(workspace.contents.file(file_id).path, workspace.preprocessing, side)
    image.thumbnail((side, side))
    return _jpeg(image, quality=95 if size == "full" else 85)


def patches(workspace: Workspace, file_id: str) -> bytes:
    """Draw the defect's map if there is one, and otherwise the patches that decided the label."""
    workspace.background.wait_until_learnt()
    path = workspace.contents.file(file_id).path
    explanation = workspace.labeller.explain(path)
    seen = picture_seen(path, workspace.preprocessing, SIDES["picture"])
    if explanation.defect_map is not None:
        return _jpeg(heat_map(seen, explanation.defect_map), quality=85)
    return _jpeg(spotlight(seen, explanation.relevance), quality=85)


def _jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()
