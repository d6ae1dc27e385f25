"""The routes for the page."""

import asyncio
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Form, HTTPException, Request, Response

from fewsight.web import views
from fewsight.web.dependencies import Served, Uploads
from fewsight.web.responses import AsciiJSON
from fewsight.workspace import edits

Text = Annotated[str, Body(embed=True)]
Remarks = dict[str, list[str]]
DOWNLOAD = {"Content-Disposition": "attachment"}


async def _check_editable(workspace: Served) -> None:
    if not workspace.is_editable:
        raise HTTPException(403, "This server gives predictions only. To edit, serve a folder of classes.")


router = APIRouter(prefix="/page", include_in_schema=False)
EDITS_CLASSES = [Depends(_check_editable)]


@router.get("/state")
def state(workspace: Served, request: Request) -> AsciiJSON:
    return AsciiJSON(views.page_state(workspace) | {"limits": asdict(request.app.state.limits)})


@router.get("/thumbnail/{file_id}")
def thumbnail(workspace: Served, file_id: str) -> Response:
    return _lasting_picture(views.picture(workspace, file_id, views.THUMBNAIL_SIDE))


@router.get("/picture/{file_id}")
def picture(workspace: Served, file_id: str) -> Response:
    return _lasting_picture(views.picture(workspace, file_id, views.PICTURE_SIDE))


@router.get("/patches/{file_id}")
async def patches(workspace: Served, file_id: str, request: Request) -> Response:
    picture = request.app.state.explainer.submit(views.deciding_patches, workspace, file_id)
    return Response(await asyncio.wrap_future(picture), media_type="image/jpeg")


@router.get("/labels.csv")
def labels(workspace: Served) -> Response:
    return Response(views.labels_csv(workspace), headers=DOWNLOAD, media_type="text/csv")


@router.get("/classifier.fewsight")
def classifier(workspace: Served) -> Response:
    saved = views.saved_classifier(workspace)
    return Response(saved, headers=DOWNLOAD, media_type="application/octet-stream")


@router.post("/add-images")
def add_images(workspace: Served, uploads: Uploads) -> Remarks:
    return {"refused": edits.add_images(workspace, uploads)}


@router.post("/add-examples", dependencies=EDITS_CLASSES)
def add_examples(workspace: Served, label: Annotated[str, Form()], uploads: Uploads) -> Remarks:
    refused, moved = edits.add_examples(workspace, label, uploads)
    return {"refused": refused, "moved": moved}


@router.post("/add-class", dependencies=EDITS_CLASSES)
def add_class(workspace: Served, name: Text) -> None:
    edits.add_class(workspace, name)


@router.post("/rename-class", dependencies=EDITS_CLASSES)
def rename_class(workspace: Served, name: Text, to: Text) -> None:
    edits.rename_class(workspace, name, to)


@router.post("/remove-class", dependencies=EDITS_CLASSES)
def remove_class(workspace: Served, name: Text) -> None:
    edits.remove_class(workspace, name)


@router.post("/set-label", dependencies=EDITS_CLASSES)
def set_label(workspace: Served, file: Text, label: Text) -> None:
    edits.set_label(workspace, file, label)


@router.post("/remove")
def remove(workspace: Served, file: Text) -> None:
    edits.remove_file(workspace, file)


@router.post("/clear-images")
def clear_images(workspace: Served) -> None:
    edits.clear_images(workspace)


@router.post("/undo")
def undo(workspace: Served) -> dict[str, str | None]:
    return {"restored": edits.undo(workspace)}


def _lasting_picture(jpeg: bytes) -> Response:
    """Send a picture that the browser may keep, since an id changes with its file."""
    return Response(jpeg, headers={"Cache-Control": "private, max-age=86400"}, media_type="image/jpeg")
