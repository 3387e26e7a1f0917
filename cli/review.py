"""`kafa review`: what each recorded decision cost, and where each player loses points."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from kafa.cli.first_run import compiling_ahead, steps_for
from kafa.cli.options import EXIT_INTERRUPTED, STANDARD_OUTPUT, JsonOption, SeedOption
from kafa.configs.errors import BadInput
from kafa.configs.files import atomic_file, check_outputs, write_atomically


def command(
    record: Annotated[
        Path, typer.Argument(help="A record (JSON Lines or CSV), or OpenSpiel's action lines.")
    ],
    player: Annotated[
        str | None, typer.Option(metavar="NAME", help="Review only this player's seats.")
    ] = None,
    rules: Annotated[
        str | None,
        typer.Option("--rules", help="A preset or a TOML file. By default the record's own."),
    ] = None,
    deals: Annotated[
        int | None,
        typer.Option(help="Sampled deals that measure each decision.  [default: 64]"),
    ] = None,
    seed: SeedOption = 0,
    workers: Annotated[int, typer.Option(help="Threads to use; results are the same.")] = 1,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page that shows the cards.")
    ] = None,
    json: JsonOption = None,
) -> None:
    """Find what each decision in a record cost."""
    from kafa.eval.records.replay_text import plural
    from kafa.eval.review.api import ReviewInterrupted, review_record
    from kafa.eval.review.report import print_review, review_page
    from kafa.eval.review.results import DEFAULT_DEALS, json_pieces

    check_outputs([json, report], [record, rules])
    try:
        with compiling_ahead(steps_for(["expert"])), _progress() as on_progress:
            review = review_record(
                record,
                player=player,
                rules=rules,
                deals=DEFAULT_DEALS if deals is None else deals,
                seed=seed,
                workers=workers,
                on_progress=on_progress,
            )
    except ReviewInterrupted as interruption:
        review = interruption.result

    if review.hands:
        # Files come first: a reader such as `head` may close the terminal's pipe.
        with ExitStack() as outputs:  # It goes backwards, and tries each even if one fails.
            if json == STANDARD_OUTPUT:
                outputs.callback(sys.stdout.writelines, json_pieces(review))
            else:
                outputs.callback(print_review, review)
            if report:
                outputs.callback(lambda: write_atomically(report, review_page(review)))
            if json and json != STANDARD_OUTPUT:
                with atomic_file(json) as file:
                    file.writelines(map(str.encode, json_pieces(review)))
    if not review.is_complete:
        typer.echo(f"Interrupted after {plural(len(review.hands), 'hand')}.", err=True)
        raise typer.Exit(EXIT_INTERRUPTED)
    if review.skipped:
        rest = " The others were reviewed." if review.hands else ""
        raise BadInput(f"{record} has {plural(len(review.skipped), 'bad hand')}.{rest}")


@contextmanager
def _progress() -> Iterator[Callable[[int, int | None], None]]:
    """A display that appears at the first report, when the record's length is known."""
    from kafa.eval.report.console import progress_display

    with ExitStack() as stack:
        display = cache(lambda total: stack.enter_context(progress_display("hands", total)))
        yield lambda finished, total: display(total)(finished, total or 0)
