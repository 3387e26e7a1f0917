"""Keeps other web sites away from the table, and the page away from the network."""

from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # After an upgrade, a browser must not mix old modules with new ones.
    "Cache-Control": "no-cache",
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Refuses requests that name another host or come from another origin."""

    def __init__(self, app: ASGIApp, host: str) -> None:
        self._app, self._host = app, host.lower()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and (reason := self._objection(scope)):
            app = JSONResponse({"error": reason}, HTTPStatus.FORBIDDEN)
        await app(scope, receive, send_with_headers)

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not self._is_ours(host):
            return "The table does not answer to this host name."
        own_origin = f"{scope['scheme']}://{host}"
        # A link from anywhere may open the page; only the page itself may use the API.
        site = headers.get("sec-fetch-site") if scope["path"].startswith("/api/") else None
        if headers.get("origin", own_origin) != own_origin or site in ("cross-site", "same-site"):
            return "The table does not take requests from another origin."
        return None

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name == self._host or is_loopback(name):
                return True
            # Another site can point its own name at this machine, but never a bare address.
            ip_address(name)
        except ValueError:
            return False
        return not is_loopback(self._host)
