"""The routes for programs."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from fewsight.images.opening import TOO_LARGE
from fewsight.web.access import HEALTH_PATH
from fewsight.web.dependencies import Served, Uploads
from fewsight.web.responses import AsciiJSON
from fewsight.workspace.uploads import Upload

router = APIRouter()


class Row(BaseModel):
    """The prediction for one image. With `top`, it also has label_2, confidence_2 and so on.

    A classifier that looks for defects adds `defect`, the chance of one.
    """

    model_config = ConfigDict(extra="allow")

    path: str = Field(description="The file's name, as it was sent.")
    label: str | int | float | None = Field(description="The nearest class, even if the image is unknown.")
    confidence: float | None = Field(description="The chance that the label is right, for a known class.")
    novelty: float | None = Field(description="About 0 for an image like the examples, 1 at their edge.")
    unknown: bool | None
    error: str | None = Field(description="Why the file could not be read. All else but path is then null.")


class Health(BaseModel):
    status: str = "ok"
    ready: bool = Field(description="Whether there is a classifier to predict with.")


@router.post(
    "/api/predict",
    response_model=list[Row],
    responses={
        400: {"description": "Too many files, or a damaged form"},
        408: {"description": "The upload stalled"},
        409: {"description": "There are no examples yet"},
        413: {"description": "Too many bytes, or an image of too many pixels"},
        500: {"description": "An unexpected error, with its cause"},
        503: {"description": "The queue is full"},
    },
)
async def predict(request: Request, uploads: Uploads, top: Annotated[int, Query(ge=1)] = 1) -> AsciiJSON:
    """Label images: one object for each, in order."""
    await run_in_threadpool(_check_pixels, uploads)
    return AsciiJSON(await asyncio.wrap_future(request.app.state.batcher.submit(uploads, top)))


@router.get(HEALTH_PATH)
async def health(workspace: Served) -> Health:
    return Health(ready=workspace.background.learnt.labeller is not None)


def _check_pixels(uploads: list[Upload]) -> None:
    for upload in uploads:
        if upload.has_too_many_pixels:
            raise HTTPException(413, f"{upload.name} is {TOO_LARGE}.")
