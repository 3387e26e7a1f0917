"""Shares a job's batches among the processes that `torchrun` starts, on any number of machines.

Results travel through torch's key-value store. Unlike a collective, that lets each rank go at
its own pace, and lets rank 0 stop waiting when it is interrupted.
"""

import os
import pickle
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from itertools import count

from kafa.configs.errors import BadInput
from kafa.eval.run.failures import RunFailed
from kafa.eval.run.jobs import Job, Share, Sums
from kafa.eval.run.workers import BATCHES_AHEAD, POLL_SECONDS

_PART_BYTES = 4 << 20  # The store refuses much larger values.
_STOP = "stop"


class Ranks:
    def __init__(self, job: Job, share: Share, check_stop: Callable[[], None]) -> None:
        distributed = import_module("torch.distributed")

        self._job, self._share, self._check_stop = job, share, check_stop
        self._network_error = distributed.DistError
        try:
            store, _, _ = next(distributed.rendezvous("env://"))
        except (self._network_error, ValueError) as error:
            raise BadInput(f"Rank {share.start} cannot reach the other ranks: {error}") from None
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        self._store = distributed.PrefixStore(f"kafa/{attempt}", store)
        # Paths may differ between machines; what is in the files may not.
        entrants = [
            replace(each, source=b"", name=each.sha256 or each.name) for each in job.entrants
        ]
        self._fingerprint = repr(replace(job, entrants=tuple(entrants)))

    def gather(self, own_batches: Iterator[Sums]) -> Generator[Sums, None, None]:
        """On rank 0: every rank's batches, in order."""
        try:
            missing = self._job.deals
            for number in count():
                sums = self._receive(number) if number % self._share.step else next(own_batches)
                missing -= sums.deals
                yield sums
                if not missing:
                    return
        except self._network_error as error:
            raise RunFailed(f"The connection to the other ranks was lost: {error}") from None
        finally:
            with suppress(self._network_error):
                self._store.set(_STOP, "")

    def deliver(self, own_batches: Iterator[Sums]) -> None:
        """On the other ranks: send each batch, or the failure that ends them, to rank 0."""
        number, step = self._share
        with suppress(self._network_error):  # Rank 0 has gone, and says why.
            try:
                for sums in own_batches:
                    self._send(number, sums)
                    number += step
                    while self._is_waiting(number - BATCHES_AHEAD * step):
                        self._pause()
                    if self._store.check([_STOP]):
                        return
            except BadInput as error:
                self._send(number, str(error))

    def _is_waiting(self, number: int) -> bool:
        return self._store.check([str(number)]) and not self._store.check([_STOP])

    def _send(self, number: int, message: Sums | str) -> None:
        data = pickle.dumps((self._fingerprint, message))
        starts = range(0, len(data), _PART_BYTES)
        for part, start in enumerate(starts):
            self._store.set(f"{number}/{part}", data[start : start + _PART_BYTES])
        self._store.set(str(number), str(len(starts)))

    def _receive(self, number: int) -> Sums:
        while not self._store.check([str(number)]):
            self._pause()
        parts = [f"{number}/{part}" for part in range(int(self._store.get(str(number))))]
        fingerprint, message = pickle.loads(b"".join(map(self._store.get, parts)))
        for key in (*parts, str(number)):
            self._store.delete_key(key)
        if fingerprint != self._fingerprint:
            raise RunFailed(
                f"Rank {number % self._share.step} has other options or other agent files than "
                "rank 0. Run the same command on every machine."
            )
        if not isinstance(message, Sums):
            raise RunFailed(message)
        return message

    def _pause(self) -> None:
        self._check_stop()
        time.sleep(POLL_SECONDS / 4)
