"""Results and progress in the terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

from kafa.eval.report import figures
from kafa.eval.results import Evaluation, Tournament
from kafa.eval.run.runner import Progress

_SECONDS_BETWEEN_LINES = 10
_UNLIMITED_WIDTH = 10_000


def print_result(result: Evaluation | Tournament) -> None:
    # Agents' names are the user's text, never markup.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    console.print(f"{figures.terms(result)}. Intervals are 95%.")
    if isinstance(result, Evaluation):
        _print_evaluation(console, result)
    else:
        _print_tournament(console, result)


def _print_evaluation(console: Console, result: Evaluation) -> None:
    (a, b), setup = result.agents, result.setup
    rows = figures.diagnosis(result.agents, setup)
    _print_table(console, ["Per seat", f"A: {a.name}", f"B: {b.name}"], rows)
    rare = "moon" if setup.has_moon else "sweep"
    console.print(f"Hands with a {rare}: {figures.percent(result.swept_hands)}")
    console.print(f"Margin: {figures.points(result.margin, '+')} (B's penalty per hand minus A's)")
    console.print(figures.verdict(result), style="bold")


def _print_tournament(console: Console, result: Tournament) -> None:
    headings, *rows = figures.ranking_table(result)
    _print_table(console, headings, rows, labels=2)
    names = [standing.agent.name for standing in result.ranking]

    def cell(name: str, other: str) -> str:
        if other == name:
            return ""
        return figures.score_text(result.head_to_head(name, other), result.setup)

    grid = ([name, *(cell(name, other) for other in names)] for name in names)
    console.print(figures.grid_caption(result.setup))
    _print_table(console, ["", *names], grid)
    sentences = figures.open_places(result) or ["Each agent's lead over the next is significant."]
    console.print("\n".join(sentences), style="bold")


def _print_table(
    console: Console, headings: list[str], rows: Iterable[list[str]], labels: int = 1
) -> None:
    """Outside a terminal the table is Markdown, ready to be pasted."""
    columns = [
        Column(heading, justify="left" if place < labels else "right", overflow="fold")
        for place, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD if console.is_terminal else box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    console.print(table)


@contextmanager
def progress_display(unit: str, total: int) -> Iterator[Progress]:
    """A bar on standard error or, where that is a log, a line now and then."""
    console = Console(stderr=True)
    if not console.is_terminal:
        last_line = monotonic()

        def log(finished: int, asked: int) -> None:
            nonlocal last_line
            if monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
                last_line = monotonic()
                console.print(f"{finished:,} of {asked:,} {unit}")

        yield log
        return
    columns = (
        progress.BarColumn(),
        f"{{task.completed:,}} of {{task.total:,}} {unit}",
        progress.TimeElapsedColumn(),
        "left:",
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, speed_estimate_period=3600
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda finished, _asked: bar.update(task, completed=finished)
