"""Spreads a run's tasks over referees: in this process, in workers, and on torchrun's ranks.

Each is a lane, which is sent tasks and gives their outcomes back in the same order. A `Pool` of
lanes is a lane too, so a run gets its outcomes in order however many referees there are.
"""

import logging
import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from itertools import count, cycle
from typing import Any, Protocol

from kafa.configs.errors import BadInput
from kafa.configs.processes import Parent, ProcessEnded, Worker
from kafa.configs.signals import stop_requests
from kafa.eval.job import Job
from kafa.eval.referee import Outcome, Referee, Task
from kafa.eval.results import OUT_OF_MEMORY, RunFailed

TASKS_AHEAD = 4
"""How many tasks a referee may have in hand, which bounds memory."""
SECONDS_TO_FINISH = 10.0
"""How long a worker has to close its bots."""

_POLL_SECONDS = 0.005
_PART_BYTES = 4 << 20  # Torch's store refuses much larger values.
_STOP = "stop"


class Lane(Protocol):
    def send(self, task: Task) -> None: ...

    def receive(self) -> Outcome:
        """The outcome of the oldest task. Raises `RunFailed` if that failed."""


class Pool:
    """Deals tasks to its lanes in turn."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self._to_send, self._to_receive = cycle(lanes), cycle(lanes)

    def send(self, task: Task) -> None:
        next(self._to_send).send(task)

    def receive(self) -> Outcome:
        return next(self._to_receive).receive()


class LocalLane:
    """This process's referee, which plays a task when its outcome is asked for."""

    def __init__(self, referee: Referee) -> None:
        self._referee = referee
        self._tasks: deque[Task] = deque()

    def send(self, task: Task) -> None:
        self._tasks.append(task)

    def receive(self) -> Outcome:
        return self._referee.play(self._tasks.popleft())


@contextmanager
def lane_on_this_machine(referee: Referee) -> Iterator[Lane]:
    """The referee itself or, if its job has several workers, a pool of those."""
    job = referee.job
    if job.workers == 1:
        yield LocalLane(referee)
        return
    referee.close()  # The workers load the bots for themselves.
    job = replace(job, entrants=tuple(entrant.packed() for entrant in job.entrants))
    lanes = [WorkerLane(job, referee.check_stop) for _ in range(job.workers)]
    with ExitStack() as cleanup:
        for lane in lanes:
            cleanup.callback(lane.close)
        for lane in lanes:
            cleanup.callback(lane.interrupt)
        yield Pool(lanes)


class WorkerLane:
    """A referee in a worker process, which starts with its first task."""

    def __init__(self, job: Job, check_stop: Callable[[], None]) -> None:
        self._job, self._check_stop = job, check_stop
        self._worker: Worker | None = None
        self._tasks_in_hand = 0

    def send(self, task: Task) -> None:
        self._worker = self._worker or Worker(_serve, self._job)
        self._worker.send(task)
        self._tasks_in_hand += 1

    def receive(self) -> Outcome:
        assert self._worker is not None
        try:
            message = self._worker.receive(check=self._check_stop)
        except ProcessEnded as ending:
            self._check_stop()
            raise RunFailed(f"A worker {ending}.") from None
        self._tasks_in_hand -= 1
        return _outcome_in(message)

    def interrupt(self) -> None:
        if self._worker and self._tasks_in_hand:
            self._worker.terminate()

    def close(self) -> None:
        if self._worker:
            self._worker.close(SECONDS_TO_FINISH)


def _serve(parent: Parent, job: Job) -> None:
    """The main function of a `WorkerLane`'s process."""
    sender = ThreadPoolExecutor(1)  # So that play goes on while an outcome waits its turn.
    with (
        suppress(EOFError, KeyboardInterrupt),
        stop_requests() as request,
        closing(Referee(job, request.check)) as referee,
    ):
        try:
            with _without_notices():
                referee.warm_up()
            while True:
                sender.submit(parent.send, referee.play(parent.receive()))
        except (BadInput, MemoryError) as error:
            sender.submit(parent.send, _message_of(error))
            while True:
                parent.receive()
    os._exit(0)  # The sender may be stuck on an outcome that is no longer wanted.


@contextmanager
def _without_notices() -> Iterator[None]:
    """The first process has given the notices about the agents already."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _message_of(error: BadInput | MemoryError) -> str:
    return OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error)


def _outcome_in(message: Outcome | str) -> Outcome:
    if isinstance(message, str):
        raise RunFailed(message)
    return message


class Ranks:
    """The processes that `torchrun` starts, on any number of machines. Rank 0 runs the run.

    Messages travel through torch's key-value store. Unlike a collective, that lets each rank go
    at its own pace, and lets rank 0 stop waiting when it is interrupted.
    """

    def __init__(self, job: Job, rank: int, check_stop: Callable[[], None]) -> None:
        distributed = import_module("torch.distributed")
        self._check_stop, self._network_error = check_stop, distributed.DistError
        try:
            store, _, _ = next(distributed.rendezvous("env://"))
        except (self._network_error, ValueError) as error:
            raise BadInput(f"Rank {rank} cannot reach the other ranks: {error}") from None
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        self._store = distributed.PrefixStore(f"kafa/{attempt}", store)
        # Paths and workers may differ between machines; what is in the files may not.
        agents = [entrant.sha256 or entrant.name for entrant in job.entrants]
        self.fingerprint = repr((agents, replace(job, entrants=(), workers=1)))

    @contextmanager
    def lanes(self, size: int) -> Iterator[list[Lane]]:
        """On rank 0: a lane to each other rank. Leaving sends them home."""
        try:
            yield [RankLane(self, rank) for rank in range(1, size)]
        except self._network_error as error:
            raise RunFailed(f"The connection to the other ranks was lost: {error}") from None
        finally:
            with suppress(self._network_error):
                self._store.set(_STOP, "")

    def serve(self, rank: int, lane: Lane) -> None:
        """On any other rank: play rank 0's tasks in `lane`, until it has no more."""
        taken = given = 0
        with suppress(self._network_error):  # Rank 0 has gone, and says why.
            while not self._store.check([_STOP]):
                if self._store.check([f"task/{rank}/{taken}"]):
                    lane.send(self.take(f"task/{rank}/{taken}"))
                    taken += 1
                elif given == taken:
                    self._pause()
                else:
                    try:
                        message: Outcome | str = lane.receive()
                    except (BadInput, MemoryError) as error:
                        message = _message_of(error)
                    self.put(f"outcome/{rank}/{given}", (self.fingerprint, message))
                    if isinstance(message, str):
                        return
                    given += 1

    def put(self, key: str, message: object) -> None:
        data = pickle.dumps(message)
        starts = range(0, len(data), _PART_BYTES)
        for part, start in enumerate(starts):
            self._store.set(f"{key}/{part}", data[start : start + _PART_BYTES])
        self._store.set(key, str(len(starts)))

    def take(self, key: str) -> Any:
        """Wait for a message, and remove it from the store."""
        while not self._store.check([key]):
            self._pause()
        parts = [f"{key}/{part}" for part in range(int(self._store.get(key)))]
        message = pickle.loads(b"".join(map(self._store.get, parts)))
        for each in (*parts, key):
            self._store.delete_key(each)
        return message

    def _pause(self) -> None:
        self._check_stop()
        time.sleep(_POLL_SECONDS)


class RankLane:
    def __init__(self, ranks: Ranks, rank: int) -> None:
        self._ranks, self._rank, self._sent, self._received = ranks, rank, count(), count()

    def send(self, task: Task) -> None:
        self._ranks.put(f"task/{self._rank}/{next(self._sent)}", task)

    def receive(self) -> Outcome:
        fingerprint, message = self._ranks.take(f"outcome/{self._rank}/{next(self._received)}")
        if fingerprint != self._ranks.fingerprint:
            raise RunFailed(
                f"Rank {self._rank} has other options or other agent files than rank 0. "
                "Run the same command on every machine."
            )
        return _outcome_in(message)
