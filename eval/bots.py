"""Step 3 of a bot's move: talking to the bot, which is an outside agent's code, loaded once.

The referee calls a `Bot`, which passes each call to the bot's `Instances`. Those of a Python file
live in a process of their own, where they can be timed and ended. Programs are processes already,
and an agent object stays where a debugger can reach it.
"""

import copy
import logging
import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from kafa.agents.baselines import DuckAgent
from kafa.agents.external.program import SEED_LIMIT, START_SECONDS, ProgramAgent
from kafa.agents.external.python_factory import find_factory, make_agent, raised_at, users_code
from kafa.agents.registry import FACTORY, PROGRAM, AgentSpec
from kafa.configs.errors import BadInput
from kafa.configs.processes import Parent, ProcessEnded, Worker
from kafa.envs.cards import Seat
from kafa.envs.engine.rng import Key, Keys
from kafa.envs.engine.table import TABLE, Cards, InfoStates
from kafa.envs.game import Game
from kafa.envs.observation import masks_of, observations_of
from kafa.envs.protocols import Agent, AgentFailure, AgentTimeout, act_batch, method_to_call
from kafa.envs.view import View
from kafa.eval.job import Entrant, Job, Lineup, PickledAgent
from kafa.eval.watching import ANY_FILE, Digests, FileWatcher, merge

CLOSE_SECONDS = 3.0
"""An instance has at least this long to close, however short the move timeout."""

Place: TypeAlias = tuple[Lineup, int, Seat]
"""A lineup, a seating and a seat. Each has its own instance, so that none meets a deal twice."""
Ask: TypeAlias = Callable[[InfoStates, Keys], Cards]


class StartFailure(AgentFailure):
    """A bot could not be loaded, or an instance of it could not be made."""


class Bot:
    """Nothing starts until it is needed. If its process hangs or dies, the next call starts one."""

    def __init__(self, entrant: Entrant, job: Job, check_stop: Callable[[], None]) -> None:
        self._entrant, self._timeout, self._check_stop = entrant, job.move_timeout, check_stop
        self._is_watched = job.is_league and isinstance(entrant.source, AgentSpec)
        self._worker: Worker | None = None
        self._local: Instances | None = None
        if not (entrant.kind == FACTORY or isinstance(entrant.source, PickledAgent)):
            self._local = Instances(entrant, job.move_timeout, check_stop)
        self.instances: dict[Place, str] = {}
        """The method that each is asked with."""
        self.has_hook = False
        self.files_read: Digests = {}

    def method(self) -> str:
        """Load the bot, and say which of the three methods its instances are asked with."""
        return str(self._call_to_start("method"))

    def instance(self, place: Place, key: Key) -> Ask:
        """How to ask the instance at this place, which is made if it is not there."""
        if place not in self.instances:
            self.instances[place], has_hook = self._call_to_start("start", place, int(key))
            self.has_hook |= has_hook
        return partial(self.ask, place)

    def ask(self, place: Place, info_states: InfoStates, keys: Keys) -> Cards:
        # A search may take its time over each row of `act_batch`.
        moves = len(keys) if self.instances[place] == "act_batch" else 1
        # Bytes pickle many times faster than arrays do.
        request = ("ask", place, info_states.tobytes(), keys.tobytes())
        cards = self._call(request, self._timeout and moves * self._timeout)
        return np.frombuffer(bytearray(cards), np.int64)

    def tell(self, place: Place, view: View, key: Key) -> None:
        """Show the instance, if there is one, how its hand ended."""
        if place in self.instances:
            self._call(("tell", place, view, key), self._timeout)

    def end(self, *places: Place) -> None:
        """Close and drop these instances. Their moves are all made, so a failure costs nothing."""
        for place in places:
            try:
                if self.instances.pop(place, None):
                    seconds = self._timeout and max(self._timeout, CLOSE_SECONDS)
                    self._call(("end", place), seconds, may_stop=False)
            except AgentFailure as error:
                _warn_of_close(self._entrant, error)

    def close(self) -> None:
        try:
            self.end(*self.instances)
        finally:
            self._stop(CLOSE_SECONDS)  # An ordinary exit flushes the bot's files.

    def _call_to_start(self, *request: Any) -> Any:
        seconds = self._timeout and self._timeout + START_SECONDS
        try:
            if not (self._local or self._worker):
                self._worker = Worker(_serve, self._entrant, self._is_watched)
                self._call((), None)  # Loading kafa is not the bot's time.
            return self._call(request, seconds)
        except AgentTimeout:
            raise StartFailure(
                f"It took more than {seconds:g} s to start: the move timeout and "
                f"{START_SECONDS:g} s more."
            ) from None
        except AgentFailure as failure:
            raise StartFailure(str(failure)) from failure.__cause__

    def _call(self, request: tuple[Any, ...], seconds: float | None, may_stop: bool = True) -> Any:
        if self._local:
            return self._local.call(*request)
        assert self._worker is not None
        try:
            if request:
                self._worker.send(request)
            answer, files = self._worker.receive(seconds, self._check_stop if may_stop else None)
        except BaseException as error:
            self._stop(0)
            self.files_read[ANY_FILE] = None  # What it read last is lost with it.
            if isinstance(error, TimeoutError):
                reason = f"It exceeded the move timeout of {self._timeout:g} s."
                raise AgentTimeout(reason) from None
            if isinstance(error, ProcessEnded):
                self._check_stop()  # A scheduler's SIGTERM reaches bots too, and is no fault.
                raise AgentFailure(f"Its process {error}.") from None
            raise
        merge(self.files_read, files)
        if isinstance(answer, AgentFailure):
            raise answer
        return answer

    def _stop(self, patience: float) -> None:
        worker, self._worker = self._worker, None
        self.instances.clear()
        if worker:
            worker.close(patience)


def _serve(parent: Parent, entrant: Entrant, is_watched: bool) -> None:
    """The main function of a bot's process."""
    # Load all that a move needs, so that no move is timed with that in it.
    info_states = _array(Game().view().info_states().tobytes(), TABLE)
    View.from_table(info_states[0], 0).observation()
    DuckAgent().act_observations(observations_of(info_states), masks_of(info_states))
    _seed_generators(0)
    sys.dont_write_bytecode = True  # Nothing is left in the bot's folder.
    os.chdir(entrant.folder or ".")

    instances, watcher = Instances(entrant), FileWatcher() if is_watched else None
    answer = None
    while True:
        parent.send((answer, watcher.take() if watcher else {}))
        try:
            answer = instances.call(*parent.receive())
        except AgentFailure as failure:
            answer = failure


class Instances:
    """A bot's agent objects, in the process where they live."""

    def __init__(
        self,
        entrant: Entrant,
        move_timeout: float | None = None,
        check_stop: Callable[[], None] | None = None,
    ) -> None:
        self._entrant, self._move_timeout, self._check_stop = entrant, move_timeout, check_stop
        self._agents: dict[Place, Agent] = {}

    def call(self, name: str, *arguments: Any) -> Any:
        """One of the methods below. Whatever goes wrong in it is an `AgentFailure`."""
        try:
            return getattr(self, name)(*arguments)
        except AgentFailure as failure:
            if failure.__cause__ and not isinstance(failure.__cause__, BadInput):
                failure.args = (f"{failure}{raised_at(failure.__cause__)}",)
            raise
        except BadInput as error:
            raise AgentFailure(str(error)) from error.__cause__ or error

    def method(self) -> str:
        return method_to_call(self._loaded[1])

    def start(self, place: Place, key: Key) -> tuple[str, bool]:
        """Gives the method that the instance is asked with, and whether it has `on_hand_end`."""
        factory, original = self._loaded
        _seed_generators(key)
        self._agents[place] = agent = factory() if factory else _copy_of(original)
        if isinstance(agent, ProgramAgent):
            agent.seed, agent.check_stop = key, self._check_stop
        return method_to_call(agent), hasattr(agent, "on_hand_end")

    def ask(self, place: Place, info_states: bytes, keys: bytes) -> bytes:
        agent, key_array = self._agents[place], _array(keys, np.int64)
        if type(agent) is not ProgramAgent:  # That has its own seed.
            _seed_generators(key_array[0])
        return act_batch(agent, _array(info_states, TABLE), key_array).tobytes()

    def tell(self, place: Place, view: View, key: Key) -> None:
        _seed_generators(key)
        _call_if_defined(self._agents[place], "on_hand_end", view, view.scores)

    def end(self, place: Place) -> None:
        _call_if_defined(self._agents.pop(place), "close")

    @cached_property
    def _loaded(self) -> tuple[Callable[[], Agent] | None, Any]:
        """The factory (None if instances are copies), and a class or object like its instances."""
        entrant, source = self._entrant, self._entrant.source
        if entrant.load_error:
            raise BadInput(entrant.load_error)
        _seed_generators(0)
        if isinstance(source, PickledAgent):
            with users_code("Copying it"):
                return None, source.load()
        if not isinstance(source, AgentSpec):
            return None, source
        if source.kind == PROGRAM:
            program = partial(ProgramAgent, source.source, self._move_timeout, 0, entrant.folder)
            return program, ProgramAgent
        found = find_factory(source.source)
        factory = partial(make_agent, found, source.source)
        if isinstance(found, type):
            return factory, found
        # Only calling a function tells what it makes, and whether that is always the same object.
        first, second = factory(), factory()
        if first is second:
            return None, first
        for agent in (first, second):
            try:
                _call_if_defined(agent, "close")
            except BadInput as error:
                _warn_of_close(entrant, error)
        return factory, first


def _array(data: bytes, dtype: Any) -> Any:
    return np.frombuffer(bytearray(data), dtype)


def _copy_of(agent: Agent) -> Agent:
    try:
        return copy.deepcopy(agent)
    except Exception as error:
        raise BadInput(
            f"Each seat needs a copy of it, and it cannot be copied ({error}). Keep what the "
            "copies may share in a class attribute, or name a factory that makes new ones."
        ) from error


def _call_if_defined(agent: Agent, name: str, *arguments: Any) -> None:
    if method := getattr(agent, name, None):
        with users_code("It"):
            method(*arguments)


def _warn_of_close(entrant: Entrant, error: BadInput) -> None:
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
    """Give the caller's global generators back as they were, since `Instances` seeds them."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        with suppress(KeyError):
            torch = sys.modules["torch"]
            restore.callback(torch.set_rng_state, torch.get_rng_state())
        yield
