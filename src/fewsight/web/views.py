"""What the page shows of a workspace, and what it downloads."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from fewsight.classifier import Prediction
from fewsight.classifier.prediction import columns
from fewsight.commands.writers import write_csv
from fewsight.figures.overlay import picture_seen, spotlight
from fewsight.images.checked_rows import CONFIRMED
from fewsight.workspace.folder import File
from fewsight.workspace.workspace import NotReady, Workspace

THUMBNAIL_SIDE, PICTURE_SIDE = 256, 720


def page_state(workspace: Workspace) -> dict[str, Any]:
    with workspace.current():
        learner = workspace.learner
        sizes = Counter(example.label for example in learner.examples)
        names = workspace.listing.classes if workspace.is_editable else workspace.labeller.fitted.classes
        return {
            "title": workspace.title,
            "editable": workspace.is_editable,
            "ready": learner.labeller is not None,
            "problem": learner.problem,
            "undo": workspace.history.last,
            "classes": [{"name": str(name), "size": sizes[name]} for name in names],
            "examples": list(_examples(workspace)),
            "images": [_image(*each) for each in _labelled(workspace)],
        }


def labels_csv(workspace: Workspace) -> bytes:
    """Write the dropped images' labels as CSV, marking those that the user confirmed."""
    waiting = Prediction(path=None, error="not labelled yet")
    with workspace.current():
        rows = [
            replace(prediction or waiting, path=file.name, runners_up=()).as_dict()
            | {CONFIRMED: "yes" if is_confirmed else None}
            for file, prediction, is_confirmed in _labelled(workspace)
        ]
    write_csv(rows, text := io.StringIO(newline=""), columns(top=1))
    return text.getvalue().encode()


def saved_classifier(workspace: Workspace) -> bytes:
    with workspace.current(), TemporaryDirectory() as folder:
        if not workspace.learner.classifier:
            raise NotReady("There is no classifier until there are examples.")
        workspace.learner.classifier.save(path := Path(folder) / "classifier.fewsight")
        return path.read_bytes()


def picture(workspace: Workspace, file_id: str, side: int) -> bytes:
    """Encode a file afresh as JPEG, so that a browser is never handed a client's own bytes."""
    return _jpeg(picture_seen(workspace.file(file_id).path, workspace.preprocessing, side))


def deciding_patches(workspace: Workspace, file_id: str) -> bytes:
    path = workspace.file(file_id).path
    relevance = workspace.labeller.explain(path).relevance
    return _jpeg(spotlight(picture_seen(path, workspace.preprocessing, PICTURE_SIDE), relevance))


def _labelled(workspace: Workspace) -> Iterator[tuple[File, Prediction | None, bool]]:
    """Yield each dropped image, its answer, and whether the user gave that by making it an example."""
    predictions, given = workspace.inbox.predictions(), _labels_by_digest(workspace)
    for file in workspace.listing.images.values():
        prediction, labels = predictions.get(file.id), given.get(workspace.inbox.digest(file), [])
        if prediction and len(labels) == 1:
            certain = replace(prediction, label=labels[0], confidence=1.0, unknown=False, runners_up=())
            yield file, certain, True
        else:
            yield file, prediction, False


def _image(file: File, prediction: Prediction | None, is_confirmed: bool) -> dict[str, Any]:
    record: dict[str, Any] = {"id": file.id, "name": file.name}
    if prediction is None:
        return record | {"status": "waiting"}
    if prediction.error:
        return record | {"status": "unreadable", "note": prediction.error}
    ranked = [(prediction.label, prediction.confidence), *prediction.runners_up]
    return record | {
        "status": "confirmed" if is_confirmed else "unknown" if prediction.unknown else "guessed",
        "label": str(prediction.label),
        "confidence": prediction.confidence,
        "novelty": prediction.novelty,
        "ranked": [(str(label), confidence) for label, confidence in ranked],
    }


def _examples(workspace: Workspace) -> Iterator[dict[str, Any]]:
    learner, given = workspace.learner, _labels_by_digest(workspace)
    labels_by_path = {path: given[example.digest] for example in learner.examples for path in example.paths}
    for file in workspace.listing.examples.values():
        record = {"id": file.id, "name": file.name, "label": file.label, "status": "example"}
        if cause := learner.unreadable.get(str(file.path)):
            record |= {"status": "unreadable", "note": cause}
        elif others := [label for label in labels_by_path.get(str(file.path), []) if label != file.label]:
            record["note"] = f"The same picture is also in {others[0]}."
        yield record


def _labels_by_digest(workspace: Workspace) -> dict[str | None, list[Any]]:
    labels: dict[str | None, list[Any]] = defaultdict(list)
    for example in workspace.learner.examples:
        labels[example.digest].append(example.label)
    return labels


def _jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()
