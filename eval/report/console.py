"""Tables and progress bars in the terminal, in which users' names stay whole."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from time import monotonic

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

_UNLIMITED_WIDTH = 10_000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_SECONDS_BETWEEN_LINES = 10
_REFRESHES_PER_SECOND = 4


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


@contextmanager
def progress_display(
    unit: str, total: int | None, note: Callable[[], str] | None = None
) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error or, where that is a log, a line now and then.

    It shows how far the work has come, what `note` says of it, and the time left. `total` is
    `None` if it is not known. A terminal that has gone stops no work.
    """
    console, started = Console(stderr=True), monotonic()
    pause = 1 / _REFRESHES_PER_SECOND if console.is_terminal else _SECONDS_BETWEEN_LINES
    last_shown = started - pause * console.is_terminal
    bar = progress.Progress(
        progress.BarColumn(20),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=_REFRESHES_PER_SECOND,
    )
    task = bar.add_task("", total=total)

    def show(finished: int, _asked: int) -> None:
        nonlocal last_shown
        if monotonic() - last_shown < pause:
            return
        last_shown = monotonic()
        parts = [f"{finished:,} of {total:,} {unit}" if total else f"{finished:,} {unit}"]
        parts += [printable(note())] if note else []
        if total and finished:
            seconds = (last_shown - started) * (total - finished) / finished
            parts.append(f"{timedelta(seconds=round(min(seconds, 1e12)))} left")
        bar.update(task, completed=finished, description=", ".join(parts))
        if not console.is_terminal:
            with suppress(OSError):
                print(", ".join(parts), file=sys.stderr)

    if console.is_terminal:
        bar.start()
    try:
        yield show
    finally:
        if console.is_terminal:
            with suppress(OSError):
                bar.stop()
