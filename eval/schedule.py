"""Step 1 of a bot's move: schedule the deals, and keep whatever finishes.

A `Run` cuts its deals into tasks, hands those to referees, and adds up their outcomes in order.
`evaluate`, `compare` and `run_tournament` each subclass it, to say who meets whom.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Generic, TypeVar

from kafa.configs.signals import stop_requests
from kafa.eval.bots import restoring_generators
from kafa.eval.job import Job, Lineup
from kafa.eval.referee import Outcome, Referee, Task
from kafa.eval.results import (
    OUT_OF_MEMORY,
    Comparison,
    Evaluation,
    RunFailed,
    RunInterrupted,
    Tournament,
)
from kafa.eval.statistics import Estimate
from kafa.eval.tally import Tally
from kafa.eval.workers import Ranks, Submit, Wait, in_turn, on_this_machine

TASKS_AHEAD = 4
"""How many tasks a referee may have in hand, which bounds memory."""

Result = TypeVar("Result", Evaluation, Comparison, Tournament)
Progress = Callable[[int, int], None]
"""Is told the number of deals finished and the number asked for."""


class Run(ABC, Generic[Result]):
    def __init__(self, job: Job) -> None:
        self.job = job
        self.lineups: list[Lineup] = []
        self.tallies: dict[Lineup, Tally] = {}
        self.retired: set[int] = set()
        self.outputs: list[str | Path] = []
        """The files that its command will write."""

    def tasks(self, referee: Referee) -> Iterator[Task]:
        """All that there is to play, in order: by default, each batch in all the lineups."""
        is_single = [*map(referee.takes_one_deal_at_a_time, range(len(self.job.entrants)))]
        return (Task(tuple(self.lineups), deals) for deals in self.job.batches(any(is_single)))

    @abstractmethod
    def result(self, stopped: str | None = None) -> Result | None:
        """The figures of what has finished."""

    @abstractmethod
    def running_lead(self) -> tuple[str, Estimate]:
        """For the progress line: what is being measured, and where it stands."""

    def add(self, task: Task, outcome: Outcome) -> None:
        for lineup, tally in zip(task.lineups, outcome.tallies, strict=True):
            if (total := self.tallies.setdefault(lineup, tally)) is not tally:
                total.add(tally)
            self.retired |= {side.entrant for side in total.sides if side.faults.is_retired}

    @property
    def deals_finished(self) -> int:
        return min((tally.moments.deals for tally in self.tallies.values()), default=0)

    @property
    def is_decided(self) -> bool:
        """Whether the run can end before its last task."""
        return False

    def files_in_use(self) -> list[str | Path]:
        """What the run may read or keep, and so no output may replace."""
        return [path for entrant in self.job.entrants for path in entrant.files]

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
            ranks = Ranks(self.job, rank, request.check)
            referee = _open_referee(ranks.job, request.check, stack)
            ranks.serve(stack.enter_context(on_this_machine(referee)))

    def _play(
        self, check_stop: Callable[[], None], ranks: int, stack: ExitStack
    ) -> Iterator[tuple[Task, Outcome]]:
        """Each task with its outcome, in order."""
        others: list[Submit] = []
        if ranks > 1:
            others = stack.enter_context(Ranks(self.job, 0, check_stop).others(ranks))
        referee = _open_referee(self.job, check_stop, stack)
        tasks = map(self._with_retirements, self.tasks(referee))
        submit = in_turn([stack.enter_context(on_this_machine(referee)), *others])
        referees = ranks * self.job.workers
        most_sent = TASKS_AHEAD * referees if referees > 1 else 1
        sent: deque[tuple[Task, Wait]] = deque()
        while True:
            sent.extend([(task, submit(task)) for task in islice(tasks, most_sent - len(sent))])
            if not sent:
                return
            check_stop()
            task, wait = sent.popleft()
            outcome = wait()
            # A task that was sent before its bot retired is played again, as one referee would.
            if (current := self._with_retirements(task)) != task:
                referee.end_instances()
                outcome = referee.play(current)
            yield task, outcome

    def _with_retirements(self, task: Task) -> Task:
        return task._replace(retired=task.entrants & self.retired)


def _open_referee(job: Job, check_stop: Callable[[], None], stack: ExitStack) -> Referee:
    if any(entrant.is_outside for entrant in job.entrants):
        stack.enter_context(restoring_generators())
    referee = stack.enter_context(closing(Referee(job, check_stop)))
    referee.warm_up()  # Also for workers: on a first run they find the kernels compiled.
    return referee
