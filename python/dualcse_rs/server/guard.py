"""Decides who may ask the server, and how much."""

import ipaddress
import secrets
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 1 << 20
_SHORTEST_TOKEN = 16
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Access:
    """The names that a server on `host` answers to, and its token.

    Away from loopback there is always a token, which is made up if none is given.
    """

    def __init__(self, host: str, token: str | None = None, names: Iterable[str] = ()) -> None:
        address = _address(host)
        self.is_loopback = address.is_loopback if address else host.lower() == "localhost"
        if token is not None and (len(token) < _SHORTEST_TOKEN or not token.isascii()):
            raise ValueError(f"`token=` needs at least {_SHORTEST_TOKEN} characters, all ASCII.")
        self.token = token or (None if self.is_loopback else secrets.token_urlsafe(24))
        own = [] if self.is_loopback else [socket.gethostname()]
        self._names = {name.lower() for name in ("localhost", host, *own, *names)}

    def answers_to(self, authority: str) -> bool:
        """Refuse a stranger's name, which a web page could have pointed at this machine."""
        try:
            name = urlsplit(f"//{authority}").hostname or ""
        except ValueError:
            return False
        address = _address(name)
        return name in self._names or bool(
            address and (address.is_loopback or not self.is_loopback)
        )

    def admits(self, token: str) -> bool:
        return self.token is None or secrets.compare_digest(token.encode(), self.token.encode())


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


class Guard:
    """Checks each request's host, origin, token and size, before anything else reads it."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request, body = Request(scope, receive), bytearray()
        answer = self._turn_away(request)
        try:
            if answer is None:
                async for piece in request.stream():
                    body += piece
                    if len(body) > MAX_BODY_BYTES:
                        answer = _too_large()
                        break
        except ClientDisconnect:
            return
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await (answer or self._app)(scope, replay, send_with_headers)

    def _turn_away(self, request: Request) -> Response | None:
        headers, access = request.headers, self._access
        host = headers.get("host", "")
        if not access.answers_to(host):
            return refusal(400, "The server does not answer to this name. See --allow-host.")
        is_page = request.method == "GET" and request.scope["path"] == "/"
        origin = headers.get("origin")
        is_foreign = origin is not None and origin.partition("://")[2].lower() != host.lower()
        is_foreign |= headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign and not is_page:
            return refusal(403, "A page of another origin may not use this server.")
        # Cookies are shared by all ports of a host, so each server names its own.
        cookie = f"dualcse-{(request.scope.get('server') or ('', 0))[1]}"
        linked = request.query_params.get("token") if is_page else None
        if linked and access.token and access.admits(linked):
            welcome = RedirectResponse("./", 303)
            welcome.set_cookie(cookie, linked, httponly=True, samesite="lax")
            return welcome
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if not access.admits(bearer or request.cookies.get(cookie, "")):
            denied = refusal(401, "Open the link that the server printed, or send its token.")
            denied.headers["WWW-Authenticate"] = "Bearer"
            return denied
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _too_large()
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        if request.method == "POST" and kind != "application/json":
            return refusal(415, "Send JSON, with the header Content-Type: application/json.")
        return None


def refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)


def _too_large() -> Response:
    return refusal(413, f"A request may hold {MAX_BODY_BYTES:,} bytes. Send it in parts.")
