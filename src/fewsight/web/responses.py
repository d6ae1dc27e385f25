"""JSON responses, and the response to each kind of error."""

import errno
import json
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fewsight.errors import describe_error
from fewsight.progress import say
from fewsight.workspace.contents import NotFound
from fewsight.workspace.edits import NameTaken
from fewsight.workspace.history import Blocked, Outdated
from fewsight.workspace.trash import TrashFull
from fewsight.workspace.workspace import NotReady


class AsciiJSON(JSONResponse):
    """A JSON response that escapes all but ASCII, since a file's name need not be valid UTF-8."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


async def error_response(request: Request, error: Exception) -> AsciiJSON:
    """Turn a bad request, or a problem that the user can mend, into a status and a cause."""
    match error:
        case RequestValidationError() if any(each["loc"][:2] == ("body", "files") for each in error.errors()):
            advice = "Send the images as files in a multipart field named 'files': curl -F files=@photo.jpg"
            return AsciiJSON({"detail": advice}, 422)
        case RequestValidationError():  # the usual answer would send the input back, however large
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:3])
            return AsciiJSON({"detail": "; ".join(faults)}, 422)
        case OSError() if request.method == "POST" and request.scope["path"].startswith("/page/"):
            status = 507 if error.errno == errno.ENOSPC else 409
            cause = error.strerror or error
            return AsciiJSON({"detail": f"The folder could not be changed: {cause}."}, status)
        case OSError():
            return _report_failure(error)
        # For these three, the page offers a way on.
        case NameTaken():
            return AsciiJSON({"detail": str(error), "taken": error.label}, 409)
        case Blocked():
            return AsciiJSON({"detail": f"Nothing was changed: {error}.", "blocked": True}, 409)
        case TrashFull():
            return AsciiJSON({"detail": str(error), "trashFull": True}, 409)
    status = 404 if isinstance(error, NotFound) else 409 if isinstance(error, NotReady | Outdated) else 400
    return AsciiJSON({"detail": str(error)}, status)


class ReportFailures:
    """Middleware that gives the cause of an unexpected error to the client and to the terminal."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        can_answer = scope["type"] == "http"

        async def watched(message: Message) -> None:
            nonlocal can_answer
            can_answer = False
            await send(message)

        try:
            await self._app(scope, receive, watched)
        except Exception as error:
            if not can_answer:
                raise
            await _report_failure(error)(scope, receive, send)


def _report_failure(error: Exception) -> AsciiJSON:
    detail = f"The server failed: {describe_error(error)}"
    say(detail)
    return AsciiJSON({"detail": detail}, 500)
