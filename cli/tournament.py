"""`kafa tournament`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kafa.cli.eval_runs import SeatingOption, run_benchmark, with_run_options


@with_run_options
def command(
    agents: Annotated[
        list[str], typer.Argument(help="Named as for kafa eval. A folder enters each bot in it.")
    ],
    seating: SeatingOption = "2v2",
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Keep finished pairs here. The next run plays only those that are missing, or "
            "whose bots have changed.",
        ),
    ] = None,
    **options: Any,
) -> None:
    """Rank a field of agents: every pair plays the same deals."""
    from kafa.eval.tournament import TournamentRun

    run_benchmark(TournamentRun.plan, agents, seating=seating, out=out, **options)
