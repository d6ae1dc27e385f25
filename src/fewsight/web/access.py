"""Who may talk to the server, and what a browser may do with its answers."""

import hashlib
import ipaddress
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fewsight.errors import FewsightError

SHORTEST_TOKEN = 8
HEALTH_PATH = "/api/health"
OPEN_PATHS = (HEALTH_PATH, "/base.css", "/icon.svg")  # the last two are for the page that asks for the token
TOKEN_PAGE = Path(__file__).with_name("static") / "token.html"
BROWSER_RULES = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    """The address that the server listens on, and the token that clients must give."""

    host: str = "127.0.0.1"
    token: str | None = None

    def __post_init__(self) -> None:
        if self.token is None and not self.is_loopback:
            raise FewsightError(
                f"Other machines could reach '{self.host}', so it needs a token. Give --token or set "
                f"FEWSIGHT_TOKEN, for example to {secrets.token_urlsafe(18)}"
            )
        if self.token is not None and (len(self.token) < SHORTEST_TOKEN or not self.token.isascii()):
            raise FewsightError(f"A token needs at least {SHORTEST_TOKEN} characters, all ASCII.")

    @property
    def is_loopback(self) -> bool:
        with suppress(ValueError):
            return ipaddress.ip_address(self.host).is_loopback
        return self.host == "localhost"

    @property
    def is_everywhere(self) -> bool:
        return self.host in ("0.0.0.0", "::", "")

    @property
    def host_in_url(self) -> str:
        return "localhost" if self.is_everywhere else f"[{self.host}]" if ":" in self.host else self.host

    @property
    def host_names(self) -> list[str]:
        """Return the names allowed in a Host header. On all addresses they are unknown, so any will do."""
        if self.is_everywhere:
            return ["*"]
        own = [] if self.is_loopback else [socket.gethostname()]
        return ["localhost", "127.0.0.1", "[::1]", self.host_in_url, *own]


class AccessCheck:
    """Middleware that refuses other sites' pages, and clients without the token if there is one."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._secret = app, token and _hashed(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        interception = self._interception(Request(scope)) if scope["type"] == "http" else None
        await (interception or self._app)(scope, receive, partial(_send_with_rules, send))

    def _interception(self, request: Request) -> Response | None:
        """Return a refusal or a redirect, or None if the request may go on."""
        host, origin = request.headers.get("host"), request.headers.get("origin")
        is_embedded = request.headers.get("sec-fetch-dest", "document") != "document"
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if origin not in (None, f"http://{host}", f"https://{host}") or (is_foreign and is_embedded):
            return JSONResponse({"detail": "Requests from other sites are refused."}, 403)
        if not self._secret or request.scope["path"] in OPEN_PATHS:
            return None

        # Cookies are shared between a host's ports, so each server names its own.
        cookie = f"fewsight-{_hashed(self._secret)[:8]}"
        if request.scope["path"] == "/" and self._is_secret(_hashed(request.query_params.get("token", ""))):
            welcome = RedirectResponse("/", 303)  # takes the token out of the address bar
            welcome.set_cookie(cookie, self._secret, httponly=True, samesite="lax")
            return welcome
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_secret(_hashed(bearer)) or self._is_secret(request.cookies.get(cookie, "")):
            return None
        challenge = {"WWW-Authenticate": "Bearer"}
        if request.scope["path"] == "/":
            page = TOKEN_PAGE.read_text(encoding="utf-8")
            was_tried = "token" in request.query_params
            return HTMLResponse(page.replace(" hidden>", ">") if was_tried else page, 401, challenge)
        advice = "A token is needed: open /?token=TOKEN, or send 'Authorization: Bearer TOKEN'."
        return JSONResponse({"detail": advice}, 401, challenge)

    def _is_secret(self, offered: str) -> bool:
        return secrets.compare_digest(offered.encode(errors="replace"), str(self._secret).encode())


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


async def _send_with_rules(send: Send, message: Message) -> None:
    if message["type"] == "http.response.start":
        headers = MutableHeaders(scope=message)
        headers.update(BROWSER_RULES)
        headers.setdefault("Cache-Control", "no-cache")
    await send(message)
