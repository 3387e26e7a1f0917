"""`kafa bot`."""

import io
import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer
from typer import Option


def command(
    agent: Annotated[str, typer.Argument(help="Any agent's name.")] = "pretrained",
    advice: Annotated[
        bool, Option("--advice", help="Answer with the JSON of `kafa advise`, not a card.")
    ] = False,
    rules: Annotated[
        str | None,
        Option(help="A preset or a TOML file. By default each position's own rules, or maca-kizi."),
    ] = None,
    seed: Annotated[
        int, Option(envvar="KAFA_SEED", help="Every random choice follows from it.")
    ] = 0,
) -> None:
    """Run an agent as a program: a position a line in, a card a line out."""
    from kafa.agents.bot import serve

    positions, answers = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace"), sys.stdout
    with redirect_stdout(sys.stderr):  # What a user's agent prints is not an answer.
        serve(agent, positions, answers, rules=rules, seed=seed, advice=advice)
