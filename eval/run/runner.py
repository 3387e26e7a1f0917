"""Runs a job to its end, or to a failure or Ctrl-C, and keeps whatever finished."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

from kafa.configs.files import atomic_file
from kafa.configs.signals import stop_requests
from kafa.envs.protocols import Agent
from kafa.eval.comparison.results import Comparison
from kafa.eval.results import Evaluation, Tournament
from kafa.eval.run.failures import OUT_OF_MEMORY, MoveNote, RunFailed, RunInterrupted
from kafa.eval.run.host import Host
from kafa.eval.run.jobs import Job, Share, Sums
from kafa.eval.run.torchrun import Ranks
from kafa.eval.run.workers import play_in_workers

Result = TypeVar("Result", Evaluation, Tournament, Comparison)
Progress = Callable[[int, int], None]
"""Is told the number of deals finished and the number asked for."""


@dataclass
class Run(Generic[Result]):
    job: Job
    loaded: dict[int, Agent]
    """Kafa's own agents, by entrant."""
    workers: int
    summarise: Callable[[Job, Sums, str | None], Result]
    record: Path | None = None
    is_enough: Callable[[Job, Sums], bool] | None = None
    """Is asked after each batch whether the run can end there."""

    def finish(self, on_progress: Progress | None = None, share: Share | None = None) -> Result:
        """Play all deals, with other ranks' help if `share` is only a part of them."""
        total: Sums | None = None
        stop: RunFailed | RunInterrupted | None = None
        with stop_requests() as request, ExitStack() as stack:
            try:
                batches = self._all_batches(share or Share(), request.check, stack)
                if self.record:
                    batches = stack.enter_context(closing(_recorded(batches, self.record)))
                for sums in batches:
                    if total is None:
                        total = sums
                    else:
                        total.add(sums)
                    if on_progress:
                        on_progress(total.deals, self.job.deals)
                    if self.is_enough and self.is_enough(self.job, total):
                        break
            except RunFailed as failure:
                stop = failure
            except MemoryError:
                stop = RunFailed(OUT_OF_MEMORY)
            except KeyboardInterrupt:
                stop = RunInterrupted("Interrupted.")
        if stop is None:
            assert total is not None
            return self.summarise(self.job, total, None)
        stop.result = self.summarise(self.job, total, str(stop)) if total else None
        raise stop

    def assist(self, share: Share) -> None:
        """Play a rank's share for rank 0, which reports."""
        with stop_requests() as request, ExitStack() as stack:
            batches = self._own_batches(share, request.check, stack)
            Ranks(self.job, share, request.check).deliver(batches)

    def _all_batches(
        self, share: Share, check_stop: Callable[[], None], stack: ExitStack
    ) -> Iterator[Sums]:
        batches = self._own_batches(share, check_stop, stack)
        if share.step == 1:
            return batches
        return stack.enter_context(closing(Ranks(self.job, share, check_stop).gather(batches)))

    def _own_batches(
        self, share: Share, check_stop: Callable[[], None], stack: ExitStack
    ) -> Iterator[Sums]:
        host = Host(self.job, MoveNote(self.job), check_stop, batched_agents=self.loaded)
        host.warm_up()  # Also for workers: on a first run they find the kernels compiled.
        if self._needs_workers():
            batches = play_in_workers(self.job, share, self.workers, check_stop)
        else:
            batches = host.play(share)
        return stack.enter_context(closing(batches))

    def _needs_workers(self) -> bool:
        """Outside agents play at arm's length, unless that would mean copying a user's object."""
        job = self.job
        if self.workers > 1 or not job.has_outside_agents:
            return self.workers > 1
        has_objects = any(entrant.is_object for entrant in job.entrants)
        return not has_objects or job.move_timeout is not None or job.isolate


def _recorded(batches: Iterator[Sums], path: Path) -> Generator[Sums, None, None]:
    """The same batches, whose hands are kept at `path` however the run ends."""
    first = next(batches)  # A run that has nothing to show replaces no file.
    stop: BaseException | None = None
    try:
        with atomic_file(path) as file:
            try:
                for sums in chain([first], batches):
                    file.write(sums.records)
                    yield sums
            except (RunFailed, MemoryError, KeyboardInterrupt, GeneratorExit) as reason:
                stop = reason
    except OSError as error:
        raise RunFailed(f"Cannot write {path}: {error.strerror}.") from None
    if stop:
        raise stop
