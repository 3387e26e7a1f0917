"""Shows how far long work has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from rich import progress
from rich.console import Console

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
