"""`kafa play`: a table in the browser."""

import logging
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer

from kafa.cli.first_run import compiling_ahead, steps_for
from kafa.cli.options import RulesOption
from kafa.configs.errors import BadInput, require_extra
from kafa.configs.files import user_path


def command(
    agents: Annotated[
        list[str] | None,
        typer.Argument(
            help="Agents for Left, Top and Right in turn; the page offers any more. "
            "By default, medium.",
            show_default=False,
        ),
    ] = None,
    rules: RulesOption = "maca-kizi",
    hints: Annotated[
        str, typer.Option(metavar="AGENT", help="The agent behind the hint button.")
    ] = "expert",
    seed: Annotated[
        int | None, typer.Option(help="Fixes the deals. By default they differ each run.")
    ] = None,
    host: Annotated[
        str, typer.Option(help="0.0.0.0 lets other devices on your network play.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8452,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    saves: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            envvar="KAFA_SAVES",
            help="Where matches are kept. By default, in your state folder.",
        ),
    ] = None,
) -> None:
    """Play a match against the bots, in the browser."""
    require_extra("play", "kafa play", "starlette", "uvicorn", "platformdirs")
    import webbrowser

    from platformdirs import user_state_path

    from kafa.play.app import is_loopback
    from kafa.play.lobby import Lobby
    from kafa.play.server import create_server, listen, page_url

    if not host.strip():
        raise BadInput("--host needs an address, such as 127.0.0.1.")
    folder = user_path(saves or user_state_path("kafa", appauthor=False) / "matches")
    lobby = Lobby(agents or (), rules, seed, hints, folder)
    with listen(host, port) as listener:
        if sys.stderr.isatty():
            typer.echo("Loading the bots. The first start compiles them, and is slow.", err=True)
        with compiling_ahead(steps_for([*(agents or ["medium"]), hints])):
            lobby.rehearse()
        if not is_loopback(host):
            logging.getLogger("kafa").warning("Anyone who can reach this machine can open a table.")
        url = page_url(listener)
        typer.echo(f"The table is at {url} (Ctrl-C closes it)")
        if saved := list(lobby.saves.last_played()):
            # A browser remembers its match for one address only.
            typer.echo(f"Your last match is at {url}?table={saved[0]}")
        if browser:
            # Some browsers hold their caller until they close.
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        with suppress(KeyboardInterrupt):
            create_server(lobby, host).run([listener])
