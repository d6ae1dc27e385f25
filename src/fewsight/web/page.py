"""The routes for the page."""

import asyncio
from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, HTTPException, Path, Query, Request, Response

from fewsight.errors import listing
from fewsight.web import downloads, views
from fewsight.web.dependencies import Served, Uploads
from fewsight.web.responses import AsciiJSON
from fewsight.workspace import drops, edits
from fewsight.workspace.workspace import Change

Text = Annotated[str, Body(embed=True)]
Texts = Annotated[list[str], Body(embed=True, min_length=1)]
Number = Annotated[int, Body(embed=True)]
Answers = Annotated[dict[str, str], Body(embed=True, min_length=1)]
EditId = Annotated[str | None, Body(embed=True)]
Token = Annotated[str, Path(pattern=r"^[0-9a-z]{8,32}$")]
View = Annotated[views.View, Query()]
DOWNLOAD = {"Content-Disposition": "attachment"}


async def _check_editable(workspace: Served) -> None:
    if not workspace.is_editable:
        raise HTTPException(403, "This server gives predictions only. To edit, serve a folder of classes.")


router = APIRouter(prefix="/page", include_in_schema=False)
EDITS_CLASSES = [Depends(_check_editable)]


@router.get("/state")
def state(workspace: Served, view: View, request: Request) -> AsciiJSON:
    return AsciiJSON(views.page_state(workspace, view) | {"limits": asdict(request.app.state.limits)})


@router.get("/list")
def whole_list(workspace: Served, view: View) -> AsciiJSON:
    rows = views.listed(workspace, workspace.background.board(), view)
    return AsciiJSON([views.brief(row) for row in rows[view.start : view.start + view.count]])


@router.get("/image/{size}/{file_id}")
def picture(workspace: Served, size: Literal["thumbnail", "picture", "full"], file_id: str) -> Response:
    lasting = {"Cache-Control": "private, max-age=86400"}  # an id changes with its file
    return Response(downloads.picture(workspace, file_id, size), headers=lasting, media_type="image/jpeg")


@router.get("/patches/{file_id}")
async def patches(workspace: Served, file_id: str, request: Request) -> Response:
    picture = request.app.state.explainer.submit(downloads.patches, workspace, file_id)
    return Response(await asyncio.wrap_future(picture), media_type="image/jpeg")


@router.get("/labels.csv")
def labels(workspace: Served) -> Response:
    return Response(downloads.labels_csv(workspace), headers=DOWNLOAD, media_type="text/csv")


@router.get("/classifier.fewsight")
def classifier(workspace: Served) -> Response:
    saved = downloads.saved_classifier(workspace)
    return Response(saved, headers=DOWNLOAD, media_type="application/octet-stream")


@router.get("/result.json")
def result(workspace: Served) -> AsciiJSON:
    return AsciiJSON(_figures(workspace), headers=DOWNLOAD)


@router.get("/counts.csv")
def counts(workspace: Served) -> Response:
    table = downloads.counts_csv(_figures(workspace)["counts"])
    return Response(table, headers=DOWNLOAD, media_type="text/csv")


def _figures(workspace: Served) -> dict[str, Any]:
    check = workspace.checks.present(workspace.background.board(), workspace.background.learnt)
    if not (check and check.result):
        raise HTTPException(409, "There are no figures until a sample has been checked.")
    return check.result.as_dict()


@router.post("/rescan")
def rescan(workspace: Served) -> None:
    workspace.rescan()


@router.post("/other-questions", dependencies=EDITS_CLASSES)
def other_questions(workspace: Served) -> None:
    workspace.background.questions.pass_over(workspace.background.board())


@router.post("/drops/{token}/files")
def receive(workspace: Served, token: Token, uploads: Uploads) -> AsciiJSON:
    kept, refused = drops.receive(workspace, token, uploads)
    return AsciiJSON({"kept": kept, "refused": refused})


@router.post("/drops/{token}/cancel")
def cancel(workspace: Served, token: Token) -> None:
    drops.cancel(workspace, token)


@router.post("/drops/{token}/images")
def add_images(workspace: Served, token: Token, sent: Number) -> AsciiJSON:
    return _told(drops.add_images(workspace, token, sent))


@router.post("/drops/{token}/examples", dependencies=EDITS_CLASSES)
def add_examples(workspace: Served, token: Token, sent: Number, label: Text) -> AsciiJSON:
    return _told(drops.add_examples(workspace, token, sent, label))


@router.post("/drops/{token}/classes", dependencies=EDITS_CLASSES)
def add_class_folders(workspace: Served, token: Token, sent: Number) -> AsciiJSON:
    return _told(drops.add_class_folders(workspace, token, sent))


@router.post("/add-classes", dependencies=EDITS_CLASSES)
def add_classes(workspace: Served, names: Texts) -> AsciiJSON:
    return _told(edits.add_classes(workspace, names))


@router.post("/rename-class", dependencies=EDITS_CLASSES)
def rename_class(workspace: Served, name: Text, to: Text) -> AsciiJSON:
    return _told(edits.rename_class(workspace, name, to))


@router.post("/merge-classes", dependencies=EDITS_CLASSES)
def merge_classes(workspace: Served, name: Text, into: Text) -> AsciiJSON:
    return _told(edits.merge_classes(workspace, name, into))


@router.post("/remove-class", dependencies=EDITS_CLASSES)
def remove_class(workspace: Served, name: Text) -> AsciiJSON:
    return _told(edits.remove_class(workspace, name))


@router.post("/label", dependencies=EDITS_CLASSES)
def label(workspace: Served, answers: Answers) -> AsciiJSON:
    return _told(edits.answer(workspace, answers))


@router.post("/defects", dependencies=EDITS_CLASSES)
def look_for_defects(workspace: Served, on: Annotated[bool, Body(embed=True)]) -> AsciiJSON:
    return _told(edits.look_for_defects(workspace, on))


@router.post("/remove")
def remove(workspace: Served, files: Texts) -> AsciiJSON:
    return _told(edits.remove_files(workspace, files))


@router.post("/bring-back")
def bring_back(workspace: Served) -> AsciiJSON:
    return _told(edits.bring_back(workspace))


@router.post("/check/draw")
def draw_sample(workspace: Served) -> AsciiJSON:
    return _told(edits.draw_sample(workspace))


@router.post("/check/answer")
def answer_check(workspace: Served, answers: Answers) -> AsciiJSON:
    return _told(edits.answer(workspace, answers, teaches=False))


@router.post("/check/skip")
def skip_in_check(workspace: Served, files: Texts) -> AsciiJSON:
    return _told(edits.skip_in_check(workspace, files))


@router.post("/undo")
def undo(workspace: Served, edit: EditId = None) -> AsciiJSON:
    record, kept = workspace.undo(edit)
    lines = [f"Undone: {record.description}"] if len(kept) < len(record.moves) else []
    if kept:
        lines.append(f"The class {listing(kept)} stays, as it holds files that were put there by hand.")
    return AsciiJSON({"message": "\n".join(lines), "edit": record.id, "subject": record.subject})


@router.post("/redo")
def redo(workspace: Served, edit: EditId = None) -> AsciiJSON:
    record = workspace.redo(edit)
    return AsciiJSON(
        {"message": f"Redone: {record.description}", "edit": record.id, "subject": record.subject}
    )


@router.post("/skip-edit")
def skip_edit(workspace: Served, edit: Text) -> None:
    workspace.skip(edit)


@router.get("/trash")
def trash(workspace: Served) -> AsciiJSON:
    precious = workspace.only_copies()
    return AsciiJSON({"onlyCopies": len(precious), "names": listing([path.name for path in precious], 5)})


@router.post("/empty-trash")
def empty_trash(workspace: Served, agreed: Annotated[int | None, Body(embed=True)] = None) -> None:
    workspace.empty_trash(agreed)


def _told(change: Change) -> AsciiJSON:
    """Tell the page what an edit did. One that changed nothing has no id, as it cannot be undone."""
    edit = change.edit
    told: dict[str, Any] = {
        "message": "\n".join([edit.description if edit.moves else "Nothing changed.", *change.remarks])
    }
    return AsciiJSON(told | {"edit": edit.id if edit.moves else None})
