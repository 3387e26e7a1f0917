"""Takes a port, and serves the table on it."""

import asyncio
import errno
import socket
from ipaddress import ip_address

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from kafa.configs.errors import BadInput, quote
from kafa.play.app import create_app
from kafa.play.lobby import Lobby

REQUEST_SECONDS = 10
"""A connection has this long to send a whole request, from its start or from the last answer."""

_SHUTDOWN_SECONDS = 2


class _Connection(H11Protocol):
    """uvicorn's own time limit runs only between requests, and the first byte of one ends it."""

    _deadline: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(REQUEST_SECONDS, self._close_if_stalled)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._renew_deadline()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """Nothing is worth waiting for: a move is saved before it is answered."""
        self.transport.abort()

    def _renew_deadline(self) -> None:
        self._deadline.cancel()
        self._deadline = self.loop.call_later(REQUEST_SECONDS, self._close_if_stalled)

    def _close_if_stalled(self) -> None:
        is_answering = self.cycle and not (self.cycle.more_body or self.cycle.response_complete)
        if is_answering and not self.flow.write_paused:
            self._renew_deadline()
        else:
            self.transport.abort()


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise BadInput(
                f"Port {port} is already in use. Choose another with --port; 0 takes any free one."
            ) from None
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise BadInput(f"Cannot listen on {quote(host)}, port {port}: {reason}.") from None
    # Connections inherit this; without it a small answer can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def page_url(listener: socket.socket) -> str:
    """Where a browser on this machine finds the page."""
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def create_server(lobby: Lobby, host: str) -> uvicorn.Server:
    """A server whose `run([listener])` lasts until Ctrl-C, or until `should_exit` is set."""
    config = uvicorn.Config(
        create_app(lobby, host),
        http=_Connection,
        log_level="warning",
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)
