"""Shared by the routes: what they take from a request, and how they answer."""

import errno
import json
from typing import Annotated, Any

from fastapi import Depends, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from fewsight.workspace.uploads import Upload
from fewsight.workspace.workspace import NotFound, NotReady, Workspace


class AsciiJSON(JSONResponse):
    """A file's name need not be valid UTF-8, but it can always be escaped."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


async def _workspace(request: Request) -> Workspace:
    return request.app.state.workspace


async def _uploads(files: list[UploadFile]) -> list[Upload]:
    return [Upload(file.filename or "", await file.read()) for file in files]


Served = Annotated[Workspace, Depends(_workspace)]
Uploads = Annotated[list[Upload], Depends(_uploads)]


async def refusal(_: Request, error: Exception) -> AsciiJSON:
    match error:
        case RequestValidationError() if any(each["loc"][:2] == ("body", "files") for each in error.errors()):
            advice = "Send the images as files in a multipart field named 'files': curl -F files=@photo.jpg"
            return AsciiJSON({"detail": advice}, 422)
        case RequestValidationError():  # the usual answer would send the input back, however large
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:3])
            return AsciiJSON({"detail": "; ".join(faults)}, 422)
        case OSError():
            status = 507 if error.errno == errno.ENOSPC else 409
            return AsciiJSON({"detail": f"The folder could not be changed: {error.strerror}."}, status)
    status = 404 if isinstance(error, NotFound) else 409 if isinstance(error, NotReady) else 400
    return AsciiJSON({"detail": str(error)}, status)
