"""An entrant is an agent as a run knows it: a name, and a way to get the agent to play."""

import hashlib
import os
import pickle
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from kafa.agents.registry import FACTORY, AgentSpec, parse_agent
from kafa.configs.errors import BadInput
from kafa.envs.protocols import Agent
from kafa.envs.rollout import check_agent
from kafa.envs.rules import Rules, RulesLike

AgentLike: TypeAlias = str | Path | Agent


@dataclass(frozen=True)
class Entrant:
    name: str
    source: AgentSpec | bytes | Agent
    """A parsed name, a pickled agent, or the caller's own object."""
    is_outside: bool
    """Outside agents may be slow, keep state or fail. Kafa's batched agents do none of that."""
    sha256: str | None = None
    is_slow: bool = False

    @property
    def is_object(self) -> bool:
        return not isinstance(self.source, AgentSpec | bytes)

    def load(self, rules: Rules, seed: int) -> Agent:
        """A new agent, unless the entrant is the caller's own object."""
        if isinstance(self.source, bytes):
            copy: Agent = pickle.loads(self.source)  # From `packed`, never from a user's file.
            return copy
        if not isinstance(self.source, AgentSpec):
            return self.source
        agent = self.source.load(rules, seed)
        if not self.is_outside and getattr(agent, "sha256", None) != self.sha256:
            raise BadInput(f"{self.name} changed as the run began. Evaluate a copy of it.")
        return agent

    def packed(self) -> "Entrant":
        """The entrant in a form that can be sent to another process."""
        if not self.is_object:
            return self
        import cloudpickle  # Unlike pickle, it takes classes from a script or a notebook.

        try:
            return replace(self, source=cloudpickle.dumps(self.source))
        except Exception as error:
            raise BadInput(
                f"Agent {self.name!r} cannot be copied to a worker process ({error}). Give it by "
                "name, as 'file.py:factory', or leave out `workers` and `move_timeout`."
            ) from error


def enter(agent: AgentLike, rules: Rules, name: str | None = None) -> tuple[Entrant, Agent | None]:
    """The entrant for a name or an object and, unless it is an outside one, its agent."""
    if isinstance(agent, str | Path):
        spec = parse_agent(agent)
        loaded = None if spec.kind.is_outside else spec.load(rules)
        sha256 = _script_hash(spec) if spec.kind == FACTORY else getattr(loaded, "sha256", None)
        return Entrant(name or str(agent), spec, loaded is None, sha256, spec.kind.is_slow), loaded
    check_agent(agent)
    # A user's subclass of one of our agents is the user's code.
    is_ours = type(agent).__module__.startswith("kafa.") and not getattr(agent, "is_outside", False)
    name = name or str(getattr(agent, "name", type(agent).__name__))
    sha256, is_slow = getattr(agent, "sha256", None), bool(getattr(agent, "is_slow", False))
    return Entrant(name, agent, not is_ours, sha256, is_slow), agent if is_ours else None


def files_read(agents: Iterable[AgentLike], rules: RulesLike) -> list[str | Path]:
    """What a run with these may read, and so must not write."""
    specs = [parse_agent(agent) for agent in agents if isinstance(agent, str | Path)]
    rule_files = [rules] if isinstance(rules, str | Path) else []
    return [*rule_files, *(path for spec in specs for path in spec.files)]


def _script_hash(factory: AgentSpec) -> str | None:
    if not os.path.isfile(script := factory.files[0]):
        return None
    with open(script, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
