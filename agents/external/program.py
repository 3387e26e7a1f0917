"""`exec:COMMAND`: a program in any language. A position goes in as a line, a card comes out."""

import codecs
import json
import math
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from kafa.agents.base import ViewAgent, require_move
from kafa.configs.errors import BadInput, quote
from kafa.configs.processes import Process, ProcessEnded
from kafa.envs.cards import Card, card_name, parse_card
from kafa.envs.position import position_of
from kafa.envs.protocols import AgentTimeout
from kafa.envs.view import View

DEFAULT_MOVE_TIMEOUT = 60.0
START_SECONDS = 10.0
"""What an agent has for starting, beyond the move timeout."""
EXIT_SECONDS = 1.0
"""How long a program has to finish by itself once its input is closed."""
MAX_ANSWER_BYTES = 4096
SEED_VARIABLE = "KAFA_SEED"
SEED_LIMIT = 2**31
"""Any language's generator takes a seed below this."""

WINDOWS_SUFFIXES = (".exe", ".com", ".bat", ".cmd") if sys.platform == "win32" else ()

_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")


class ProgramAgent(ViewAgent):
    """Starts the program at its first move, and keeps it running until `close()`.

    After a failure the program is ended, and the next move starts it afresh.
    """

    is_outside = True

    def __init__(
        self,
        command: str,
        move_timeout: float | None = DEFAULT_MOVE_TIMEOUT,
        seed: int = 0,
        folder: Path | None = None,
    ) -> None:
        self.arguments, self.folder = _runnable(command), folder
        self.move_timeout = move_timeout
        """Seconds for one move; `None` waits for ever."""
        self.seed = seed
        self.check_stop: Callable[[], None] | None = None
        """Is called while waiting for an answer, and may raise."""
        self._process: Process | None = None
        self._news: dict[str, Any] = {}

    def act(self, view: View) -> Card:
        require_move(view)
        seconds = math.inf if self.move_timeout is None else self.move_timeout
        deadline = time.monotonic() + seconds + (0 if self._process else START_SECONDS)
        self._process = self._process or self._start()
        position, self._news = position_of(view) | self._news, {}
        try:
            self._process.write(f"{json.dumps(position)}\n".encode())
            return _parse_answer(self._read_line(self._process, deadline))
        except BaseException as error:
            self._stop(0)
            advice = _advice_on_line_endings(self.arguments)
            if isinstance(error, ProcessEnded):
                raise BadInput(f"The program {error} instead of answering.{advice}") from None
            if isinstance(error, TimeoutError):
                raise AgentTimeout(
                    f"The program gave no answer within the move timeout of {seconds:g} s. "
                    f"It must end each answer with a newline and flush its output.{advice}"
                ) from None
            if isinstance(error, BadInput):
                raise BadInput(f"{error}{advice}") from None
            raise

    def on_hand_end(self, view: View, scores: tuple[int, ...]) -> None:
        """The program is told with its next position, since every line asks for an answer."""
        plays = [[seat, card_name(card)] for seat, card in view.plays]
        self._news = {"last_hand": {"seat": view.seat, "plays": plays, "scores": list(scores)}}

    def close(self) -> None:
        """Close the program's input, then end it and every process that it started."""
        self._stop(EXIT_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts a program of its own."""
        return self.__dict__ | {"_process": None}

    def _start(self) -> Process:
        try:
            environment = {SEED_VARIABLE: str(self.seed % SEED_LIMIT)}
            return Process(self.arguments, environment, self.folder)
        except OSError as error:
            raise BadInput(f"Cannot start {self.arguments[0]}: {error.strerror}.") from None

    def _read_line(self, process: Process, deadline: float) -> str:
        """Blank lines do not count, and the last line needs no newline."""
        received = b""
        while b"\n" not in received.lstrip():
            try:
                received += process.read(deadline, self.check_stop)
            except ProcessEnded:
                if not received.strip():
                    raise
                break
            if len(received) > MAX_ANSWER_BYTES:
                raise BadInput(
                    f"The program printed more than {MAX_ANSWER_BYTES:,} bytes for one move, "
                    f"starting {quote(received.decode(errors='replace'))}."
                )
        return received.decode("utf-8-sig", errors="replace").strip()

    def _stop(self, patience: float) -> None:
        process, self._process = self._process, None
        if process:
            process.close(patience)


def split_command(command: str) -> list[str]:
    """As a POSIX shell would, except that on Windows a backslash is part of a path."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    words.escape = "" if sys.platform == "win32" else "\\"
    return list(words)


def _runnable(command: str) -> list[str]:
    try:
        arguments = split_command(command)
    except ValueError as error:
        raise BadInput(f"Cannot read the command {quote(command)}: {error}.") from None
    if not arguments:
        raise BadInput("exec: needs a command, as in 'exec:node bot.js'.")
    arguments[0] = os.path.expanduser(arguments[0])
    # Windows reads no `#!` line, and other systems refuse one for its BOM, its CR or its mode.
    if os.path.dirname(arguments[0]):
        arguments = interpreter_of(Path(arguments[0])) + arguments
    program, *rest = arguments
    if (found := shutil.which(program)) and is_executable(found):
        return [os.path.abspath(found), *rest]  # By a bare name, Windows would find no `.cmd`.
    if not os.path.isfile(program):
        raise BadInput(f"Cannot run {quote(program)}: there is no such program.")
    advice = f"write ./{program}" if is_executable(program) else "make it executable"
    raise BadInput(f"Cannot run {program}: {advice}, or name its interpreter before it.")


def is_executable(path: str | Path) -> bool:
    if sys.platform == "win32":
        return str(path).lower().endswith(WINDOWS_SUFFIXES) or bool(interpreter_of(Path(path)))
    return os.access(path, os.X_OK)


def interpreter_of(script: Path) -> list[str]:
    """The command on a script's `#!` line, if it has one."""
    line = _start_of(script).removeprefix(codecs.BOM_UTF8).partition(b"\n")[0]
    if not line.startswith(b"#!"):
        return []
    command = line[2:].decode(errors="surrogateescape").strip()
    if sys.platform == "win32" and command.startswith("/"):
        # There is no /usr/bin, and `python3` may only open the Store.
        name, *options = re.sub(r"^\S*/(env\s+(-S\s+)?)?", "", command).split() or [command]
        return [sys.executable if name.startswith("python") else name, *options]
    return command.split(None, 1)


def _start_of(path: Path) -> bytes:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(MAX_ANSWER_BYTES)
    return b""


def _advice_on_line_endings(arguments: list[str]) -> str:
    """Other interpreters take CRLF. A shell fails on it in ways that never name the cause."""
    if any(Path(word).stem in _SHELLS for word in arguments[:2]):
        for script in map(Path, arguments[1:]):
            if b"\r\n" in _start_of(script):
                return f" {script.name} has Windows line endings (CRLF). Save it with LF."
    return ""


def _parse_answer(answer: str) -> Card:
    """A card's text or id: bare, as a JSON string, or as `{"card": ...}`."""
    value: object = answer
    if answer.startswith(('"', "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(answer)
    try:
        return parse_card(value.get("card") if isinstance(value, dict) else value)
    except BadInput:
        raise BadInput(
            f"The program printed {quote(answer)}, which is not a card. It must print one line "
            "a move, such as QS or 43, and send anything else to standard error."
        ) from None
