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
    vs: Annotated[str, typer.Option(metavar="AGENT", help="Side B.")] = "heuristic",
    seating: SeatingOption = "1v3",
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every hand, as JSON Lines or .csv.")
    ] = None,
    **options: Any,
) -> None:
    """Measure one agent against another, on duplicate deals."""
    from kafa.eval.runner import EvaluationRun

    run_benchmark(EvaluationRun.plan, [agent, vs], seating=seating, record=record, **options)
