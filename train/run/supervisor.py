"""What the leader does between updates: show progress, log and save."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import fmean

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from kafa.agents.policy.policy_file import save_policy
from kafa.eval.statistics import Estimate
from kafa.train.ppo.learner import Learner
from kafa.train.run.folder import RunFolder
from kafa.train.run.metrics import MetricsLog

CHECKPOINT_EVERY_SECONDS = 30.0
_LOG_EVERY_SECONDS = 5.0


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # Rich would exit, with the run unsaved.


class Supervisor:
    def __init__(self, learner: Learner, folder: RunFolder, *, show_progress: bool) -> None:
        self._learner, self._folder = learner, folder
        self._log = MetricsLog(folder, learner.counts.updates, learner.recipe.yardstick_name)
        self._unlogged: list[dict[str, float]] = []
        self._saved_at = self._logged_at = learner.counts.seconds
        self._logged_decisions = learner.counts.decisions
        self._strength = self._speed = ""

        self._console = _Console(stderr=True, quiet=not show_progress, soft_wrap=True)
        self._bar = Progress(
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=1)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._bar.start()
        try:
            yield
        finally:
            with suppress(OSError):
                self._bar.stop()

    def after_update(self, metrics: dict[str, float], ratings: dict[str, Estimate]) -> None:
        seconds = self._learner.counts.seconds
        self._unlogged.append(metrics)
        if ratings or seconds >= self._logged_at + _LOG_EVERY_SECONDS:
            self._write_metrics(ratings)
        with suppress(OSError):  # A terminal that has hung up must not keep the run from saving.
            self._show(ratings.get("yardstick"))
        if seconds >= self._saved_at + CHECKPOINT_EVERY_SECONDS:
            self.save(with_curve=len(ratings) > 1)
        elif len(ratings) > 1:
            self._log.draw()

    def save(self, *, with_curve: bool = True) -> None:
        """The checkpoint goes first: everything else can be made again from it."""
        learner = self._learner
        self._folder.write_checkpoint(learner.counts.updates, learner.to_checkpoint())
        save_policy(learner.policy(best=True), self._folder.policy)
        save_policy(learner.policy(best=False), self._folder.latest_policy)
        self._saved_at = learner.counts.seconds
        if with_curve:
            self._log.draw()

    def _write_metrics(self, ratings: dict[str, Estimate]) -> None:
        counts = self._learner.counts
        speed = (counts.decisions - self._logged_decisions) / (counts.seconds - self._logged_at)
        row = {
            "update": counts.updates,
            "seconds": counts.seconds,
            "hands": counts.hands,
            "decisions": counts.decisions,
            "decisions_per_second": speed,
        }
        row |= {name: fmean(each[name] for each in self._unlogged) for name in self._unlogged[0]}
        for name, estimate in ratings.items():
            row[f"margin_over_{name}"] = estimate.value
            row[f"margin_over_{name}_error"] = estimate.half_width
        self._log.add(row)
        self._unlogged, self._speed = [], f"{speed:,.0f} decisions/s"
        self._logged_at, self._logged_decisions = counts.seconds, counts.decisions

    def _show(self, margin: Estimate | None) -> None:
        learner = self._learner
        if margin:
            yardstick = learner.recipe.yardstick_name
            self._strength = f"{margin.value:+.2f} ± {margin.half_width:.2f} over {yardstick}"
        minutes, seconds = divmod(round(learner.counts.seconds), 60)
        status = f"{minutes}:{seconds:02d}  {self._strength}  {self._speed}"
        self._bar.update(self._task, completed=learner.progress, description=status)
        if margin and not self._console.is_terminal:
            self._console.out(f"{learner.progress:4.0%} {status}", highlight=False)
