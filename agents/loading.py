"""Turns an agent's name into the agent."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from kafa.agents.baselines import DuckAgent, RandomAgent
from kafa.agents.heuristic.agent import HeuristicAgent, ShooterAgent
from kafa.agents.policy.card_choice import check_temperature
from kafa.configs.errors import BadInput, quote, unknown_name
from kafa.envs.engine.randomness import check_seed
from kafa.envs.protocols import Agent
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

BASELINES: dict[str, Callable[[int], Agent]] = {
    "random": RandomAgent,
    "duck": DuckAgent,
    "heuristic": HeuristicAgent,
    "shooter": ShooterAgent,
}
PRETRAINED = "pretrained"
ISMCTS = "openspiel:ismcts"
AGENT_NAMES = (*BASELINES, PRETRAINED, ISMCTS)

_PROGRAM_PREFIX = "exec:"
_FILE_SUFFIXES = (".safetensors", ".onnx", ".py")
_OTHER_FORMS = (
    "Or give a .safetensors or .onnx file, a run folder, module:factory, file.py:factory "
    "or exec:COMMAND."
)


def load_agent(
    name: str | Path, rules: RulesLike = DEFAULT_RULES, seed: int = 0, *, temperature: float = 0.0
) -> Agent:
    """The agent that `name` stands for. docs/agents.md lists the names.

    A policy plays its best card at `temperature` 0, and samples above it. A temperature in the
    name, as in `pretrained@0.5`, takes the keyword's place. Agents that are not policies
    ignore the keyword. An agent that holds a process has `close()`.
    """
    if not isinstance(name, str | Path):
        raise BadInput(f"An agent is named by text or a path, not {quote(name)}.")
    rules, seed = Rules.load(rules), check_seed(seed)
    check_temperature(temperature)
    text = str(name).strip()
    if text.lower().startswith(_PROGRAM_PREFIX):
        from kafa.agents.external.program import ProgramAgent

        return ProgramAgent(text[len(_PROGRAM_PREFIX) :])

    base, setting = _split_setting(text)
    # A `Path` always means a file or folder, even one that is called `duck`.
    word = base.lower() if isinstance(name, str) else None
    if word == ISMCTS:
        from kafa.agents.external.ismcts import IsmctsAgent, parse_simulations

        return IsmctsAgent(rules, seed, parse_simulations(setting))
    if word is None or word == PRETRAINED or (word not in BASELINES and _is_path(base)):
        if setting is not None:
            temperature = _parse_temperature(setting)
        return _load_policy(None if word == PRETRAINED else base, rules, seed, temperature)

    is_factory = ":" in word and not word.startswith("openspiel:")
    if word not in BASELINES and not is_factory:
        raise BadInput(f"{unknown_name('agent', base, AGENT_NAMES)} {_OTHER_FORMS}")
    if setting is not None:
        raise BadInput(f"{base} takes no setting such as @{setting}: only policies and ISMCTS do.")
    if is_factory:
        from kafa.agents.external.python_factory import agent_from_factory

        return agent_from_factory(base)
    return BASELINES[word](seed)


def _split_setting(text: str) -> tuple[str, str | None]:
    """`pretrained@0.5` as its two parts. An `@` that belongs to a path stays in it."""
    base, at_sign, setting = text.rpartition("@")
    if not at_sign or _exists(text) or re.search(r"[/\\:]", setting) or _has_suffix(setting):
        return text, None
    return base.strip(), setting.strip()


def _is_path(text: str) -> bool:
    return _has_suffix(text) or _exists(text) or ("/" in text and ":" not in text)


def _has_suffix(text: str) -> bool:
    return text.lower().endswith(_FILE_SUFFIXES)


def _exists(text: str) -> bool:
    # os.path's test, unlike pathlib's, is simply false for a name that no file could have.
    return os.path.exists(os.path.expanduser(text))


def _parse_temperature(text: str) -> float:
    try:
        temperature = float(text)
    except ValueError:
        raise BadInput(f"A temperature is a number, as in @0.5, not {quote(text)}.") from None
    return check_temperature(temperature)


def _load_policy(source: str | None, rules: Rules, seed: int, temperature: float) -> Agent:
    """The policy at a path, or the shipped one. Importing torch is slow, so it waits till here."""
    if source is None:
        from kafa.agents.policy.pretrained import load_pretrained

        return load_pretrained(rules, seed, temperature=temperature)
    path = Path(os.path.expanduser(source))
    if path.suffix.lower() == ".py":
        raise BadInput(f"Name the function in {source} that makes the agent: {source}:FACTORY.")
    if not _exists(source):
        kind = "policy file" if _has_suffix(source) else "policy file or run folder"
        raise BadInput(f"There is no {kind} at {source}.")
    if path.suffix.lower() == ".onnx":
        from kafa.agents.policy.onnx_agent import OnnxAgent

        return OnnxAgent.load(path, rules, seed, temperature=temperature)
    from kafa.agents.policy.agent import PolicyAgent

    return PolicyAgent.load(path, rules, seed, temperature=temperature)
