"""`kafa tournament`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kafa.cli.eval_runs import SeatingOption, run_benchmark, with_run_options


@with_run_options
def command(
    agents: Annotated[list[str], typer.Argument(help="Two or more, named as for kafa eval.")],
    seating: SeatingOption = "2v2",
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page of tables and plots.")
    ] = None,
    **options: Any,
) -> None:
    """Rank a field of agents: every pair plays the same deals."""
    from kafa.eval.api import plan_tournament

    run_benchmark(plan_tournament, agents, seating=seating, report=report, **options)
