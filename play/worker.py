"""Threads for slow work, so that it delays nothing else.

Unlike an executor's threads they are daemons, so Ctrl-C ends the program while an agent hangs.
"""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, TypeVar

from kafa.agents.registry import opened_agent
from kafa.envs.engine.rng import Key
from kafa.envs.protocols import Agent
from kafa.envs.rules import Rules
from kafa.play.refusal import no_such_table

Result = TypeVar("Result")


class Worker:
    """Does one job at a time. Its agents are made, asked and closed on its one thread."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._lock, self._is_closed = Lock(), False
        self._agents: dict[tuple[str, Key], Agent] = {}
        self._closing = ExitStack()
        self._thread = Thread(target=self._work, name="kafa-table", daemon=True)
        self._thread.start()

    def do(self, job: Callable[[], Result]) -> Result:
        """Wait for the job's turn, and then for its result."""
        result: Future[Result] = Future()
        with self._lock:
            if self._is_closed:
                raise no_such_table()
            self._jobs.put((job, result))
        return result.result()

    def agent(self, name: str, rules: Rules, seed: Key) -> Agent:
        """For jobs: the agent, loaded when it is first needed."""
        if (name, seed) not in self._agents:
            self._agents[name, seed] = self._closing.enter_context(opened_agent(name, rules, seed))
        return self._agents[name, seed]

    def close(self) -> None:
        """Refuse every job that has not begun. It does not wait for the one that has."""
        with self._lock:
            self._is_closed = True
            self._jobs.put(None)

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _work(self) -> None:
        with self._closing:
            for job, result in iter(self._jobs.get, None):
                if self._is_closed:
                    result.set_exception(no_such_table())
                else:
                    _settle(result, job)


def in_background(job: Callable[[], Result]) -> Future[Result]:
    """Start a job on a thread of its own."""
    result: Future[Result] = Future()
    Thread(target=_settle, args=[result, job], name="kafa-request", daemon=True).start()
    return result


def _settle(result: Future[Result], job: Callable[[], Result]) -> None:
    if result.set_running_or_notify_cancel():
        try:
            result.set_result(job())
        except BaseException as error:
            result.set_exception(error)
