"""`kafa eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kafa.cli.eval_runs import SeatingOption, run_benchmark, with_run_options


@with_run_options
def command(
    agent: Annotated[
        str,
        typer.Argument(
            help="Side A: a baseline, pretrained, a policy file or run folder, "
            "file.py, exec:COMMAND or openspiel:ismcts. NAME=AGENT gives it a name."
        ),
    ],
    vs: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AGENT",
            help="Side B. Give it up to three times for a mixed table.  [default: heuristic]",
        ),
    ] = None,
    seating: SeatingOption = "1v3",
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every hand, as JSON Lines or .csv.")
    ] = None,
    **options: Any,
) -> None:
    """Measure one agent against another or at a mixed table, on duplicate deals."""
    from kafa.eval.evaluation import EvaluationRun

    agents = [agent, *(vs or ["heuristic"])]
    run_benchmark(EvaluationRun.plan, agents, seating=seating, record=record, **options)
