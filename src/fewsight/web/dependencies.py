"""What the routes take from a request, as FastAPI dependencies."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request, UploadFile

from fewsight.workspace.uploads import Upload
from fewsight.workspace.workspace import Workspace


async def _workspace(request: Request) -> Workspace:
    return request.app.state.workspace


async def _uploads(files: list[UploadFile]) -> list[Upload]:
    return [Upload(file.filename or "", await file.read()) for file in files]


async def page_slot(request: Request) -> AsyncIterator[None]:
    """Admit a few of the page's requests at a time. Each holds a thread while it waits for an edit."""
    async with request.app.state.page_slots:
        yield


Served = Annotated[Workspace, Depends(_workspace)]
Uploads = Annotated[list[Upload], Depends(_uploads)]
