"""How much the server takes on."""

from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


@dataclass(frozen=True)
class Limits:
    request_bytes: int = 100_000_000
    request_files: int = 256
    queued_requests: int = 128
    queued_bytes: int = 500_000_000


class QueueLimit:
    """Turn a request away before reading its body, if too much is already on its way or waiting."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._sizes: list[int] = []  # of the requests under way

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        limits, declared = self._limits, Headers(scope=scope).get("content-length", "")
        size = min(int(declared), limits.request_bytes) if declared.isdecimal() else limits.request_bytes
        if len(self._sizes) >= limits.queued_requests or sum(self._sizes) + size > limits.queued_bytes:
            busy = JSONResponse({"detail": "The server is busy. Try again."}, 503, {"Retry-After": "1"})
            return await busy(scope, receive, send)
        self._sizes.append(size)
        try:
            return await self._app(scope, receive, send)
        finally:
            self._sizes.remove(size)
