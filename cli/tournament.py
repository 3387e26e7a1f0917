"""`kafa tournament`."""

from pathlib import Path
from typing import Annotated

import typer

from kafa.cli import benchmarking as shared
from kafa.cli.options import JsonOption, RulesOption, SeedOption


def command(
    agents: Annotated[list[str], typer.Argument(help="Two or more, named as for kafa eval.")],
    rules: RulesOption = "maca-kizi",
    deals: shared.DealsOption = None,
    matches: shared.MatchesOption = None,
    seed: SeedOption = 0,
    seating: shared.SeatingOption = "2v2",
    workers: shared.WorkersOption = 1,
    move_timeout: shared.TimeoutOption = shared.DEFAULT_MOVE_TIMEOUT,
    isolate: shared.IsolateOption = False,
    batch: shared.BatchOption = None,
    json: JsonOption = None,
    csv: shared.CsvOption = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page of tables and plots.")
    ] = None,
) -> None:
    """Rank a field of agents: every pair plays the same deals."""
    shared.run_benchmark(
        agents,
        rules,
        is_tournament=True,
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
        report=report,
    )
