"""What `kafa eval` and `kafa tournament` share: options, and running a job to its outputs."""

import logging
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Option

from kafa.cli.options import STANDARD_OUTPUT, JsonOption, RulesOption, SeedOption, write_json
from kafa.configs.counts import torchrun_place
from kafa.configs.files import check_outputs, write_atomically

EXIT_INTERRUPTED = 130

SeatingOption = Annotated[str, Option(help="1v3, 2v2 or all: 4, 6 or 14 seatings a deal.")]


def _run_options(
    *,
    rules: RulesOption = "maca-kizi",
    deals: Annotated[
        int | None, Option(help="How many deals, each played in every seating.  [default: 1000]")
    ] = None,
    matches: Annotated[
        int | None, Option(help="Play this many whole matches in every seating instead.")
    ] = None,
    seed: SeedOption = 0,
    workers: Annotated[int, Option(help="Processes on this machine; results are the same.")] = 1,
    move_timeout: Annotated[
        float, Option(metavar="SECONDS", help="An outside agent's limit for a move; inf for none.")
    ] = 60.0,
    isolate: Annotated[
        bool,
        Option(
            "--isolate",
            help="Start an outside agent for each seat, so that none sees a deal twice.",
        ),
    ] = False,
    batch: Annotated[
        int | None,
        Option(help="Deals a batch. Outside agents start afresh for each.  [default: growing]"),
    ] = None,
    json: JsonOption = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the result as CSV.")] = None,
) -> None:
    """Only the signature is used."""


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the shared options in place of the command's `**options`."""
    *own, _ = signature(command).parameters.values()
    shared = signature(_run_options).parameters.values()
    cast(Any, command).__signature__ = signature(command).replace(parameters=[*own, *shared])
    return command


def run_benchmark(
    names: list[str],
    rules: str,
    *,
    json: str | None,
    csv: Path | None,
    report: Path | None = None,
    record: Path | None = None,
    is_tournament: bool = False,
    **options: Any,
) -> None:
    """Play, then print and write the result, also if a failure or Ctrl-C cuts the run short."""
    from kafa.eval import RunFailed, RunInterrupted, to_csv, to_html, to_json
    from kafa.eval.api import RunOptions, plan_run
    from kafa.eval.report.terminal import print_result, progress_display
    from kafa.eval.results import Evaluation, Tournament, evaluation_of, tournament_of
    from kafa.eval.run.jobs import Share

    def publish(result: Evaluation | Tournament | None) -> None:
        if result is None:
            return
        # Files come first: a reader such as `head` may close the terminal's pipe.
        if csv:
            write_atomically(csv, to_csv(result))
        if report and isinstance(result, Tournament):
            write_atomically(report, to_html(result))
        write_json(to_json(result), json)
        if json != STANDARD_OUTPUT:
            print_result(result)

    share = Share(*torchrun_place() or ())
    if share.start > 0:
        logging.getLogger("kafa").setLevel(logging.ERROR)  # Rank 0 does the talking.
    else:
        inputs = [rules, *names, *(name.rpartition(":")[0] for name in names)]
        check_outputs([json, csv, report, record], inputs)
    agents = [(None, name) for name in names]
    run = plan_run(agents, rules, cast(RunOptions, options), record, is_tournament)
    if share.start > 0:
        run.assist(share)
        return
    summarise: Any = tournament_of if is_tournament else evaluation_of
    try:
        unit = "matches" if run.job.format.is_match else "deals"
        with progress_display(unit, run.job.deals) as on_progress:
            result = run.finish(summarise, on_progress, share)
    except RunFailed as failure:
        publish(failure.result)
        raise
    except RunInterrupted as interruption:
        publish(interruption.result)
        finished = interruption.result.setup.deals if interruption.result else 0
        typer.echo(f"Interrupted after {finished:,} of {run.job.deals:,} {unit}.", err=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    publish(result)
