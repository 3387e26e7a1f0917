"""A job is what a run is asked to play: its entrants, its deals and its limits, all checked."""

import math
import os
import pickle
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypedDict

from kafa.agents.external.program import DEFAULT_MOVE_TIMEOUT
from kafa.agents.external.python_factory import PrivateImporter, split_factory
from kafa.agents.registry import (
    FACTORY,
    NAMED,
    PROGRAM,
    PROGRAM_PREFIX,
    AgentSpec,
    Kind,
    parse_agent,
    split_label,
)
from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.processes import MAX_WORKERS
from kafa.envs.engine.rng import check_seed
from kafa.envs.protocols import Agent, check_agent, users_method
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.eval.arena import MIXED, SEATINGS, TABLES_PER_BATCH, Format, split_deals
from kafa.eval.bot_files import ENTRY_POINTS, agent_at, bots_in, is_run
from kafa.eval.statistics import MAX_DEALS
from kafa.eval.watching import file_digest

DEFAULT_DEALS = 1_000
MAX_BATCH = 10_000

AgentLike: TypeAlias = str | Path | Agent
Lineup: TypeAlias = tuple[int, ...]
"""The entrants that meet, as sides A, B and so on."""


class RunOptions(TypedDict, total=False):
    """Each is the flag of `kafa eval` by that name."""

    deals: int | None
    matches: int | None
    seed: int | None
    seating: str | None
    workers: int
    move_timeout: float | None
    keep_going: bool
    batch: int | None
    isolate: bool
    """Play an agent object in a process of its own, as a file or a program always is."""


class Entry(NamedTuple):
    """An agent as the user gave it, with the name that they or its folder chose for it."""

    agent: AgentLike
    label: str | None = None
    path: Path | None = None
    """The bot's own folder, or its file in a folder of bots."""
    found_in: Path | None = None
    """That folder of bots. Its faults are then not the user's mistakes."""


def read_entries(given: AgentLike, label: str | None = None) -> list[Entry]:
    """One entry for an agent or `NAME=AGENT`, and one for each bot in a folder that is no run."""
    if isinstance(given, str) and label is None:
        label, given = split_label(given)
    if not isinstance(given, str | Path) or (isinstance(given, str) and given.lower() in NAMED):
        return [Entry(given, label)]
    path = Path(os.path.expanduser(given))
    if not given or not os.path.exists(path) or is_run(path):
        return [Entry(given, label)]
    if not path.is_dir():  # A script needs no `exec:`.
        agent = agent_at(path) or ""
        is_script = agent.startswith(PROGRAM_PREFIX)
        return [Entry(agent, label or str(given)) if is_script else Entry(given, label)]
    if label and (main := agent_at(path)):
        return [Entry(main, label, path)]
    bots = bots_in(path)
    if len(bots) == 1 and bots[0][0] in ENTRY_POINTS:  # It is one bot's own folder.
        return [Entry(bots[0][2], str(path), path)]
    return [Entry(agent, name, place, path) for name, place, agent in bots]


def read_lineup(agents: Sequence[AgentLike]) -> list[Entry]:
    """One entry for each side of an evaluation or a comparison, where an agent may meet itself."""
    entries = []
    for given in agents:
        entry, *others = read_entries(given)
        if others:
            raise BadInput(
                f"{given} holds {len(others) + 1} bots. Name one, or use kafa tournament."
            )
        entries.append(entry)
    distinct = [entry for place, entry in enumerate(entries) if entry not in entries[:place]]
    check_names(distinct, [entry.label for entry in distinct])
    return entries


def check_names(entries: Iterable[Entry], names: Iterable[str | None]) -> None:
    seen: dict[str, Entry] = {}
    for entry, name in zip(entries, names, strict=True):
        if name is not None and (first := seen.setdefault(name, entry)) is not entry:
            both = f", for {first.agent} and {entry.agent}" if first.agent != entry.agent else ""
            raise BadInput(
                f"The agent {quote(name)} is named twice{both}. Rename one, or write NAME=AGENT."
            )


class PickledAgent(NamedTuple):
    """An agent object on its way to another process. It never comes from a user's file."""

    data: bytes
    bot_files: list[Path]
    """Those that `load_agent` has imported, to which the pickle may refer."""

    def load(self) -> Any:
        for path in self.bot_files:
            PrivateImporter.of(path)
        return pickle.loads(self.data)


@dataclass(frozen=True)
class Entrant:
    name: str
    argument: str
    """What enters it again on the command line."""
    source: AgentSpec | PickledAgent | Agent
    is_outside: bool
    """It runs code that is not kafa's, which may keep state, hang or fail."""
    is_slow: bool = False
    sha256: str | None = None
    path: Path | None = None
    """As its entry's, but absolute."""
    loaded: Agent | None = field(default=None, compare=False, repr=False)
    """A built-in agent, in the process that entered it."""
    load_error: str | None = None
    """Why its policy or its command does not load. It then plays as a bot that cannot start."""

    @classmethod
    def of(cls, entry: Entry, rules: Rules, keep_going: bool = False) -> "Entrant":
        """Loads a built-in agent. An outside one is only looked for, and none of its code runs."""
        agent, label, path, found_in = entry
        if not isinstance(agent, str | Path):
            check_agent(agent)
            is_ours = type(agent).__module__.startswith("kafa.") and not users_method(agent)
            has_hook = hasattr(agent, "on_hand_end")
            is_outside = not is_ours or has_hook or getattr(agent, "is_outside", False)
            name = str(getattr(agent, "name", type(agent).__name__)) if label is None else label
            is_slow, sha256 = getattr(agent, "is_slow", False), getattr(agent, "sha256", None)
            loaded = None if is_outside else agent
            return cls(name, name, agent, is_outside, bool(is_slow), sha256, loaded=loaded)
        spec = parse_agent(agent)
        name = str(agent) if label is None else label
        given = str(path or agent)
        argument = str(found_in or (name if name == given else f"{name}={given}"))
        if path:
            path, spec = path.absolute(), _from_any_folder(spec)
        kind, loaded = spec.kind, None
        try:
            if kind != FACTORY:  # For a program this checks the command, and starts nothing.
                loaded = spec.load(rules)
            elif not os.path.isfile(spec.files[0]):
                source, _ = split_factory(spec.source)
                if source.lower().endswith(".py"):
                    raise BadInput(f"There is no Python file at {source}.")
        except BadInput as error:
            if not (keep_going and found_in):
                raise
            return cls(name, argument, spec, True, path=path, load_error=str(error))
        sha256 = file_digest(spec.files[0]) if kind == FACTORY else getattr(loaded, "sha256", None)
        loaded = None if kind.is_outside else loaded
        return cls(name, argument, spec, kind.is_outside, kind.is_slow, sha256, path, loaded)

    @property
    def kind(self) -> Kind | None:
        """An agent object has none."""
        return self.source.kind if isinstance(self.source, AgentSpec) else None

    @property
    def files(self) -> list[str]:
        return self.source.files if isinstance(self.source, AgentSpec) else []

    @property
    def folder(self) -> Path | None:
        """Where it runs, if not in the current folder: an entry, where its author ran it."""
        return self.path and (self.path if self.path.is_dir() else self.path.parent)

    def load_built_in(self, rules: Rules) -> Agent:
        if self.loaded is not None:
            return self.loaded
        source: Any = self.source
        agent: Agent = source.load(rules) if isinstance(source, AgentSpec) else source.load()
        if getattr(agent, "sha256", None) != self.sha256:
            raise BadInput(f"{self.name} changed as the run began. Evaluate a copy of it.")
        return agent

    def packed(self) -> "Entrant":
        """The entrant in a form that can be sent to another process."""
        if isinstance(self.source, AgentSpec | PickledAgent):
            return replace(self, loaded=None)
        import cloudpickle  # Unlike pickle, it takes classes from a script or a notebook.

        try:
            data = cloudpickle.dumps(self.source)
        except Exception as error:
            raise BadInput(
                f"Agent {self.name!r} cannot be copied to a worker process ({error}). Give it by "
                "name, as 'file.py:factory'."
            ) from error
        files = [importer.path for importer in PrivateImporter.installed()]
        return replace(self, source=PickledAgent(data, files), loaded=None)


def _from_any_folder(spec: AgentSpec) -> AgentSpec:
    """An entry's script, which is the last word of its command, by its absolute path."""
    if spec.kind == PROGRAM:
        *interpreter, script = spec.files
        return spec._replace(source=shlex.join([*interpreter, os.path.abspath(script)]))
    return spec._replace(source=os.path.abspath(spec.source)) if spec.kind == FACTORY else spec


@dataclass(frozen=True)
class Job:
    format: Format
    entrants: tuple[Entrant, ...]
    deals: int
    workers: int = 1
    batch: int | None = None
    """A fixed number of deals for each batch."""
    move_timeout: float | None = None
    keep_going: bool = False
    is_recorded: bool = False
    positions: int | None = None
    """In a comparison: how many of the positions where the two diverge to keep."""
    negligible: float | None = None
    """In a comparison that stops once it is decided: the difference that does not matter."""
    is_league: bool = False
    """Its deals will be played again, so they stay secret, and what its bots read is noted."""
    has_drawn_seed: bool = False

    @classmethod
    def plan(
        cls, entries: Iterable[Entry], rules: RulesLike | None, options: RunOptions, sides: int = 2
    ) -> "Job":
        """Check every option and load the built-in agents, before a card is dealt."""
        if unknown := options.keys() - RunOptions.__optional_keys__:
            raise TypeError(f"Unexpected keyword argument {min(unknown)!r}")
        deals, matches, batch = options.get("deals"), options.get("matches"), options.get("batch")
        if deals is not None and matches is not None:
            raise BadInput("Give a number of deals or a number of matches, not both.")
        seating, seed = options.get("seating"), options.get("seed")
        if sides == 2:
            seating = choose("seating", "1v3" if seating is None else seating, SEATINGS)
        elif seating is None or str(seating).lower() in (MIXED, "1v3"):
            seating = MIXED
        else:
            raise BadInput("At a mixed table A holds one seat, so leave out --seating.")
        seed = check_seed(0 if seed is None else seed)
        rules = Rules.load(DEFAULT_RULES if rules is None else rules)
        format = Format(rules, seed, seating, matches is not None, sides=sides)
        number = next(each for each in (matches, deals, DEFAULT_DEALS) if each is not None)
        number = check_count(f"The number of {format.unit}", number, MAX_DEALS)
        workers = check_count("The number of workers", options.get("workers", 1), MAX_WORKERS)
        batch = None if batch is None else check_count("A batch's size", batch, MAX_BATCH)
        keep_going, timeout = bool(options.get("keep_going")), options.get("move_timeout")
        if timeout is not None and timeout != math.inf:
            timeout = check_positive("A move timeout is a number of seconds", timeout)

        entrants = [Entrant.of(entry, format.rules, keep_going) for entry in entries]
        if workers > 1 or timeout not in (None, math.inf) or options.get("isolate"):
            entrants = [each.packed() if each.is_outside else each for each in entrants]
        if timeout is None and keep_going:
            timeout = DEFAULT_MOVE_TIMEOUT
        timeout = None if timeout == math.inf else timeout
        return cls(format, tuple(entrants), number, workers, batch, timeout, keep_going)

    def with_seed(self, seed: int) -> "Job":
        return replace(self, format=replace(self.format, seed=seed))

    def batches(self, one_at_a_time: bool = False) -> Iterator[range]:
        """The deals of each batch. Nothing about the workers decides where a batch ends."""
        if one_at_a_time or self.batch:
            size = 1 if one_at_a_time else self.batch or 1
            return split_deals(self.deals, size, size)
        # A match is ten hands or so, and its tables finish at different times.
        tables = TABLES_PER_BATCH // 4 if self.format.is_match else TABLES_PER_BATCH
        seatings = len(self.format.seatings)
        return split_deals(self.deals, tables // 8 // seatings, tables // seatings)


def check_positive(claim: str, number: object) -> float:
    if not (isinstance(number, Real) and 0 < float(number) < math.inf):
        raise BadInput(f"{claim} above 0, not {quote(number)}.")
    return float(number)
