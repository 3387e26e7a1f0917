"""`exec:COMMAND`: a program in any language. A position goes in as a line, a card comes out."""

import contextlib
import json
import math
import os
import selectors
import shlex
import shutil
import signal
import subprocess
import time
import weakref
from typing import IO, Any, cast

from kafa.agents.base import ViewAgent, require_move
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import Card, parse_card
from kafa.envs.position import position_of
from kafa.envs.view import View

DEFAULT_MOVE_TIMEOUT = 60.0
START_SECONDS = 5.0
"""Added to the first move's time, for the program to start."""
EXIT_SECONDS = 1.0
"""How long a program has to finish by itself once its input is closed."""
MAX_ANSWER_BYTES = 4096

# Leads the program's process group. Its input is a pipe that only kafa holds and never writes
# to, so it ends the group however kafa dies, even by SIGKILL.
_KEEPER = ("/bin/sh", "-c", "read line; kill -s KILL 0")
_POLL_SECONDS = 0.1


class ProgramAgent(ViewAgent):
    """Starts the program at its first move, and keeps it running until `close()`.

    After a failure the program is ended, and the next move starts it afresh.
    """

    is_outside = True

    def __init__(self, command: str, move_timeout: float | None = DEFAULT_MOVE_TIMEOUT) -> None:
        self.arguments = _split_command(command)
        self.move_timeout = move_timeout
        """Seconds for one move; `None` waits for ever."""
        self._process: _Process | None = None

    def act(self, view: View) -> Card:
        require_move(view)
        seconds = math.inf if self.move_timeout is None else self.move_timeout
        deadline = time.monotonic() + seconds + (0 if self._process else START_SECONDS)
        self._process = self._process or _Process(self.arguments)
        try:
            return _read_card(self._process.ask(json.dumps(position_of(view)), deadline))
        except BaseException as error:
            self._stop(0)
            if isinstance(error, TimeoutError):
                raise BadInput(
                    f"The program gave no answer within the move timeout of {seconds:g} s. "
                    "It must end each answer with a newline and flush its output."
                ) from None
            raise

    def close(self) -> None:
        """Close the program's input, then end it and every process that it started."""
        self._stop(EXIT_SECONDS)

    def __enter__(self) -> "ProgramAgent":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts a program of its own."""
        return self.__dict__ | {"_process": None}

    def _stop(self, patience: float) -> None:
        process, self._process = self._process, None
        if process:
            process.stop(patience)


class _Process:
    """A running program, spoken to without ever blocking past a deadline."""

    def __init__(self, arguments: list[str]) -> None:
        pipe = subprocess.PIPE
        keeper = subprocess.Popen(_KEEPER, stdin=pipe, stdout=subprocess.DEVNULL, process_group=0)
        members = [keeper]
        self._end_group = weakref.finalize(self, _end_group, members, os.getpid())
        try:
            self._program = subprocess.Popen(
                arguments, stdin=pipe, stdout=pipe, bufsize=0, process_group=keeper.pid
            )
        except OSError as error:
            self._end_group()
            raise BadInput(f"Cannot start {arguments[0]}: {error.strerror}.") from None
        members.append(self._program)
        self._input = cast(IO[bytes], self._program.stdin)
        self._output = cast(IO[bytes], self._program.stdout)
        os.set_blocking(self._input.fileno(), False)

    def ask(self, line: str, deadline: float) -> str:
        """Send one line, and return the line that comes back. Blank lines do not count."""
        unsent = f"{line}\n".encode()
        with contextlib.suppress(BrokenPipeError):  # Reading will tell how the program ended.
            while unsent:
                self._wait_for(self._input, selectors.EVENT_WRITE, deadline)
                unsent = unsent[os.write(self._input.fileno(), unsent) :]
        received = b""
        while b"\n" not in received.lstrip():
            self._wait_for(self._output, selectors.EVENT_READ, deadline)
            chunk = os.read(self._output.fileno(), MAX_ANSWER_BYTES)
            if not chunk and not received.strip():
                raise self._ended()
            received += chunk or b"\n"
            if len(received) > MAX_ANSWER_BYTES:
                raise BadInput(
                    f"The program printed more than {MAX_ANSWER_BYTES:,} bytes for one move, "
                    f"starting {quote(received.decode(errors='replace'))}."
                )
        return received.decode("utf-8-sig", errors="replace").strip()

    def stop(self, patience: float) -> None:
        try:
            self._input.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._program.wait(patience)
        finally:
            self._end_group()

    def _wait_for(self, pipe: IO[bytes], event: int, deadline: float) -> None:
        with selectors.PollSelector() as selector:
            selector.register(pipe, event)
            while not selector.select(min(deadline - time.monotonic(), _POLL_SECONDS)):
                # A child of its own can keep the pipe open after the program has gone.
                if self._program.poll() is not None and not selector.select(0):
                    raise self._ended()
                if time.monotonic() >= deadline:
                    raise TimeoutError

    def _ended(self) -> BadInput:
        try:
            status = self._program.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return BadInput("The program closed its output instead of answering.")
        ending = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
        return BadInput(f"The program {ending} instead of answering.")


def _end_group(members: list["subprocess.Popen[bytes]"], owner: int) -> None:
    if os.getpid() != owner:  # A forked copy of kafa must leave the original's program alone.
        return
    # The keeper is not yet reaped, so its id cannot have passed to another group.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(members[0].pid, signal.SIGKILL)
    for member in members:
        with member:  # Closes its pipes and reaps it.
            member.kill()


def _split_command(command: str) -> list[str]:
    if os.name != "posix":
        raise BadInput("exec: agents need Linux or macOS. On Windows, run kafa under WSL.")
    try:
        arguments = shlex.split(command)
    except ValueError as error:
        raise BadInput(f"Cannot read the command {quote(command)}: {error}.") from None
    if not arguments:
        raise BadInput("exec: needs a command, as in 'exec:node bot.js'.")
    program = os.path.expanduser(arguments[0])
    if shutil.which(program):
        return [program, *arguments[1:]]
    if os.path.isfile(program):
        advice = f"write ./{program}" if os.access(program, os.X_OK) else "make it executable"
        raise BadInput(f"Cannot run {program}: {advice}, or name its interpreter before it.")
    raise BadInput(f"Cannot run {quote(program)}: there is no such program.")


def _read_card(answer: str) -> Card:
    """A card's text or id: bare, as a JSON string, or as `{"card": ...}`."""
    value: object = answer
    if answer.startswith(('"', "{")):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(answer)
    try:
        return parse_card(value.get("card") if isinstance(value, dict) else value)
    except BadInput:
        raise BadInput(
            f"The program printed {quote(answer)}, which is not a card. It must print one line "
            "a move, such as QS or 43, and send anything else to standard error."
        ) from None
