"""A request's body is checked as it comes: it must be neither too long nor cut short."""

from python_multipart.multipart import parse_options_header
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class BodyCheck:
    """Middleware that refuses a body as soon as it is known to be too long or cut short."""

    def __init__(self, app: ASGIApp, most_bytes: int) -> None:
        self._app, self._most_bytes = app, most_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            receive = _closed(_limited(receive, headers, self._most_bytes), headers)
        await self._app(scope, receive, send)


def _limited(receive: Receive, headers: Headers, most_bytes: int) -> Receive:
    declared, received = headers.get("content-length", ""), 0

    def check(size: int) -> None:
        if size > most_bytes:
            raise HTTPException(413, f"A request may hold at most {most_bytes / 1e6:g} MB.")

    async def checked() -> Message:
        nonlocal received
        check(int(declared) if declared.isdecimal() else 0)
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return checked


def _closed(receive: Receive, headers: Headers) -> Receive:
    """Refuse a form without its closing boundary. The parser would drop the last file in silence."""
    if not (boundary := parse_options_header(headers.get("content-type"))[1].get(b"boundary")):
        return receive
    closing, tail, is_closed = b"\r\n--" + boundary + b"--", b"\r\n", False

    async def checked() -> Message:
        nonlocal tail, is_closed
        message = await receive()
        recent = tail + message.get("body", b"")  # the boundary may span two chunks
        tail, is_closed = recent[-len(closing) :], is_closed or closing in recent
        if message["type"] == "http.request" and not message.get("more_body") and not is_closed:
            raise HTTPException(400, "The form is cut short: it has no closing boundary.")
        return message

    return checked
