"""The table's HTTP API, the page's files, and the guard before both.

docs/table.md lists the routes.
"""

import asyncio
import mimetypes
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import from_json
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kafa.configs.errors import BadInput
from kafa.configs.settings import validate
from kafa.envs.cards import Card, parse_card
from kafa.play.lobby import Lobby
from kafa.play.match import NUM_OPPONENTS, Refusal
from kafa.play.table import in_background

MAX_BODY_BYTES = 16_384
STATIC = Path(__file__).parent / "static"

_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # After an upgrade, a browser must not mix old modules with new ones.
    "Cache-Control": "no-cache",
}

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


class _HintQuery(BaseModel):
    step: int | None = None


class _ReviewQuery(BaseModel):
    hand: int | None = None


class _ListQuery(BaseModel):
    known: str = ""
    skip: Annotated[int, Field(ge=0)] = 0


class _Api:
    """One method a route. Each takes the table's id, if it has one, then the JSON or the query."""

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby

    def menu(self, _: Any) -> Response:
        return JSONResponse(self._lobby.menu())

    def open_table(self, body: Any) -> Response:
        wish = validate(_NewTable, body, "Bad request")
        return self.state(self._lobby.open_table(wish.rules, wish.opponents, wish.replaces), {})

    def matches(self, query: Any, is_owner: bool) -> Response:
        """An id is all that protects a match, so a guest gets only those that it names."""
        wish = validate(_ListQuery, query, "Bad request")
        only = None if is_owner else set(wish.known.split(","))
        return JSONResponse(self._lobby.matches(only, wish.skip))

    def delete(self, table: str, _: Any) -> Response:
        self._lobby.delete(table)
        return JSONResponse({"deleted": table})

    def state(self, table: str, _: Any) -> Response:
        (opened := self._lobby.table(table)).save_if_behind()
        return JSONResponse(opened.state())

    def pass_cards(self, table: str, body: Any) -> Response:
        move = validate(_Pass, body, "Bad request")
        return JSONResponse(self._lobby.table(table).pass_cards(move.step, move.cards))

    def play_card(self, table: str, body: Any) -> Response:
        move = validate(_Play, body, "Bad request")
        return JSONResponse(self._lobby.table(table).play_card(move.step, move.card))

    def advance(self, table: str, body: Any) -> Response:
        move = validate(_Step, body, "Bad request")
        return JSONResponse(self._lobby.table(table).advance(move.step))

    def next_hand(self, table: str, body: Any) -> Response:
        move = validate(_Step, body, "Bad request")
        return JSONResponse(self._lobby.table(table).next_hand(move.step))

    def hint(self, table: str, query: Any) -> Response:
        wish = validate(_HintQuery, query, "Bad request")
        return JSONResponse(self._lobby.table(table).hint(wish.step))

    def review(self, table: str, query: Any) -> Response:
        wish = validate(_ReviewQuery, query, "Bad request")
        return JSONResponse(self._lobby.table(table).review(wish.hand))

    def record(self, table: str, _: Any) -> Response:
        record = self._lobby.match(table).record
        if not record:
            raise Refusal(HTTPStatus.CONFLICT, "No hand has been finished yet.")
        headers = {"Content-Disposition": 'attachment; filename="kafa-match.jsonl"'}
        return Response(record, media_type="application/jsonl", headers=headers)


def create_app(lobby: Lobby, host: str = "127.0.0.1") -> Starlette:
    """The web application for a server that listens on `host`. It closes `lobby` when it stops."""

    def route(method: str, path: str, handler: Callable[..., Response]) -> Route:
        async def endpoint(request: Request) -> Response:
            given = await _read_json(request) if method == "POST" else dict(request.query_params)
            job = partial(handler, *request.path_params.values(), given)
            return await _unless_hung_up(request, job)

        return Route(path, endpoint, methods=[method])

    async def list_matches(request: Request) -> Response:
        is_owner = is_loopback(host) or bool(request.client and is_loopback(request.client.host))
        job = partial(api.matches, dict(request.query_params), is_owner)
        return await _unless_hung_up(request, job)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        lobby.close()

    api = _Api(lobby)
    routes = [
        route("GET", "/menu", api.menu),
        Route("/tables", list_matches, methods=["GET"]),
        route("POST", "/tables", api.open_table),
        route("GET", "/tables/{table}", api.state),
        route("DELETE", "/tables/{table}", api.delete),
        route("POST", "/tables/{table}/pass", api.pass_cards),
        route("POST", "/tables/{table}/play", api.play_card),
        route("POST", "/tables/{table}/advance", api.advance),
        route("POST", "/tables/{table}/next-hand", api.next_hand),
        route("GET", "/tables/{table}/hint", api.hint),
        route("GET", "/tables/{table}/review", api.review),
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


async def _unless_hung_up(request: Request, job: Callable[[], Response]) -> Response:
    """Runs `job` on a thread. Stops waiting when the connection closes, as all do on Ctrl-C."""
    answer = asyncio.wrap_future(in_background(job))

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    silence: asyncio.Future[Any] = asyncio.create_task(hang_up())
    await asyncio.wait([answer, silence], return_when=asyncio.FIRST_COMPLETED)
    silence.cancel()
    if answer.cancel():
        raise BadInput("The request was cut off.")
    return answer.result()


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


class Guard:
    """Keeps other web sites away from the table, and the page away from the network."""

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


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
