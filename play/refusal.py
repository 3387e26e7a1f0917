"""The error with which the table turns a request down."""

import logging
from http import HTTPStatus

from kafa.configs.errors import BadInput


class Refusal(BadInput):
    """A reason that is safe to send to the page, and the HTTP status that goes with it."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def no_such_table() -> Refusal:
    return Refusal(HTTPStatus.NOT_FOUND, "There is no such table; it may have been closed.")


def agent_refusal(name: str, failure: BaseException) -> Refusal:
    """Logs why an agent failed. The page is not told, since the reason may list its cards."""
    logging.getLogger("kafa").warning("The agent %s failed: %s", name, failure)
    return Refusal(
        HTTPStatus.BAD_GATEWAY, f"The agent {name} failed; see the warning in the terminal."
    )
