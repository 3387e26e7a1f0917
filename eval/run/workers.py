"""Worker processes. They add speed, and let a run survive an agent that hangs or crashes.

A worker is a new interpreter that never imports the caller's script, so that script needs no
`__main__` guard, as it would with `multiprocessing`.
"""

import gc
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from dataclasses import replace
from enum import Enum
from itertools import cycle, islice
from pathlib import Path
from queue import Empty, Queue
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NoReturn

from kafa.configs.errors import BadInput
from kafa.eval.run.failures import OUT_OF_MEMORY, SECONDS_TO_CLOSE, MoveNote, RunFailed
from kafa.eval.run.host import Host
from kafa.eval.run.jobs import Job, Share, Sums

POLL_SECONDS = 0.02
BATCHES_AHEAD = 4
"""How far one process may run ahead of the batch that is awaited, which bounds memory."""
_GOODBYE = b"."

_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from kafa.eval.run.workers import serve; serve()"
)
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}


class _Word(Enum):
    """What a worker says besides its sums and its failure."""

    CLOSED = "The agents of the last batch are closed."
    DONE = "Its share has no more batches."


def play_in_workers(
    job: Job, share: Share, workers: int, check_stop: Callable[[], None]
) -> Generator[Sums, None, None]:
    """The share's batches, in order. Closing the iterator ends every process that it began."""
    job = replace(job, entrants=tuple(entrant.packed() for entrant in job.entrants))
    workers = len(list(islice(job.batches(share), workers)))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        crew: list[_Worker] = []
        stack.callback(_dismiss, crew)
        crew.extend(_Worker(job, folder / str(place)) for place in range(workers))
        for place, worker in enumerate(crew):
            worker.assign(share.part(place, workers))
        for worker in cycle(crew):
            if not isinstance(sums := worker.receive(check_stop), Sums):
                return
            try:
                worker.receive(check_stop)
            except (RunFailed, KeyboardInterrupt):
                yield sums  # Its moves were all made, whatever became of closing its agents.
                raise
            yield sums


class _Worker:
    def __init__(self, job: Job, note_path: Path) -> None:
        self._job, self._note_path, self._note = job, note_path, MoveNote(job, note_path)
        self._messages: Queue[Sums | _Word | str | None] = Queue(2 * BATCHES_AHEAD)
        # A session of its own keeps Ctrl-C away, and holds all that the worker starts.
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_ENVIRONMENT | os.environ,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def assign(self, share: Share) -> None:
        with suppress(OSError):  # `receive` reports a worker that is already dead.
            pickle.dump(sys.path, self.process.stdin)
            pickle.dump((self._job, share, self._note_path), self.process.stdin)
            self.process.stdin.flush()

    def _read(self) -> None:
        with self.process.stdout as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._messages.put(pickle.load(pipe))
        self._messages.put(None)

    def receive(self, check_stop: Callable[[], None]) -> Sums | _Word:
        while True:
            check_stop()
            try:
                message = self._messages.get(timeout=POLL_SECONDS)
            except Empty:
                if self.process.poll() is not None:
                    _kill_group(self.process)  # What it forked may be holding the pipe open.
                elif self._note.is_overdue:
                    raise self._note.timeout() from None
                continue
            if isinstance(message, Sums | _Word):
                return message
            raise RunFailed(message) if message else self._note.failure(self._how_it_ended())

    def _how_it_ended(self) -> str:
        status = self.process.wait()
        if status < 0:
            return f"Its process was ended by signal {-status} ({signal.strsignal(-status)})."
        return f"Its process exited with status {status}."

    def finish(self, deadline: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(deadline - time.monotonic(), 0))
        _kill_group(self.process)
        self.process.wait()
        # Unblock the reader, so that it ends and lets go of the pipe.
        for _ in range(round(SECONDS_TO_CLOSE / POLL_SECONDS)):
            if self._reader.is_alive():
                with suppress(Empty):
                    self._messages.get(timeout=POLL_SECONDS)


def _dismiss(crew: list[_Worker]) -> None:
    for worker in crew:
        with suppress(OSError), worker.process.stdin as lifeline:
            lifeline.write(_GOODBYE)
    deadline = time.monotonic() + SECONDS_TO_CLOSE
    for worker in crew:
        worker.finish(deadline)


def _kill_group(process: Any) -> None:
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()


class _Dismissed(BaseException):
    """Unwinds a worker through its agents' `close`. `except Exception` does not catch it."""


def serve() -> None:
    """The worker's side: play the assigned share, and send back each batch's sums."""
    # Agents get neither pipe: what they print goes to standard error.
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    job, share, note_path = pickle.load(sys.stdin.buffer)
    lifeline, is_orphaned = os.dup(0), threading.Event()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    logging.getLogger("kafa").addHandler(logging.NullHandler())  # The parent gives the notices.
    signal.signal(signal.SIGTERM, _unwind)
    watcher = threading.Thread(target=_leave_with_parent, args=[lifeline, is_orphaned], daemon=True)
    with suppress(_Dismissed):
        watcher.start()
        with suppress(BrokenPipeError):
            _send_batches(Host(job, MoveNote(job, note_path), owns_process=True), share, results)
        while True:  # On Windows, no signal ends a longer wait.
            time.sleep(POLL_SECONDS)
    if is_orphaned.is_set() or not job.has_outside_agents:
        _end_session()
    # An ordinary exit flushes the agents' files, and the parent then ends what they started.


def _send_batches(host: Host, share: Share, results: BinaryIO) -> None:
    def send(message: Sums | _Word | str) -> None:
        pickle.dump(message, results)
        results.flush()

    host.before_closing = send
    try:
        host.warm_up()
        gc.freeze()  # Collecting numba's objects would take a third of a second at exit.
        for _ in host.play(share):
            send(_Word.CLOSED)
        send(_Word.DONE)
    except BadInput as error:
        send(str(error))
    except MemoryError:
        send(OUT_OF_MEMORY)


def _unwind(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise _Dismissed


def _leave_with_parent(lifeline: int, is_orphaned: threading.Event) -> None:
    """The parent says goodbye on this pipe. If it is killed, the pipe just closes."""
    if os.read(lifeline, 1) != _GOODBYE:
        is_orphaned.set()
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:  # On Windows, `os.kill` would end the process without running the handler.
        signal.raise_signal(signal.SIGTERM)
    time.sleep(SECONDS_TO_CLOSE)
    _end_session()


def _end_session() -> NoReturn:
    """End this process with all that it started, whatever threads an agent has left running."""
    with suppress(OSError):
        sys.stderr.flush()
    if hasattr(os, "killpg"):
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)
