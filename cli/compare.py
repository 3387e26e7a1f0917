"""`kafa compare`."""

from typing import Annotated, Any

import typer

from kafa.cli.eval_runs import SeatingOption, run_benchmark, with_run_options


@with_run_options
def command(
    a: Annotated[
        str, typer.Argument(help="The new version, named as for kafa eval, or a folder of seeds.")
    ],
    b: Annotated[str, typer.Argument(help="The one to compare it with.")],
    vs: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="The agent in the other seats.  [default: heuristic]"),
    ] = None,
    until_decided: Annotated[
        bool,
        typer.Option(
            "--until-decided",
            help="Stop once one is better, or the difference is negligible. --deals or --matches "
            "is then the most to play.  [default: 1,000,000 deals]",
        ),
    ] = False,
    negligible: Annotated[
        float | None,
        typer.Option(
            metavar="SIZE",
            help="With --until-decided, a difference too small to matter: points a hand or, with "
            "--matches, win rate.  [default: 0.1 points in 26; 0.01]",
        ),
    ] = None,
    positions: Annotated[
        int, typer.Option(help="How many of the positions where they diverge to show.")
    ] = 10,
    seating: SeatingOption = "1v3",
    **options: Any,
) -> None:
    """Say which of two agents or algorithms is better, in the same seats of the same deals."""
    from kafa.eval.comparison import ComparisonRun

    options |= {"until_decided": until_decided, "negligible": negligible, "positions": positions}
    run_benchmark(ComparisonRun.plan, [a, b, *(vs or ["heuristic"])], seating=seating, **options)
