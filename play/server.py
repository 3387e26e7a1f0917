"""Takes a port, and serves the table on it."""

import errno
import socket
from ipaddress import ip_address

import uvicorn

from kafa.configs.errors import BadInput, quote
from kafa.play.app import create_app
from kafa.play.lobby import Lobby

_SHUTDOWN_SECONDS = 2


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
        log_level="warning",
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)
