"""How much the server takes on."""

from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send


@dataclass(frozen=True)
class Limits:
    request_bytes: int = 100_000_000
    request_files: int = 256
    queued_requests: int = 128
    queued_bytes: int = 500_000_000


class QueueLimit:
    """Middleware that answers 503 while the server holds too many requests or bytes.

    Only what has arrived counts, so a client that announces an upload and stalls takes nobody's place.
    """

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._bytes = 0  # received, for all the requests under way
        self._requests = 0  # received whole, and not yet answered

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        declared = Headers(scope=scope).get("content-length", "")
        received, is_whole = 0, False

        async def counted() -> Message:
            nonlocal received, is_whole
            if is_whole:  # all that can follow is the news of a disconnection
                return await receive()
            if not received:
                self._check_room(int(declared) if declared.isdecimal() else 0)
            message = await receive()
            self._check_room(size := len(message.get("body", b"")))
            received, is_whole = received + size, not message.get("more_body")
            self._bytes += size
            self._requests += is_whole
            return message

        try:
            return await self._app(scope, counted, send)
        finally:
            self._bytes -= received
            self._requests -= is_whole

    def _check_room(self, size: int) -> None:
        if self._requests >= self._limits.queued_requests or self._bytes + size > self._limits.queued_bytes:
            raise HTTPException(503, "The server is busy. Try again.", {"Retry-After": "1"})
