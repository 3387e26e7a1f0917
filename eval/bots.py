"""Outside agents, as the referee holds them.

A bot is an entrant's code, loaded once. It has an instance for each chair, which is one seat in
one seating, so no instance meets a deal twice. A Python file's instances live in a `BotProcess`,
where the referee can time and end them, and which is sent info states only. Programs are processes
already, and an agent object stays where a debugger can reach it: those are a `LocalBot`.
"""

import copy
import logging
import random
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from kafa.agents.baselines import DuckAgent
from kafa.agents.external.program import SEED_LIMIT, START_SECONDS, ProgramAgent
from kafa.agents.external.python_factory import find_factory, make_agent, raised_at, users_code
from kafa.agents.registry import FACTORY, PROGRAM, AgentSpec
from kafa.configs.errors import BadInput
from kafa.configs.processes import Parent, ProcessEnded, Worker
from kafa.envs.engine.rng import Key, Keys
from kafa.envs.engine.table import TABLE, Cards, InfoStates
from kafa.envs.game import Game
from kafa.envs.observation import masks_of, observations_of
from kafa.envs.protocols import Agent, AgentFailure, AgentTimeout, act_batch, method_to_call
from kafa.envs.view import View
from kafa.eval.job import Entrant, PickledAgent

CLOSE_SECONDS = 3.0
"""An instance has at least this long to close, however short the move timeout."""

Chair = Hashable


class StartFailure(AgentFailure):
    """A bot could not be loaded, or an instance of it could not be made."""


def open_bot(entrant: Entrant, move_timeout: float | None, check_stop: Callable[[], None]) -> "Bot":
    """Nothing is started until it is needed."""
    source = entrant.source
    is_file = isinstance(source, AgentSpec) and source.kind == FACTORY
    kind = BotProcess if is_file or isinstance(source, PickledAgent) else LocalBot
    return kind(entrant, move_timeout, check_stop)


class LocalBot:
    """A bot whose instances are objects in this process."""

    def __init__(
        self, entrant: Entrant, move_timeout: float | None, check_stop: Callable[[], None] | None
    ) -> None:
        self._entrant, self._move_timeout, self._check_stop = entrant, move_timeout, check_stop
        self.chairs: dict[Chair, Agent] = {}

    def method(self) -> str:
        """Load the bot, and say which of the three methods its instances are asked with."""
        with _starting():
            return method_to_call(self._loaded[1])

    def start(self, chair: Chair, key: Key) -> str:
        """Make the chair's instance, and say which method it is asked with."""
        with _starting():
            self.chairs[chair] = agent = self._new_instance(key)
        if isinstance(agent, ProgramAgent):
            agent.seed, agent.check_stop = key, self._check_stop
        return method_to_call(agent)

    def ask(self, chair: Chair, info_states: InfoStates, keys: Keys) -> Cards:
        _seed_generators(keys[0])
        try:
            return act_batch(self.chairs[chair], info_states, keys)
        except AgentFailure as failure:
            if failure.__cause__ and not isinstance(failure.__cause__, BadInput):
                failure.args = (f"{failure}{raised_at(failure.__cause__)}",)
            raise

    def end(self, chair: Chair) -> None:
        """Close and drop the chair's instance, if it has one."""
        if close := getattr(self.chairs.pop(chair, None), "close", None):
            try:
                with users_code("It"):
                    close()
            except BadInput as error:
                _warn_of_close(self._entrant, error)

    def close(self) -> None:
        for chair in list(self.chairs):
            self.end(chair)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        """The factory (None if instances are copies), and a class or object like its instances."""
        source = self._entrant.source
        if self._entrant.load_error:
            raise BadInput(self._entrant.load_error)
        _seed_generators(0)
        if isinstance(source, PickledAgent):
            with users_code("Copying it"):
                return None, source.load()
        if not isinstance(source, AgentSpec):
            return None, source
        if source.kind == PROGRAM:
            factory: Any = partial(ProgramAgent, source.source, self._move_timeout)
        else:
            factory = find_factory(source.source)
        if isinstance(factory, type):
            return factory, factory
        # Only calling a function tells what it makes, and whether that is always the same object.
        first, second = (make_agent(factory, source.source) for _ in range(2))
        if first is second:
            return None, first
        for agent in (first, second):
            self.chairs[None] = agent
            self.end(None)
        return factory, first

    def _new_instance(self, key: Key) -> Agent:
        source, (factory, original) = self._entrant.source, self._loaded
        _seed_generators(key)
        if factory and isinstance(source, AgentSpec):
            return make_agent(factory, source.source)
        try:
            agent: Agent = copy.deepcopy(original)
        except Exception as error:
            raise BadInput(
                f"Each seat needs a copy of it, and it cannot be copied ({error}). Keep what the "
                "copies may share in a class attribute, or name a factory that makes new ones."
            ) from error
        return agent


class BotProcess:
    """A `LocalBot` in a process of its own. If that hangs or dies, the next call starts another."""

    def __init__(
        self, entrant: Entrant, move_timeout: float | None, check_stop: Callable[[], None]
    ) -> None:
        self._entrant, self._move_timeout, self._check_stop = entrant, move_timeout, check_stop
        self._worker: Worker | None = None
        self.chairs: dict[Chair, str] = {}
        """The method of each chair's instance."""

    def method(self) -> str:
        return self._call_to_start("method")

    def start(self, chair: Chair, key: Key) -> str:
        self.chairs[chair] = self._call_to_start("start", chair, key)
        return self.chairs[chair]

    def ask(self, chair: Chair, info_states: InfoStates, keys: Keys) -> Cards:
        # A search may take its time over each row of `act_batch`.
        moves = len(keys) if self.chairs[chair] == "act_batch" else 1
        seconds = self._move_timeout and moves * self._move_timeout
        # Bytes pickle many times faster than arrays do.
        request = ("ask", chair, info_states.tobytes(), keys.tobytes())
        return np.frombuffer(bytearray(self._call(request, seconds, self._check_stop)), np.int64)

    def end(self, chair: Chair) -> None:
        if self.chairs.pop(chair, None):
            try:
                self._call(("end", chair), self._seconds_to_close, None)
            except AgentFailure as error:
                _warn_of_close(self._entrant, error)

    def close(self) -> None:
        try:
            for chair in list(self.chairs):
                self.end(chair)
        finally:
            self._stop(CLOSE_SECONDS)  # An ordinary exit flushes the bot's files.

    @property
    def _seconds_to_close(self) -> float | None:
        return self._move_timeout and max(self._move_timeout, CLOSE_SECONDS)

    def _call_to_start(self, *request: Any) -> str:
        seconds = self._move_timeout and self._move_timeout + START_SECONDS
        try:
            if self._worker is None:
                self._worker = Worker(_serve, self._entrant, self._move_timeout)
                self._call(None, None, self._check_stop)  # Loading kafa is not the bot's time.
            return str(self._call(request, seconds, self._check_stop))
        except AgentTimeout:
            raise StartFailure(
                f"It took more than {seconds:g} s to start: the move timeout and "
                f"{START_SECONDS:g} s more."
            ) from None
        except AgentFailure as failure:
            raise StartFailure(str(failure)) from None

    def _call(self, request: Any, seconds: float | None, check: Callable[[], None] | None) -> Any:
        assert self._worker is not None
        try:
            if request:
                self._worker.send(request)
            answer = self._worker.receive(seconds, check)
        except BaseException as error:
            self._stop(0)
            if isinstance(error, TimeoutError):
                reason = f"It exceeded the move timeout of {self._move_timeout:g} s."
                raise AgentTimeout(reason) from None
            if isinstance(error, ProcessEnded):
                self._check_stop()  # A scheduler's SIGTERM reaches bots too, and is no fault.
                raise AgentFailure(f"Its process {error}.") from None
            raise
        if isinstance(answer, AgentFailure):
            raise answer
        return answer

    def _stop(self, patience: float) -> None:
        worker, self._worker = self._worker, None
        self.chairs.clear()
        if worker:
            worker.close(patience)


Bot = LocalBot | BotProcess


def _serve(parent: Parent, entrant: Entrant, move_timeout: float | None) -> None:
    """The main function of a `BotProcess`."""
    # Load the kernels that a move needs, so that no move is timed with that in it.
    info_states = _from_bytes(Game().view().info_states().tobytes())
    View.from_table(info_states[0], 0).observation()
    DuckAgent().act_observations(observations_of(info_states), masks_of(info_states))
    sys.dont_write_bytecode = True  # Nothing is left in the bot's folder.

    bot = LocalBot(entrant, move_timeout, None)
    parent.send(None)
    while True:
        name, *arguments = parent.receive()
        try:
            if name == "ask":
                chair, states, keys = arguments
                keys = np.frombuffer(bytearray(keys), np.int64)
                parent.send(bot.ask(chair, _from_bytes(states), keys).tobytes())
            else:
                parent.send(getattr(bot, name)(*arguments))
        except AgentFailure as failure:
            parent.send(failure)


def _from_bytes(info_states: bytes) -> InfoStates:
    return InfoStates(np.frombuffer(bytearray(info_states), TABLE))


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise StartFailure(str(error)) from error


def _warn_of_close(entrant: Entrant, error: BadInput) -> None:
    """Its moves are all made, so the results stand."""
    logging.getLogger("kafa").warning(f"Agent {entrant.name!r} failed in close(). {error}")


def _seed_generators(key: Key) -> None:
    """Bots often draw from the global generators, and must draw alike in whichever worker."""
    seed = int(key) % SEED_LIMIT
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


@contextmanager
def restoring_generators() -> Iterator[None]:
    """Give the caller's global generators back as they were, since a `LocalBot` seeds them."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        with suppress(KeyError):
            torch = sys.modules["torch"]
            restore.callback(torch.set_rng_state, torch.get_rng_state())
        yield
