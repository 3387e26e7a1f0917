"""Turns an agent's name into the agent. The name is parsed here, and nowhere else."""

import logging
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kafa.agents.kinds import FACTORY, FILE_SUFFIXES, NAMED, POLICY_FILE, PROGRAM, Kind, Request
from kafa.agents.policy.card_choice import check_temperature
from kafa.configs.errors import BadInput, quote, unknown_name
from kafa.envs.engine.randomness import check_seed
from kafa.envs.protocols import Agent
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

_PROGRAM_PREFIX = "exec:"
_OTHER_FORMS = (
    "Or give a .safetensors or .onnx file, a run folder, module:factory, file.py:factory "
    "or exec:COMMAND."
)


class AgentSpec(NamedTuple):
    """What a name stands for. Making one opens no file and runs none of the user's code."""

    kind: Kind
    source: str
    setting: str | None = None

    @property
    def files(self) -> list[str]:
        """The paths that it may read, the main one first: a command must not write to them."""
        if self.kind == FACTORY:
            code = os.path.expanduser(self.source.rpartition(":")[0].strip())
            return [code if _has_suffix(code) else code.replace(".", "/") + ".py"]
        if self.kind == PROGRAM:
            with suppress(ValueError):
                return shlex.split(self.source)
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
    if text.lower().startswith(_PROGRAM_PREFIX):
        return AgentSpec(PROGRAM, text[len(_PROGRAM_PREFIX) :])
    source, setting = _split_setting(text)
    word = source.lower()
    # A `Path` always means a file or folder, even one that is called `duck`.
    if isinstance(name, str) and word in NAMED:
        kind, source = NAMED[word], word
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


def _split_setting(text: str) -> tuple[str, str | None]:
    """`pretrained@0.5` as its two parts. An `@` that belongs to a path stays in it."""
    base, at_sign, setting = text.rpartition("@")
    if not at_sign or _exists(text) or re.search(r"[/\\:]", setting) or _has_suffix(setting):
        return text, None
    return base.strip(), setting.strip()


def _is_path(text: str) -> bool:
    return _has_suffix(text) or _exists(text) or ("/" in text and ":" not in text)


def _has_suffix(text: str) -> bool:
    return text.lower().endswith(FILE_SUFFIXES)


def _exists(text: str) -> bool:
    # os.path's test, unlike pathlib's, is simply false for a name that no file could have.
    return os.path.lexists(os.path.expanduser(text))
