"""Child processes that never outlive kafa: `Process` for a command, `Worker` for a function.

A child's own children end with it, even after `kill -9`, unless one makes itself a daemon. Ctrl-C
does not reach them: the parent decides when its children stop.
"""

import gc
import math
import os
import pickle
import shlex
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, Self, TypeAlias, cast

from kafa.configs.errors import BadInput

MAX_WORKERS = 256

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 1.0
_CHUNK_BYTES = 1 << 16
_MOST_UNREAD_CHUNKS = 256
_LENGTH_BYTES = 8
_GREETING = b"\0kafa worker\0"
_WORKER_MAIN = (
    "import sys; sys.path[:] = sys.argv[1:]; import kafa.configs.processes as p; p._serve()"
)

Child: TypeAlias = "subprocess.Popen[bytes]"


def command_line(words: Sequence[str]) -> str:
    """For a user to type into this system's shell."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def collect_garbage_rarely() -> None:
    """For kafa's own processes. At Python's pace, collecting takes a tenth of their start."""
    gc.set_threshold(20_000)


class ProcessEnded(EOFError):
    """The child has gone. The message is a verb phrase, such as "exited with status 3"."""


class Process:
    """A command with pipes to its standard input and output. It shares our standard error."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        folder: Path | None = None,
    ) -> None:
        """`environment` is added to ours. Raises `OSError` if the command cannot be run."""
        pipe, env = subprocess.PIPE, {**os.environ, **(environment or {})}
        start: Any = partial(subprocess.Popen, command, 0, None, pipe, pipe, cwd=folder, env=env)
        self._chunks: SimpleQueue[bytes] = SimpleQueue()
        self._closing = threading.Event()
        with ExitStack() as cleanup:
            self._child = _start_tree(start, cleanup)
            self._input = cleanup.enter_context(cast(IO[bytes], self._child.stdin))
            cleanup.callback(self._closing.set)
            # Windows can neither time nor interrupt a wait on a pipe, so a thread does the waiting.
            reading = (self._child.stdout, self._chunks, self._closing)
            threading.Thread(target=_read_chunks, args=reading, daemon=True).start()
            self._end = weakref.finalize(self, _clean_up, cleanup.pop_all(), os.getpid())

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
        data = self._next_chunk(deadline)
        while data is None:
            if self._child.poll() is not None:  # A grandchild may hold the pipe open.
                data = self._next_chunk(math.inf) or b""
            elif time.monotonic() >= deadline:
                raise TimeoutError
            else:
                if check:
                    check()
                data = self._next_chunk(deadline)
        if not data:
            self._chunks.put(data)  # For the next call.
            raise self._ended()
        return data

    def terminate(self) -> None:
        """Send SIGTERM, for a child that is busy and can wind up before `close` ends it.

        Windows has no such request, and ends the child at once.
        """
        self._child.terminate()

    def close(self, patience: float = 0.0) -> None:
        """Close the child's input, give it `patience` seconds to exit, and kill its tree."""
        try:
            self._closing.set()
            self._input.close()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(patience)
        finally:
            self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next_chunk(self, deadline: float) -> bytes | None:
        try:
            return self._chunks.get(timeout=max(min(deadline - time.monotonic(), _POLL_SECONDS), 0))
        except Empty:
            return None

    def _ended(self) -> ProcessEnded:
        try:
            status = self._child.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return ProcessEnded("closed its output")
        if status < 0:
            return ProcessEnded(f"was ended by signal {-status}")
        return ProcessEnded(f"exited with status {status}")


def _read_chunks(output: IO[bytes], chunks: SimpleQueue[bytes], closing: threading.Event) -> None:
    """The last chunk is empty. A child that prints without end is made to wait."""
    with output, suppress(OSError):
        while data := output.read(_CHUNK_BYTES):
            if not closing.is_set():
                chunks.put(data)
            while chunks.qsize() > _MOST_UNREAD_CHUNKS and not closing.wait(_POLL_SECONDS):
                pass
    chunks.put(b"")


def _clean_up(cleanup: ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # A forked copy of kafa must leave the original's children alone.
        cleanup.close()


if sys.platform == "win32":
    import ctypes

    def _start_tree(start: Callable[..., Child], cleanup: ExitStack) -> Child:
        """Start the child in a job object, which Windows kills when kafa's handle to it closes."""
        kernel, handle = ctypes.WinDLL("kernel32", use_last_error=True), ctypes.c_void_p
        kernel.CreateJobObjectW.restype = handle
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
        limits[4] = 0x2000  # JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        # Suspended, so that it starts nothing before it is in the job.
        child = start(creationflags=subprocess.CREATE_NEW_PROCESS_GROUP | 0x4)
        cleanup.callback(child.wait)
        cleanup.callback(child.kill)
        job, process = handle(kernel.CreateJobObjectW(None, None)), handle(vars(child)["_handle"])
        cleanup.callback(kernel.CloseHandle, job)
        if not (
            kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
            and kernel.AssignProcessToJobObject(job, process)
        ):
            raise ctypes.WinError(ctypes.get_last_error())
        ctypes.WinDLL("ntdll").NtResumeProcess(process)
        return child

else:

    def _start_tree(start: Callable[..., Child], cleanup: ExitStack) -> Child:
        """Start the child in a process group, beside a shell that waits on a pipe from kafa.

        The shell kills the group when the pipe closes, which it does however kafa dies.
        """
        script = ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"]
        keeper = cleanup.enter_context(
            subprocess.Popen(script, 0, None, subprocess.PIPE, subprocess.DEVNULL, process_group=0)
        )
        child = start(process_group=keeper.pid)
        cleanup.callback(child.wait)
        cleanup.callback(child.kill)
        cleanup.callback(_kill_group, keeper.pid)
        return child

    def _kill_group(group: int) -> None:
        # The keeper is not yet reaped, so its id cannot have passed to another group.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


class Worker(Process):
    """Runs `function(parent, *arguments)` in a new interpreter, where `parent` is a `Parent`.

    The function, its arguments and all messages are pickled. Unlike `multiprocessing`, a worker
    never imports the caller's script, so that needs no `__main__` guard. What the worker prints
    goes to standard error. Its numeric libraries use one thread, unless OMP_NUM_THREADS is set.
    """

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        if getattr(sys, "frozen", False):  # Its executable would run the whole app again.
            raise BadInput("A frozen app has no Python to start workers with.")
        task = _frame((function, arguments))
        defaults = {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
        super().__init__(
            [sys.executable, "-P", "-c", _WORKER_MAIN, *map(os.path.abspath, sys.path)],
            {name: os.environ.get(name, value) for name, value in defaults.items()},
        )
        self._received, self._has_greeted = bytearray(), False
        self.write(task)

    def send(self, message: object) -> None:
        self.write(_frame(message))

    def receive(self, timeout: float | None = None, check: Callable[[], None] | None = None) -> Any:
        """The worker's next message. Raises as `read` does, and can then be called again."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        received = self._received
        while not self._has_greeted:
            received += self.read(deadline, check)
            # Before its greeting comes what Python printed as it started, as `sitecustomize` may.
            printed, greeting, rest = received.partition(_GREETING)
            if greeting:
                sys.stderr.write(printed.decode(errors="replace"))
                received[:], self._has_greeted = rest, True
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
        self._output.write(_GREETING)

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
    collect_garbage_rarely()
    parent = Parent()
    with suppress(EOFError, BrokenPipeError):
        function, arguments = parent.receive()
        gc.freeze()  # Collecting numba's objects would take a third of a second at exit.
        function(parent, *arguments)
