"""Tables and progress bars in the terminal, in which users' names stay whole."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

# Prints text and tables in which users' names stay whole, whatever the console can show.

_UNLIMITED_WIDTH = 10_000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def plain_console() -> Console:
    """Standard output, on which users' text is never taken for markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    return console


def printable(text: str) -> str:
    """The text on one line, with `\\r` and its like spelt out, and what the console cannot show."""
    text = _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not "±".encode(encoding, "ignore"):
        text = text.replace("±", "+/-")
    return text.encode(encoding, "backslashreplace").decode(encoding)


def print_table(
    console: Console, headings: list[str], rows: Iterable[list[str]], labels: int = 1
) -> None:
    """Outside a terminal the table is Markdown, ready to be pasted."""

    def cell(text: str) -> str:
        text = printable(text)
        return text if console.is_terminal else re.sub(r"(\\*)\|", r"\1\1\\|", text)

    columns = [
        Column(cell(heading), justify="left" if place < labels else "right", overflow="fold")
        for place, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD if console.is_terminal else box.MARKDOWN)
    for row in rows:
        table.add_row(*map(cell, row))
    console.print(table)


# Shows how far long work has come.

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress_display(unit: str, total: int | None) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error or, where that is a log, a line now and then.

    `total` is `None` if it is not known. A terminal that has gone stops no work.
    """
    console, goal = Console(stderr=True), f" of {total:,} {unit}" if total else f" {unit}"
    if not console.is_terminal:
        last_line = monotonic()

        def log(finished: int, _asked: int) -> None:
            nonlocal last_line
            if monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
                last_line = monotonic()
                with suppress(OSError):
                    print(f"{finished:,}{goal}", file=sys.stderr)

        yield log
        return
    time_left: list[str | progress.ProgressColumn] = ["left:", progress.TimeRemainingColumn()]
    bar = progress.Progress(
        progress.BarColumn(),
        "{task.completed:,}" + goal,
        progress.TimeElapsedColumn(),
        *(time_left if total else []),
        console=console,
        transient=True,
        refresh_per_second=4,
        speed_estimate_period=3600,
    )
    task = bar.add_task("", total=total)
    bar.start()
    try:
        yield lambda finished, _asked: bar.update(task, completed=finished)
    finally:
        with suppress(OSError):
            bar.stop()
