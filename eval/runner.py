"""Runs a job to its end, or to a failure or Ctrl-C, and keeps whatever finished.

`Run` is the loop. `evaluate`, `compare` and `run_tournament` each subclass it, to say which tasks
there are and how their outcomes add up. `evaluate`, the simplest, is here too.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar, Unpack

from kafa.agents.registry import AgentSpec
from kafa.configs.errors import BadInput, quote
from kafa.configs.files import check_outputs
from kafa.configs.signals import stop_requests
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.eval.bots import restoring_generators
from kafa.eval.job import AgentLike, Entry, Job, Pair, RunOptions, read_entry
from kafa.eval.records.writing import record_file
from kafa.eval.referee import Outcome, Referee, Task
from kafa.eval.results import (
    OUT_OF_MEMORY,
    Comparison,
    Evaluation,
    RunFailed,
    RunInterrupted,
    Setup,
    Tournament,
)
from kafa.eval.statistics import Estimate
from kafa.eval.tally import Estimates, Tally
from kafa.eval.workers import TASKS_AHEAD, Lane, Pool, Ranks, lane_on_this_machine

Result = TypeVar("Result", Evaluation, Comparison, Tournament)
Progress = Callable[[int, int], None]
"""Is told the number of deals finished and the number asked for."""


class Run(ABC, Generic[Result]):
    """Sends its tasks to the referees, and adds up their outcomes in the tasks' order."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.tallies: dict[Pair, Tally] = {}
        self.retired: set[int] = set()

    @abstractmethod
    def tasks(self, referee: Referee) -> Iterator[Task]:
        """All that there is to play, in order."""

    @abstractmethod
    def result(self, stopped: str | None = None) -> Result | None:
        """The figures of what has finished."""

    @abstractmethod
    def running_lead(self) -> tuple[str, Estimate]:
        """For the progress line: what is being measured, and where it stands."""

    def add(self, task: Task, outcome: Outcome) -> None:
        for pair, tally in zip(task.pairs, outcome.tallies, strict=True):
            if self.tallies.setdefault(pair, tally) is not tally:
                self.tallies[pair].add(tally)
            faults = zip(pair, self.tallies[pair].faults, strict=True)
            self.retired |= {index for index, each in faults if each.is_retired}

    @property
    def deals_finished(self) -> int:
        return min((tally.moments.deals for tally in self.tallies.values()), default=0)

    @property
    def is_decided(self) -> bool:
        """Whether the run can end before its last task."""
        return False

    def files_in_use(self) -> list[str | Path]:
        """What the run may read or keep, and so no output may replace."""
        specs = (each.source for each in self.job.entrants if isinstance(each.source, AgentSpec))
        return [path for spec in specs for path in spec.files]

    def close(self) -> None:
        """Is called however the run ends."""

    def finish(self, on_progress: Progress | None = None, ranks: int = 1) -> Result:
        """Play the run, as rank 0 if there are more `ranks`. The others call `assist`."""
        stop: RunFailed | RunInterrupted | None = None
        with stop_requests() as request:
            try:
                with closing(self), ExitStack() as stack:
                    for task, outcome in self._play(request.check, ranks, stack):
                        self.add(task, outcome)
                        if on_progress:
                            on_progress(self.deals_finished, self.job.deals)
                        if self.is_decided:
                            break
            except RunFailed as failure:
                stop = failure
            except MemoryError:
                stop = RunFailed(OUT_OF_MEMORY)
            except KeyboardInterrupt:
                stop = RunInterrupted("Interrupted.")
        result = self.result(str(stop) if stop else None)
        if stop:
            stop.result = result
            raise stop
        assert result is not None
        return result

    def assist(self, rank: int) -> None:
        """Play tasks for rank 0, which reports."""
        with stop_requests() as request, ExitStack() as stack:
            lane = stack.enter_context(lane_on_this_machine(self._referee(request.check, stack)))
            Ranks(self.job, rank, request.check).serve(rank, lane)

    def _referee(self, check_stop: Callable[[], None], stack: ExitStack) -> Referee:
        if any(entrant.is_outside for entrant in self.job.entrants):
            stack.enter_context(restoring_generators())
        referee = stack.enter_context(closing(Referee(self.job, check_stop)))
        referee.warm_up()  # Also for workers: on a first run they find the kernels compiled.
        return referee

    def _play(
        self, check_stop: Callable[[], None], ranks: int, stack: ExitStack
    ) -> Iterator[tuple[Task, Outcome]]:
        """Each task with its outcome, in order."""
        others: list[Lane] = []
        if ranks > 1:
            others = stack.enter_context(Ranks(self.job, 0, check_stop).lanes(ranks))
        referee = self._referee(check_stop, stack)
        tasks = map(self._with_retirements, self.tasks(referee))
        pool = Pool([stack.enter_context(lane_on_this_machine(referee)), *others])
        referees = ranks * self.job.workers
        most_sent = TASKS_AHEAD * referees if referees > 1 else 1
        sent: deque[Task] = deque()
        while True:
            for task in islice(tasks, most_sent - len(sent)):
                pool.send(task)
                sent.append(task)
            if not sent:
                return
            check_stop()
            task, outcome = sent.popleft(), pool.receive()
            # A task that was sent before its bot retired is played again, as one referee would.
            if (current := self._with_retirements(task)) != task:
                referee.end_instances()
                outcome = referee.play(current)
            yield task, outcome

    def _with_retirements(self, task: Task) -> Task:
        playing = frozenset(index for pair in task.pairs for index in pair)
        return task._replace(retired=playing & self.retired)

    def _tasks_of(self, pairs: tuple[Pair, ...], referee: Referee) -> Iterator[Task]:
        """For pairs that between them hold all the entrants: a task for each batch."""
        is_single = [*map(referee.takes_one_deal_at_a_time, range(len(self.job.entrants)))]
        return (Task(pairs, deals) for deals in self.job.batches(any(is_single)))


def check_names(entries: Iterable[Entry], names: Iterable[str | None]) -> None:
    seen: dict[str, Entry] = {}
    for entry, name in zip(entries, names, strict=True):
        if name is not None and (first := seen.setdefault(name, entry)) is not entry:
            both = f", for {first.agent} and {entry.agent}" if first.agent != entry.agent else ""
            raise BadInput(
                f"The agent {quote(name)} is named twice{both}. Rename one, or write NAME=AGENT."
            )


def plan_job(agents: Sequence[AgentLike], rules: RulesLike, options: RunOptions) -> Job:
    """The job of an evaluation or a comparison, in which an agent may meet itself."""
    entries = [read_entry(agent) for agent in agents]
    distinct = [entry for place, entry in enumerate(entries) if entry not in entries[:place]]
    check_names(distinct, [entry.label for entry in distinct])
    return Job.plan(entries, rules, options)


def evaluate(
    a: AgentLike,
    b: AgentLike,
    rules: RulesLike = DEFAULT_RULES,
    *,
    record: str | Path | None = None,
    on_progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Evaluation:
    """Play `a` against `b`, each a name or an agent object. The options are `kafa eval`'s.

    Copies of an object play in this process, unless `workers`, `move_timeout` or `isolate` is
    given. `RunFailed` and `RunInterrupted` carry what finished.
    """
    return EvaluationRun.plan([a, b], rules, record=record, **options).finish(on_progress)


class EvaluationRun(Run[Evaluation]):
    PAIR = (0, 1)

    def __init__(self, job: Job, record: Path | None = None) -> None:
        super().__init__(replace(job, is_recorded=record is not None))
        self._record, self._closing = record, ExitStack()
        self._file: Any = None

    @classmethod
    def plan(
        cls,
        agents: Sequence[AgentLike],
        rules: RulesLike = DEFAULT_RULES,
        *,
        record: str | Path | None = None,
        **options: Unpack[RunOptions],
    ) -> "EvaluationRun":
        run = cls(plan_job(agents, rules, options), None if record is None else Path(record))
        rules_file = rules if isinstance(rules, str | Path) else None
        check_outputs([record], [rules_file, *run.files_in_use()])
        return run

    def tasks(self, referee: Referee) -> Iterator[Task]:
        return self._tasks_of((self.PAIR,), referee)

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
        return "margin", Estimates(self.tallies[self.PAIR].moments, self.job.format.rules).margin()

    def result(self, stopped: str | None = None) -> Evaluation | None:
        if not self.tallies:
            return None
        setup = Setup.of(self.job, self.deals_finished, stopped)
        return Evaluation.of(self.job, self.PAIR, self.tallies[self.PAIR], setup)
