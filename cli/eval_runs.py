"""What `eval`, `tournament` and `compare` share: options, and running a job to its outputs."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Option

from kafa.cli.first_run import benchmark, compiling_ahead, steps_for
from kafa.cli.options import EXIT_INTERRUPTED, STANDARD_OUTPUT, JsonOption, write_json
from kafa.configs.counts import torchrun_place
from kafa.configs.errors import BadInput
from kafa.configs.files import check_outputs, write_atomically
from kafa.configs.signals import stop_requests

SeatingOption = Annotated[str | None, Option(help="1v3, 2v2 or all: 4, 6 or 14 seatings a deal.")]


def _run_options(
    *,
    rules: Annotated[
        str | None,
        Option(help="maca-kizi, spot, classic, omnibus, or a TOML file.  [default: maca-kizi]"),
    ] = None,
    deals: Annotated[
        int | None, Option(help="How many deals, each played in every seating.  [default: 1000]")
    ] = None,
    matches: Annotated[
        int | None, Option(help="Play this many whole matches in every seating instead.")
    ] = None,
    seed: Annotated[
        int | None,
        Option(help="Decides the deals and every random choice.  [default: 0; secret in a league]"),
    ] = None,
    workers: Annotated[int, Option(help="Processes on this machine; results are the same.")] = 1,
    move_timeout: Annotated[
        float, Option(metavar="SECONDS", help="An outside agent's limit for a move; inf for none.")
    ] = 60.0,
    keep_going: Annotated[
        bool,
        Option(
            "--keep-going",
            help="When a bot fails, restart it, play a random card for it and charge it the hand. "
            "Without this, the run stops.",
        ),
    ] = False,
    batch: Annotated[
        int | None, Option(help="Deals a batch, unless a bot has only act.  [default: growing]")
    ] = None,
    json: JsonOption = None,
    csv: Annotated[
        str | None, Option(metavar="FILE", help="Write the result as CSV; - prints only that.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page of tables and plots.")
    ] = None,
) -> None:
    """Only the signature is used."""


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the shared options in place of the command's `**options`."""
    *own, _ = signature(command).parameters.values()
    shared = signature(_run_options).parameters.values()
    cast(Any, command).__signature__ = signature(command).replace(parameters=[*own, *shared])
    return command


def run_benchmark(
    plan: Callable[..., Any],
    names: list[str],
    rules: str | None,
    *,
    json: str | None,
    csv: str | None,
    report: Path | None = None,
    **options: Any,
) -> None:
    """Play, then print and write the result, also if a failure or Ctrl-C cuts the run short."""
    from kafa.eval import RunFailed, RunInterrupted
    from kafa.eval.report.console import progress_display
    from kafa.eval.report.figures import points
    from kafa.eval.report.pages import shorten

    rank, ranks = torchrun_place() or (0, 1)
    if rank > 0:
        logging.getLogger("kafa").setLevel(logging.ERROR)  # Rank 0 does the talking.
        plan(names, rules, **options).assist(rank)
        return
    if json == csv == STANDARD_OUTPUT:
        raise BadInput("Only one of --json and --csv can be printed. Give the other a file.")
    outputs = [json, csv, report, options.get("record")]
    check_outputs(outputs, [rules])  # Before the agents are loaded, which takes a while.
    run = plan(names, rules, **options)
    check_outputs(outputs, run.files_in_use())
    run.outputs = [path for path in outputs if path]

    def running_lead() -> str:
        label, lead = run.running_lead()
        return f"{shorten(label, 40)} {points(lead, '+')}"

    unit, total = run.job.format.unit, None if run.job.negligible else run.job.deals
    stop: RunFailed | RunInterrupted | None = None
    # A terminal that closes sends SIGHUP more than once, and the second must not cost the files.
    with stop_requests():
        try:
            with (
                compiling_ahead([*steps_for(names), benchmark]),
                progress_display(unit, total, running_lead) as on_progress,
            ):
                result = run.finish(on_progress, ranks)
        except (RunFailed, RunInterrupted) as reason:
            stop, result = reason, reason.result
        problems = _publish(result, json, csv, report) if result else []
    if isinstance(stop, RunInterrupted):
        with suppress(OSError):
            message = f"Interrupted after {run.deals_finished:,} of {run.job.deals:,} {unit}."
            typer.echo(message, err=True)
    elif stop:
        problems.append(str(stop))
    if problems:
        raise BadInput("\n".join(problems))
    if stop:
        raise typer.Exit(EXIT_INTERRUPTED)


def _publish(result: Any, json: str | None, csv: str | None, report: Path | None) -> list[str]:
    """Give every output its chance, and say what kept any from being written."""
    from kafa.eval import to_csv, to_html, to_json
    from kafa.eval.report.terminal import print_result

    def write(path: str | Path | None, text_of: Callable[[Any], str]) -> None:
        if path:  # A file's name, and so an agent's, need not be valid Unicode.
            data = text_of(result).encode(errors="backslashreplace")
            if path == STANDARD_OUTPUT:
                typer.echo(data, nl=False)
            else:
                write_atomically(path, data)

    # Files come first: a reader such as `head` may close the terminal's pipe.
    outputs: list[Callable[[], None]] = [
        partial(write, csv, to_csv),
        partial(write, report, to_html),
        partial(write_json, to_json(result), json),
    ]
    if csv == STANDARD_OUTPUT:
        outputs.reverse()
    if STANDARD_OUTPUT not in (json, csv):
        outputs.append(partial(print_result, result))
    problems = []
    for output in outputs:
        try:
            output()
        except BrokenPipeError:
            raise
        except BadInput as error:
            problems.append(str(error))
        except OSError as error:
            problems.append(f"Cannot write {error.filename or 'the output'}: {error.strerror}.")
    return problems
