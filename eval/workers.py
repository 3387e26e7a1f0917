"""Referees in other processes: `--workers` on this machine, and torchrun's ranks on any.

The schedule sees each as a `Submit`: a function that takes a task, and gives back the function
that waits for its outcome. Outcomes must be waited for in the order of their tasks.
"""

import logging
import os
import pickle
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import count, cycle
from typing import Any, TypeAlias

from kafa.configs.errors import BadInput
from kafa.configs.processes import Parent, ProcessEnded, Worker
from kafa.configs.signals import stop_requests
from kafa.eval.job import Job
from kafa.eval.referee import Outcome, Referee, Task
from kafa.eval.results import OUT_OF_MEMORY, RunFailed

SECONDS_TO_FINISH = 10.0
"""How long a worker has to close its bots."""

_POLL_SECONDS = 0.005
_PART_BYTES = 4 << 20  # Torch's store refuses much larger values.
_STOP, _SEED = "stop", "seed"

Wait: TypeAlias = Callable[[], Outcome]
Submit: TypeAlias = Callable[[Task], Wait]


def in_turn(referees: Sequence[Submit]) -> Submit:
    turns = cycle(referees)
    return lambda task: next(turns)(task)


@contextmanager
def on_this_machine(referee: Referee) -> Iterator[Submit]:
    """The referee itself or, if its job has several workers, each of those in turn."""
    job = referee.job
    if job.workers == 1:
        yield lambda task: partial(referee.play, task)
        return
    referee.close()  # The workers load the bots for themselves.
    job = replace(job, entrants=tuple(entrant.packed() for entrant in job.entrants))
    workers: dict[int, Worker] = {}
    in_hand: Counter[Worker] = Counter()

    def submit(number: int, task: Task) -> Wait:
        if number not in workers:
            workers[number] = Worker(_serve, job)
        workers[number].send(task)
        in_hand[workers[number]] += 1
        return partial(wait, workers[number])

    def wait(worker: Worker) -> Outcome:
        try:
            message = worker.receive(check=referee.check_stop)
        except ProcessEnded as ending:
            referee.check_stop()
            raise RunFailed(f"A worker {ending}.") from None
        in_hand[worker] -= 1
        return _outcome_in(message)

    with ExitStack() as cleanup:
        try:
            yield in_turn([partial(submit, number) for number in range(job.workers)])
        finally:
            for worker in workers.values():
                cleanup.callback(worker.close, SECONDS_TO_FINISH)
                if in_hand[worker]:
                    worker.terminate()


def _serve(parent: Parent, job: Job) -> None:
    """The main function of a worker."""
    with (
        suppress(EOFError, KeyboardInterrupt),
        stop_requests() as request,
        closing(Referee(job, request.check)) as referee,
    ):
        try:
            logging.disable(logging.WARNING)  # The first process has given the agents' notices.
            referee.warm_up()
            logging.disable(logging.NOTSET)
            while True:
                parent.send(referee.play(parent.receive()))
        except (BadInput, MemoryError) as error:
            parent.send(_message_of(error))
            while True:
                parent.receive()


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
        self._rank, self._check_stop, self._network_error = rank, check_stop, distributed.DistError
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        try:
            store, _, _ = next(distributed.rendezvous("env://"))
            self._store = distributed.PrefixStore(f"kafa/{attempt}", store)
            if rank == 0:
                self._store.set(_SEED, str(job.format.seed))
            elif job.has_drawn_seed:
                job = job.with_seed(int(self._store.get(_SEED)))
        except (self._network_error, ValueError) as error:
            raise BadInput(f"Rank {rank} cannot reach the other ranks: {error}") from None
        self.job = job
        # Paths and workers may differ between machines; what is in the files may not.
        agents = [entrant.sha256 or entrant.name for entrant in job.entrants]
        self._fingerprint = repr((agents, replace(job, entrants=(), workers=1)))

    @contextmanager
    def others(self, size: int) -> Iterator[list[Submit]]:
        """On rank 0: each other rank. Leaving sends them home."""
        try:
            yield [partial(self._submit, rank, count()) for rank in range(1, size)]
        except self._network_error as error:
            raise RunFailed(f"The connection to the other ranks was lost: {error}") from None
        finally:
            with suppress(self._network_error):
                self._store.set(_STOP, "")
            # Without torchrun's agent this process hosts the store, and only freeing it closes
            # the port. A failure's traceback would keep it.
            del self._store

    def serve(self, submit: Submit) -> None:
        """On any other rank: play rank 0's tasks, until it has no more."""
        waits: deque[tuple[int, Wait]] = deque()
        message: Outcome | str | None = None
        number = 0
        with suppress(self._network_error):  # Rank 0 has gone, and says why.
            while not (isinstance(message, str) or self._store.check([_STOP])):
                if self._store.check([key := f"task/{self._rank}/{number}"]):
                    waits.append((number, submit(self._take(key))))
                    number += 1
                elif waits:
                    oldest, wait = waits.popleft()
                    try:
                        message = wait()
                    except (BadInput, MemoryError) as error:
                        message = _message_of(error)
                    self._put(f"outcome/{self._rank}/{oldest}", (self._fingerprint, message))
                else:
                    self._pause()

    def _submit(self, rank: int, numbers: Iterator[int], task: Task) -> Wait:
        self._put(f"task/{rank}/{(number := next(numbers))}", task)
        return partial(self._wait, rank, number)

    def _wait(self, rank: int, number: int) -> Outcome:
        fingerprint, message = self._take(f"outcome/{rank}/{number}")
        if fingerprint != self._fingerprint:
            raise RunFailed(
                f"Rank {rank} has other options or other agent files than rank 0. "
                "Run the same command on every machine."
            )
        return _outcome_in(message)

    def _put(self, key: str, message: object) -> None:
        data = pickle.dumps(message)
        starts = range(0, len(data), _PART_BYTES)
        for part, start in enumerate(starts):
            self._store.set(f"{key}/{part}", data[start : start + _PART_BYTES])
        self._store.set(key, str(len(starts)))

    def _take(self, key: str) -> Any:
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
