"""`evaluate`: one agent against another, or at a mixed table against up to three."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from kafa.configs.errors import BadInput
from kafa.configs.files import check_outputs
from kafa.envs.cards import NUM_SEATS
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.eval.job import AgentLike, Job, RunOptions, read_lineup
from kafa.eval.records.writing import record_file
from kafa.eval.referee import Outcome, Task
from kafa.eval.results import Evaluation, RunFailed, Setup
from kafa.eval.schedule import Progress, Run
from kafa.eval.statistics import Estimate
from kafa.eval.tally import Estimates


def evaluate(
    a: AgentLike,
    b: AgentLike | Sequence[AgentLike],
    rules: RulesLike = DEFAULT_RULES,
    *,
    record: str | Path | None = None,
    on_progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Evaluation:
    """Play `a` against `b`, each a name or an agent object. The options are `kafa eval`'s.

    A list for `b` seats up to three opponents at one table.
    Copies of an object play in this process, unless `workers`, `move_timeout` or `isolate` is
    given. `RunFailed` and `RunInterrupted` carry what finished.
    """
    agents: list[Any] = [a, *b] if isinstance(b, list | tuple) else [a, b]
    return EvaluationRun.plan(agents, rules, record=record, **options).finish(on_progress)


class EvaluationRun(Run[Evaluation]):
    def __init__(self, job: Job, record: Path | None = None) -> None:
        super().__init__(replace(job, is_recorded=record is not None))
        self.lineups = [tuple(range(len(job.entrants)))]
        self._record, self._closing = record, ExitStack()
        self._file: Any = None

    @classmethod
    def plan(
        cls,
        agents: Sequence[AgentLike],
        rules: RulesLike | None = None,
        *,
        record: str | Path | None = None,
        **options: Unpack[RunOptions],
    ) -> "EvaluationRun":
        if not 2 <= len(agents) <= NUM_SEATS:
            raise BadInput(
                f"A table has four seats, so give one to three opponents (--vs), not "
                f"{len(agents) - 1}. kafa tournament ranks more."
            )
        job = Job.plan(read_lineup(agents), rules, options, sides=len(agents))
        run = cls(job, None if record is None else Path(record))
        rules_file = rules if isinstance(rules, str | Path) else None
        check_outputs([record], [rules_file, *run.files_in_use()])
        return run

    def add(self, task: Task, outcome: Outcome) -> None:
        super().add(task, outcome)
        if self._record:
            with self._writing():
                # Opened only now, so a run that has nothing to show replaces no file.
                self._file = self._file or self._closing.enter_context(record_file(self._record))
                self._file.write(outcome.records)

    def close(self) -> None:
        with self._writing():
            self._closing.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A record that cannot be written whole is dropped, and the result is kept."""
        try:
            with self._closing:
                yield
                self._closing = self._closing.pop_all()
        except OSError as error:
            raise RunFailed(f"Cannot write {self._record}: {error.strerror}.") from None

    def running_lead(self) -> tuple[str, Estimate]:
        (tally,) = self.tallies.values()
        return "margin", Estimates(tally.moments, self.job.format.rules).margin()

    def result(self, stopped: str | None = None) -> Evaluation | None:
        if not self.tallies:
            return None
        setup = Setup.of(self.job, self.deals_finished, stopped)
        return Evaluation.of(self.job, self.tallies[self.lineups[0]], setup)
