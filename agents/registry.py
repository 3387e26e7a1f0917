"""Turns an agent's name into the agent. The name is parsed here, and nowhere else.

To add a built-in agent, write its loader and give it a line in `NAMED`. A loader imports its agent
when it is called if that is slow to import, as the search, onnxruntime and OpenSpiel are.
"""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kafa.agents.baselines import DuckAgent, RandomAgent
from kafa.agents.external.program import ProgramAgent, split_command
from kafa.agents.external.python_factory import find_factory, make_agent, split_factory
from kafa.agents.heuristic.agent import HeuristicAgent, ShooterAgent
from kafa.agents.levels import LEVELS, at_level, names_level
from kafa.agents.logits import check_temperature, parse_temperature
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import pretrained_path
from kafa.configs.errors import BadInput, quote, unknown_name
from kafa.configs.files import user_path
from kafa.envs.engine.rng import check_seed
from kafa.envs.gym import SeatVectorEnv, SingleSeatEnv
from kafa.envs.protocols import Agent
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

PRETRAINED = "pretrained"
DEFAULT_OPPONENTS = "heuristic"
PROGRAM_PREFIX = "exec:"
POLICY_SUFFIXES = (".safetensors", ".onnx")

_OTHER_FORMS = (
    "Or give a .safetensors or .onnx file, a run folder, file.py, file.py:factory, "
    "module:factory or exec:COMMAND."
)


class Request(NamedTuple):
    """What a loader is given."""

    source: str
    """The name, path or command, without the setting that follows an `@`."""
    setting: str | None
    rules: Rules
    seed: int
    default_temperature: float

    @property
    def temperature(self) -> float:
        return self.default_temperature if self.setting is None else parse_temperature(self.setting)


class Kind(NamedTuple):
    """How to load one kind of agent, and what is known of it without loading it."""

    load: Callable[[Request], Agent]
    takes_setting: bool = False
    is_outside: bool = False
    """It runs code that is not kafa's, which may keep state, hang or fail."""
    is_slow: bool = False
    """It searches, and takes a good part of a second or more over a hand."""


def _baseline(make: Callable[[int], Agent], request: Request) -> Agent:
    return make(request.seed)


def _pretrained(request: Request) -> Agent:
    path = pretrained_path(request.rules, request.source)
    return PolicyAgent.load(path, None, request.seed, request.temperature)


def _expert(request: Request) -> Agent:
    from kafa.agents.search.expert import load_expert

    return load_expert(request.rules, request.seed, request.setting)


def _with_levels(load: Callable[[Request], Agent], request: Request) -> Agent:
    if not names_level(request.setting):
        return load(request)
    policy = load(request._replace(setting=None, default_temperature=0.0))
    return at_level(policy, request.setting, request.rules, request.seed)


def _level(request: Request) -> Agent:
    return _with_levels(_pretrained, request._replace(source=PRETRAINED, setting=request.source))


def _ismcts(request: Request) -> Agent:
    from kafa.agents.external.ismcts import IsmctsAgent, parse_simulations

    return IsmctsAgent(request.rules, request.seed, parse_simulations(request.setting))


def _program(request: Request) -> Agent:
    return ProgramAgent(request.source, seed=request.seed)


def _factory(request: Request) -> Agent:
    return make_agent(find_factory(request.source, is_private=True), request.source)


def _policy_file(request: Request) -> Agent:
    source, temperature = request.source, request.temperature
    path = user_path(source)
    if not path.exists():
        kind = "file" if path.suffix.lower() in POLICY_SUFFIXES else "file or run folder"
        raise BadInput(f"There is no policy {kind} at {source}.")
    if path.suffix.lower() == ".onnx":
        from kafa.agents.onnx import OnnxAgent

        return OnnxAgent.load(path, request.rules, request.seed, temperature)
    return PolicyAgent.load(path, request.rules, request.seed, temperature)


BASELINES = {
    "random": Kind(partial(_baseline, RandomAgent)),
    "duck": Kind(partial(_baseline, DuckAgent)),
    "heuristic": Kind(partial(_baseline, HeuristicAgent)),
    "shooter": Kind(partial(_baseline, ShooterAgent)),
}
NAMED = BASELINES | {
    PRETRAINED: Kind(partial(_with_levels, _pretrained), takes_setting=True),
    "pretrained-v1": Kind(partial(_with_levels, _pretrained), takes_setting=True),
    **dict.fromkeys(LEVELS, Kind(_level)),
    "expert": Kind(_expert, takes_setting=True, is_slow=True),
    "openspiel:ismcts": Kind(_ismcts, takes_setting=True, is_slow=True),
}
PROGRAM = Kind(_program, is_outside=True)
FACTORY = Kind(_factory, is_outside=True)
POLICY_FILE = Kind(partial(_with_levels, _policy_file), takes_setting=True)


class AgentSpec(NamedTuple):
    """What a name stands for. Making one opens no file and runs none of the user's code."""

    kind: Kind
    source: str
    setting: str | None = None

    @property
    def files(self) -> list[str]:
        """The paths that it may read, the main one first: a command must not write to them."""
        if self.kind == FACTORY:
            code = os.path.expanduser(split_factory(self.source)[0])
            return [code if _has_suffix(code) else code.replace(".", "/") + ".py"]
        if self.kind == PROGRAM:
            with suppress(ValueError):
                return split_command(self.source)
        return [self.source] if self.kind == POLICY_FILE else []

    def load(self, rules: Rules, seed: int = 0, temperature: float = 0.0) -> Agent:
        if self.kind in NAMED.values() and Path(self.source, "policy.safetensors").is_file():
            logging.getLogger("kafa").warning(
                f"{self.source} is built in. For the run of that name, write ./{self.source}."
            )
        return self.kind.load(Request(self.source, self.setting, rules, seed, temperature))


def load_agent(
    name: str | Path, rules: RulesLike = DEFAULT_RULES, seed: int = 0, *, temperature: float = 0.0
) -> Agent:
    """The agent that `name` stands for. docs/agents.md lists the names.

    A policy plays its best card at `temperature` 0, and samples above it. A temperature in the
    name, as in `pretrained@0.5`, takes the keyword's place. Agents that are not policies
    ignore the keyword. An agent that holds a process has `close()`.
    """
    return parse_agent(name).load(
        Rules.load(rules), check_seed(seed), check_temperature(temperature)
    )


@contextmanager
def opened_agent(name: str | Path, rules: RulesLike, seed: int) -> Iterator[Agent]:
    """As `load_agent`, and closes the agent afterwards."""
    agent = load_agent(name, rules, seed)
    try:
        yield agent
    finally:
        if hasattr(agent, "close"):
            agent.close()


def parse_agent(name: str | Path) -> AgentSpec:
    if not isinstance(name, str | Path):
        raise BadInput(f"An agent is named by text or a path, not {quote(name)}.")
    text = str(name).strip()
    if text.lower().startswith(PROGRAM_PREFIX):
        return AgentSpec(PROGRAM, text[len(PROGRAM_PREFIX) :])
    source, setting = _split_setting(text)
    word = source.lower()
    # A `Path` always means a file or folder, even one that is called `duck`.
    if isinstance(name, str) and word in NAMED:
        kind, source = NAMED[word], word
    elif word.endswith(".py"):
        kind = FACTORY
    elif isinstance(name, Path) or _is_path(source):
        kind = POLICY_FILE
    elif ":" in word and not word.startswith("openspiel:"):
        kind = FACTORY
    else:
        raise BadInput(f"{unknown_name('agent', source, NAMED)} {_OTHER_FORMS}")
    if setting is not None and not kind.takes_setting:
        raise BadInput(
            f"{source} takes no setting such as @{setting}: only policies and searches do."
        )
    return AgentSpec(kind, source, setting)


def split_label(text: str) -> tuple[str | None, str]:
    """`mine=bots/a.py` as its two parts. An `=` that belongs to the agent's name stays in it."""
    label, equals, agent = (part.strip() for part in text.partition("="))
    is_command = label.lower().startswith(PROGRAM_PREFIX)
    is_level = re.search(r"@\s*level$", label, re.IGNORECASE)
    is_path = any(map(_exists, (text, text.rpartition("@")[0], text.rpartition(":")[0])))
    if not (label and equals) or is_command or is_level or is_path:
        return None, text
    return label, agent


def _split_setting(text: str) -> tuple[str, str | None]:
    """`pretrained@0.5` as its two parts. An `@` that belongs to a path stays in it."""
    base, at_sign, setting = text.rpartition("@")
    if not at_sign or _exists(text) or re.search(r"[/\\:]", setting) or _has_suffix(setting):
        return text, None
    return base.strip(), setting.strip()


def _is_path(text: str) -> bool:
    return (
        _has_suffix(text)
        or _exists(text)
        or (os.path.dirname(text) != "" and ":" not in os.path.splitdrive(text)[1])
    )


def _has_suffix(text: str) -> bool:
    return text.lower().endswith((*POLICY_SUFFIXES, ".py"))


def _exists(text: str) -> bool:
    # os.path's test, unlike pathlib's, is simply false for a name that no file could have.
    return os.path.lexists(os.path.expanduser(text))


def make_env(
    rules: RulesLike = DEFAULT_RULES, opponents: Any = DEFAULT_OPPONENTS, **arguments: Any
) -> SingleSeatEnv:
    """The entry point of `kafa/Hearts-v0`, which is here because it takes agents' names.

    `opponents` is a name or an agent, or three of them in the order left, across, right.
    """
    rules = Rules.load(rules)
    return SingleSeatEnv(_load_opponents(opponents, rules), rules, **arguments)


def make_vector_env(
    num_envs: int = 1,
    rules: RulesLike = DEFAULT_RULES,
    opponents: Any = DEFAULT_OPPONENTS,
    **arguments: Any,
) -> SeatVectorEnv:
    rules = Rules.load(rules)
    return SeatVectorEnv(num_envs, _load_opponents(opponents, rules), rules, **arguments)


# `gymnasium.make` reads the render modes from the entry point.
make_env.metadata = SingleSeatEnv.metadata  # type: ignore[attr-defined]


def _load_opponents(opponents: Any, rules: Rules) -> Any:
    """A name that is given twice is loaded once, so that its seats move in one batch."""
    loaded: dict[str | Path, Any] = {}

    def load(opponent: Any) -> Any:
        if not isinstance(opponent, str | Path):
            return opponent
        if opponent not in loaded:
            loaded[opponent] = load_agent(opponent, rules)
        return loaded[opponent]

    if isinstance(opponents, list | tuple):
        return [load(opponent) for opponent in opponents]
    return load(opponents)
