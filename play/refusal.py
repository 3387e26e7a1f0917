"""The error with which the table turns a request down."""

from http import HTTPStatus

from kafa.configs.errors import BadInput


class Refusal(BadInput):
    """A reason that is safe to send to the page, and the HTTP status that goes with it."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status
