"""The table's HTTP API, and the page's files. docs/table.md lists the routes."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import from_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles

from kafa.configs.errors import BadInput
from kafa.configs.settings import validate
from kafa.envs.cards import Card, parse_card
from kafa.play.guard import Guard
from kafa.play.lobby import NUM_OPPONENTS, Lobby
from kafa.play.refusal import Refusal
from kafa.play.snapshot import snapshot

MAX_BODY_BYTES = 16_384
STATIC = Path(__file__).parent / "static"

_SpeltCard = Annotated[Card, BeforeValidator(parse_card)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _NewTable(_Body):
    rules: str
    opponents: Annotated[list[str], Field(min_length=NUM_OPPONENTS, max_length=NUM_OPPONENTS)]
    replaces: str | None = None


class _Step(_Body):
    step: int


class _Pass(_Step):
    cards: list[_SpeltCard]


class _Play(_Step):
    card: _SpeltCard


class _Api:
    """One method a route. Each takes the table's id and the request's JSON, where it has them."""

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby

    def menu(self) -> Response:
        return JSONResponse(self._lobby.menu())

    def open_table(self, body: Any) -> Response:
        wish = validate(_NewTable, body, "Bad request")
        return self.state(self._lobby.open_table(wish.rules, wish.opponents, wish.replaces))

    def state(self, table: str) -> Response:
        return JSONResponse({"id": table, **snapshot(self._lobby.match(table))})

    def pass_cards(self, table: str, body: Any) -> Response:
        move = validate(_Pass, body, "Bad request")
        self._lobby.match(table).pass_cards(move.step, move.cards)
        return self.state(table)

    def play_card(self, table: str, body: Any) -> Response:
        move = validate(_Play, body, "Bad request")
        self._lobby.match(table).play_card(move.step, move.card)
        return self.state(table)

    def advance(self, table: str, body: Any) -> Response:
        self._lobby.match(table).advance(validate(_Step, body, "Bad request").step)
        return self.state(table)

    def next_hand(self, table: str, body: Any) -> Response:
        self._lobby.match(table).next_hand(validate(_Step, body, "Bad request").step)
        return self.state(table)

    def hint(self, table: str) -> Response:
        return JSONResponse(self._lobby.hint(table))

    def record(self, table: str) -> Response:
        match = self._lobby.match(table)
        if not match.record:
            raise Refusal(HTTPStatus.CONFLICT, "No hand has been finished yet.")
        headers = {"Content-Disposition": 'attachment; filename="kafa-match.jsonl"'}
        return Response(match.record, media_type="application/jsonl", headers=headers)


def create_app(lobby: Lobby, host: str = "127.0.0.1") -> Starlette:
    """The web application for a server that listens on `host`. It closes `lobby` when it stops."""
    # One thread does all the games' work, so neither the lobby nor any agent needs a lock.
    worker = ThreadPoolExecutor(1, "kafa-table")

    def route(method: str, path: str, handler: Callable[..., Response]) -> Route:
        async def endpoint(request: Request) -> Response:
            arguments = list(request.path_params.values())
            if method == "POST":
                arguments.append(await _read_json(request))
            return await asyncio.wrap_future(worker.submit(handler, *arguments))

        return Route(path, endpoint, methods=[method])

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        worker.shutdown(wait=False, cancel_futures=True)
        lobby.close()

    api = _Api(lobby)
    routes = [
        route("GET", "/menu", api.menu),
        route("POST", "/tables", api.open_table),
        route("GET", "/tables/{table}", api.state),
        route("POST", "/tables/{table}/pass", api.pass_cards),
        route("POST", "/tables/{table}/play", api.play_card),
        route("POST", "/tables/{table}/advance", api.advance),
        route("POST", "/tables/{table}/next-hand", api.next_hand),
        route("GET", "/tables/{table}/hint", api.hint),
        route("GET", "/tables/{table}/record", api.record),
    ]
    # The Windows registry may call scripts plain text, which browsers will not run as modules.
    mimetypes.add_type("text/javascript", ".js")
    return Starlette(
        routes=[
            Mount("/api", Router(routes)),
            Mount("/", StaticFiles(directory=STATIC, html=True)),
        ],
        middleware=[Middleware(Guard, host=host)],
        exception_handlers={BadInput: _refuse, HTTPException: _refuse},
        lifespan=lifespan,
    )


async def _read_json(request: Request) -> Any:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != "application/json":
        raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send JSON, as application/json.")
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise Refusal(
                    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                    f"The request is too large: the limit is {MAX_BODY_BYTES:,} bytes.",
                )
    except ClientDisconnect:
        raise BadInput("The request was cut off.") from None
    try:
        return from_json(body)
    except ValueError as error:
        raise BadInput(f"The request is not valid JSON: {error}.") from None


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": f"{error.detail}."}, error.status_code, error.headers)
    status = error.status if isinstance(error, Refusal) else HTTPStatus.BAD_REQUEST
    return JSONResponse({"error": str(error)}, status)
