"""`kafa eval`."""

from pathlib import Path
from typing import Annotated

import typer

from kafa.cli import benchmarking as shared
from kafa.cli.options import JsonOption, RulesOption, SeedOption


def command(
    agent: Annotated[
        str,
        typer.Argument(
            help="Side A: a baseline, pretrained, a policy file or run folder, "
            "file.py:factory, exec:COMMAND or openspiel:ismcts."
        ),
    ],
    vs: Annotated[str, typer.Option(metavar="AGENT", help="Side B.")] = "heuristic",
    rules: RulesOption = "maca-kizi",
    deals: shared.DealsOption = None,
    matches: shared.MatchesOption = None,
    seed: SeedOption = 0,
    seating: shared.SeatingOption = "1v3",
    workers: shared.WorkersOption = 1,
    move_timeout: shared.TimeoutOption = shared.DEFAULT_MOVE_TIMEOUT,
    isolate: shared.IsolateOption = False,
    batch: shared.BatchOption = None,
    json: JsonOption = None,
    csv: shared.CsvOption = None,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every hand, for kafa replay.")
    ] = None,
) -> None:
    """Measure one agent against another, on duplicate deals."""
    shared.run_benchmark(
        [agent, vs],
        rules,
        deals=deals,
        matches=matches,
        seed=seed,
        seating=seating,
        workers=workers,
        move_timeout=move_timeout,
        isolate=isolate,
        batch=batch,
        json=json,
        csv=csv,
        record=record,
    )
