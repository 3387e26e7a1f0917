"""Every kind of agent: how to load it, and what it declares about itself.

A loader imports its agent when it is called, since torch and the like are slow to import.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kafa.agents.baselines import DuckAgent, RandomAgent
from kafa.agents.heuristic.agent import HeuristicAgent, ShooterAgent
from kafa.agents.levels import LEVELS, at_level, names_level
from kafa.agents.policy.card_choice import parse_temperature
from kafa.agents.policy.pretrained import pretrained_path
from kafa.configs.errors import BadInput
from kafa.configs.files import user_path
from kafa.envs.protocols import Agent
from kafa.envs.rules import Rules


class Request(NamedTuple):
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
    load: Callable[[Request], Agent]
    takes_setting: bool = False
    is_outside: bool = False
    """It runs code that is not kafa's, which may keep state, hang or fail."""
    is_slow: bool = False
    """It searches, and takes a good part of a second or more over a hand."""


def _baseline(make: Callable[[int], Agent], request: Request) -> Agent:
    return make(request.seed)


def _pretrained(request: Request) -> Agent:
    from kafa.agents.policy.agent import PolicyAgent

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
    from kafa.agents.external.program import ProgramAgent

    return ProgramAgent(request.source)


def _factory(request: Request) -> Agent:
    from kafa.agents.external.python_factory import agent_from_factory

    return agent_from_factory(request.source)


def _policy_file(request: Request) -> Agent:
    source, temperature = request.source, request.temperature
    path = user_path(source)
    if path.suffix.lower() == ".py":
        raise BadInput(f"Name the function in {source} that makes the agent: {source}:FACTORY.")
    if not path.exists():
        kind = "file" if path.suffix.lower() in FILE_SUFFIXES else "file or run folder"
        raise BadInput(f"There is no policy {kind} at {source}.")
    if path.suffix.lower() == ".onnx":
        from kafa.agents.policy.onnx_agent import OnnxAgent

        return OnnxAgent.load(path, request.rules, request.seed, temperature)
    from kafa.agents.policy.agent import PolicyAgent

    return PolicyAgent.load(path, request.rules, request.seed, temperature)


BASELINES = {
    "random": Kind(partial(_baseline, RandomAgent)),
    "duck": Kind(partial(_baseline, DuckAgent)),
    "heuristic": Kind(partial(_baseline, HeuristicAgent)),
    "shooter": Kind(partial(_baseline, ShooterAgent)),
}
PRETRAINED = "pretrained"
NAMED = BASELINES | {
    PRETRAINED: Kind(partial(_with_levels, _pretrained), takes_setting=True),
    "pretrained-v1": Kind(partial(_with_levels, _pretrained), takes_setting=True),
    **dict.fromkeys(LEVELS, Kind(_level)),
    "expert": Kind(_expert, takes_setting=True, is_slow=True),
    "openspiel:ismcts": Kind(_ismcts, takes_setting=True, is_outside=True, is_slow=True),
}
PROGRAM = Kind(_program, is_outside=True)
FACTORY = Kind(_factory, is_outside=True)
POLICY_FILE = Kind(partial(_with_levels, _policy_file), takes_setting=True)
FILE_SUFFIXES = (".safetensors", ".onnx", ".py")
