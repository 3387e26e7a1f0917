"""`kafa bot`."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, TextIO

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

    # Only a line feed ends a line. To JSON, a carriage return is a space.
    positions = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace", newline="\n")
    with _private_output() as answers, redirect_stdout(sys.stderr):
        serve(agent, positions, answers, rules=rules, seed=seed, advice=advice)


@contextmanager
def _private_output() -> Iterator[TextIO]:
    """Standard output, kept from an agent's C code and children: what they print is no answer."""
    if sys.stdout is not sys.__stdout__:
        yield sys.stdout
        return
    with open(os.dup(1), "w", encoding="utf-8") as answers:
        os.dup2(2, 1)  # For good, since C's buffer may be flushed only at exit.
        yield answers
