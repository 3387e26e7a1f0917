"""Child processes that never outlive kafa: `Process` for a command, `Worker` for a function.

Each child is put in a process group beside a keeper. The keeper waits on a pipe that only kafa
holds, and kills the group when that pipe closes, which it does even after `kill -9`. So the child's
own children end too, unless one makes itself a daemon by leaving the group. Ctrl-C does not reach
the group: the parent decides when its children stop.
"""

import gc
import math
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, Self, cast

MAX_WORKERS = 256

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 1.0
_CHUNK_BYTES = 1 << 16
_LENGTH_BYTES = 8
_POSIX_KEEPER = "trap '' HUP INT TERM; read line; kill -s KILL 0"
_WINDOWS_KEEPER = "import os, sys; sys.stdin.read(); os.system('taskkill /f /t /pid {} 2>nul')"
_WORKER_MAIN = (
    "import sys; sys.path[:] = sys.argv[1:]; import kafa.configs.processes as p; p._serve()"
)


class ProcessEnded(EOFError):
    """The child has gone. The message is a verb phrase, such as "exited with status 3"."""


class Process:
    """A command with pipes to its standard input and output. It shares our standard error."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None):
        """`environment` is added to ours. Raises `OSError` if the command cannot be run."""
        members: list[subprocess.Popen[bytes]] = []
        self._end = weakref.finalize(self, _end_group, members, os.getpid())
        pipe, null = subprocess.PIPE, subprocess.DEVNULL

        def start(arguments: Sequence[str], output: int, **group: Any) -> None:
            env = {**os.environ, **(environment or {})}
            members.append(subprocess.Popen(arguments, 0, None, pipe, output, env=env, **group))

        try:
            if sys.platform == "win32":
                flags = subprocess.CREATE_NEW_PROCESS_GROUP
                start(command, pipe, creationflags=flags)
                keeper = [sys.executable, "-I", "-c", _WINDOWS_KEEPER.format(members[0].pid)]
                start(keeper, null, creationflags=flags)
                members.reverse()
            else:
                start(["/bin/sh", "-c", _POSIX_KEEPER], null, process_group=0)
                start(command, pipe, process_group=members[0].pid)
        except BaseException:
            self._end()
            raise
        self._child = members[1]
        self._input = cast(IO[bytes], self._child.stdin)
        self._output = cast(IO[bytes], self._child.stdout)

    def write(self, data: bytes) -> None:
        """Write to the child's input. If it has gone, the next `read` says how."""
        unsent = memoryview(data)
        with suppress(OSError):
            while unsent:
                unsent = unsent[self._input.write(unsent) :]

    def read(self, deadline: float = math.inf, check: Callable[[], None] | None = None) -> bytes:
        """Wait for some output. Raises `ProcessEnded`, or `TimeoutError` at the `deadline`.

        The deadline is on `time.monotonic`'s clock. `check` is called while waiting, and may raise.
        """
        if sys.platform == "win32":  # It cannot poll a pipe, so a timer ends a late child.
            timer = threading.Timer(min(deadline - time.monotonic(), 1e6), self._child.kill)
            timer.daemon = True
            timer.start()
            data = self._output.read(_CHUNK_BYTES)
            timer.cancel()
            if not data and time.monotonic() >= deadline:
                raise TimeoutError
        else:
            poller = select.poll()
            poller.register(self._output, select.POLLIN)
            while not poller.poll(1000 * max(min(deadline - time.monotonic(), _POLL_SECONDS), 0)):
                # A grandchild may hold the pipe open after the child has gone.
                if self._child.poll() is not None and not poller.poll(0):
                    raise self._ended()
                if time.monotonic() >= deadline:
                    raise TimeoutError
                if check:
                    check()
            data = self._output.read(_CHUNK_BYTES)
        if not data:
            raise self._ended()
        return data

    def terminate(self) -> None:
        """Send SIGTERM, for a child that is busy and can wind up before `close` ends it."""
        self._child.terminate()

    def close(self, patience: float = 0.0) -> None:
        """Close the child's input, give it `patience` seconds to exit, and kill its group."""
        try:
            self._input.close()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(patience)
        finally:
            self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ended(self) -> ProcessEnded:
        try:
            status = self._child.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return ProcessEnded("closed its output")
        if status < 0:
            return ProcessEnded(f"was ended by signal {-status}")
        return ProcessEnded(f"exited with status {status}")


def _end_group(members: list["subprocess.Popen[bytes]"], owner: int) -> None:
    """`members` are the keeper and the child."""
    if os.getpid() != owner:  # A forked copy of kafa must leave the original's children alone.
        return
    if members and sys.platform != "win32":
        # The keeper is not yet reaped, so its id cannot have passed to another group.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(members[0].pid, signal.SIGKILL)
    for member in members:
        with member:  # Closes its pipes, which wakes a keeper, and reaps it.
            if member is not members[0]:
                member.kill()


class Worker(Process):
    """Runs `function(parent, *arguments)` in a new interpreter, where `parent` is a `Parent`.

    The function, its arguments and all messages are pickled. Unlike `multiprocessing`, a worker
    never imports the caller's script, so that needs no `__main__` guard. What the worker prints
    goes to standard error. Its numeric libraries use one thread, unless OMP_NUM_THREADS is set.
    """

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        task = _frame((function, arguments))
        defaults = {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
        super().__init__(
            [sys.executable, "-P", "-c", _WORKER_MAIN, *map(os.path.abspath, sys.path)],
            {name: os.environ.get(name, value) for name, value in defaults.items()},
        )
        self._received = bytearray()
        self.write(task)

    def send(self, message: object) -> None:
        self.write(_frame(message))

    def receive(self, timeout: float | None = None, check: Callable[[], None] | None = None) -> Any:
        """The worker's next message. Raises as `read` does, and can then be called again."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        received = self._received
        while len(received) < (end := _LENGTH_BYTES + int.from_bytes(received[:_LENGTH_BYTES])):
            received += self.read(deadline, check)
        message = received[_LENGTH_BYTES:end]
        del received[:end]
        return pickle.loads(message)


class Parent:
    """The worker's end of the pipes. `receive` raises `EOFError` once the parent closes it."""

    def __init__(self) -> None:
        # Take the pipes away from the standard streams, which users' code may read and write.
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def send(self, message: object) -> None:
        self._output.write(_frame(message))
        self._output.flush()

    def receive(self) -> Any:
        return pickle.loads(self._input.read(int.from_bytes(self._input.read(_LENGTH_BYTES))))


def _frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(_LENGTH_BYTES) + data


def _serve() -> None:
    """The main function of a worker."""
    del sys.argv[1:]
    parent = Parent()
    with suppress(EOFError, BrokenPipeError):
        function, arguments = parent.receive()
        gc.freeze()  # Collecting numba's objects would take a third of a second at exit.
        function(parent, *arguments)
