"""What a run tells of itself: its provenance, a row of metrics for each update, and its progress.

The rows go to metrics.jsonl, and with the `plots` extra to TensorBoard and a learning curve.
docs/training.md explains their fields.
"""

import logging
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from kafa import __version__
from kafa.configs.counts import describe_machine
from kafa.configs.files import write_atomically
from kafa.train.folder import Row, RunFolder, append_row, new_row, read_rows, write_rows
from kafa.train.learner import Learner
from kafa.train.plot import curve_of, draw_curves
from kafa.train.validation import Margins

_MARGIN = "margin_over_yardstick"


def record_provenance(folder: RunFolder, learner: Learner, workers: int, **more: Any) -> None:
    """A line for each start or resume, with what a figure depends on besides the recipe."""
    row = {
        "update": learner.counts.updates,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "kafa_version": __version__,
        "workers": workers,
        "device": learner.model.device.type,
        "machine": describe_machine(),
        "libraries": {name: version(name) for name in ("torch", "numpy")},
    }
    write_rows(folder.provenance, [*read_rows(folder.provenance), new_row(row | more)])


class RunLog:
    """A context manager, opened by the leader. It drops what was logged after the checkpoint."""

    def __init__(self, folder: RunFolder, learner: Learner, *, show_progress: bool) -> None:
        self._folder, self._learner = folder, learner
        self._progress = _ProgressBar(learner, is_shown=show_progress)
        self._has_plots = all(map(find_spec, ("matplotlib", "tensorboard")))
        self._evaluated: list[Row] = []
        self._tensorboard: Any = None
        self._seconds, self._decisions = learner.counts.seconds, learner.counts.decisions

    def __enter__(self) -> Self:
        update = self._learner.counts.updates
        rows = [row for row in read_rows(self._folder.metrics) if row["update"] <= update]
        write_rows(self._folder.metrics, rows)
        self._evaluated = [row for row in rows if _MARGIN in row]
        if self._has_plots:
            from torch.utils.tensorboard import SummaryWriter

            self._tensorboard = SummaryWriter(self._folder.tensorboard, purge_step=update + 1)
        else:
            logging.getLogger("kafa").info(
                'TensorBoard logs and the learning curve need an extra: pip install ".[plots]"'
            )
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        # Every row was flushed as it came, so a failure here loses nothing.
        with suppress(OSError), ExitStack() as cleanup:
            cleanup.callback(self._progress.stop)
            if self._tensorboard:
                self._tensorboard.close()

    def add(self, metrics: Mapping[str, float], margins: Margins) -> Row:
        """Log the update that has just ended. Gives its row."""
        counts = self._learner.counts
        seconds = max(counts.seconds - self._seconds, 1e-9)
        fields = {
            "update": counts.updates,
            "seconds": counts.seconds,
            "hands": counts.hands,
            "decisions": counts.decisions,
            "decisions_per_second": (counts.decisions - self._decisions) / seconds,
        }
        self._seconds, self._decisions = counts.seconds, counts.decisions
        for rival, margin in margins.items():
            fields[f"margin_over_{rival}"] = margin.value
            fields[f"margin_over_{rival}_error"] = margin.half_width
        row = new_row(fields | {name: x for name, x in metrics.items() if name not in fields})

        append_row(self._folder.metrics, row)
        if _MARGIN in row:
            self._evaluated.append(row)
        if self._tensorboard:
            for name in row.keys() - {"format_version", "update"}:
                self._tensorboard.add_scalar(name, row[name], counts.updates)
            self._tensorboard.flush()
        with suppress(OSError):  # A terminal that has hung up must not keep the run from saving.
            self._progress.show(row["decisions_per_second"], margins)
        return dict(row)

    def draw_curve(self) -> None:
        if not (self._has_plots and self._evaluated):
            return
        labels = {
            _MARGIN: f"over {self._learner.recipe.yardstick_name}, 1v3",
            "margin_over_first_snapshot": "over the run's first snapshot, 2v2",
        }
        curves = [
            curve_of(label, {str(self._folder.path): self._evaluated}, "hands", field)
            for field, label in labels.items()
            if any(field in row for row in self._evaluated)
        ]
        write_atomically(self._folder.curve, draw_curves(curves, "hands", "Margin", "png"))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # Rich would exit, with the run unsaved.


class _ProgressBar(Progress):
    """A bar in a terminal. In a log, it prints a line for each evaluation."""

    def __init__(self, learner: Learner, *, is_shown: bool) -> None:
        console = _Console(stderr=True, quiet=not is_shown, soft_wrap=True)
        super().__init__(
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            refresh_per_second=2,
            disable=not (is_shown and console.is_terminal),
        )
        self._learner, self._task, self._strength = learner, self.add_task("starting", total=1), ""

    def show(self, speed: float, margins: Margins) -> None:
        learner = self._learner
        if margin := margins.get("yardstick"):
            yardstick = learner.recipe.yardstick_name
            self._strength = f"{margin.value:+.2f} ± {margin.half_width:.2f} over {yardstick}"
        minutes, seconds = divmod(round(learner.counts.seconds), 60)
        status = f"{minutes}:{seconds:02d}  {self._strength}  {speed:,.0f} decisions/s"
        self.update(self._task, completed=learner.progress, description=status)
        if margin and not self.console.is_terminal:
            self.console.out(f"{learner.progress:4.0%} {status}", highlight=False)
