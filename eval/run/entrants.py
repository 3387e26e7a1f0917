"""An entrant is an agent as a run knows it: a name, and a way to get the agent to play."""

import hashlib
import os
import pickle
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from kafa.agents.external.ismcts import IsmctsAgent
from kafa.agents.loading import ISMCTS, load_agent
from kafa.configs.errors import BadInput, quote
from kafa.envs.protocols import Agent
from kafa.envs.rules import Rules

AgentLike: TypeAlias = str | Path | Agent


@dataclass(frozen=True)
class Entrant:
    name: str
    source: str | bytes | Agent
    """What `load_agent` takes, a pickled agent, or the caller's own object."""
    is_outside: bool
    """Outside agents may be slow, keep state or fail. Kafa's batched agents do none of that."""
    sha256: str | None = None
    is_search: bool = False
    """A search takes seconds a deal, and no time to start."""

    @property
    def is_object(self) -> bool:
        return not isinstance(self.source, str | bytes)

    def load(self, rules: Rules, seed: int) -> Agent:
        """A new agent, unless the entrant is the caller's own object."""
        if isinstance(self.source, bytes):
            copy: Agent = pickle.loads(self.source)  # From `packed`, never from a user's file.
            return copy
        if not isinstance(self.source, str):
            return self.source
        agent = load_agent(self.source, rules, seed)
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
        source = str(agent)
        if ":" in source and not any(map(os.path.exists, (source, source.rpartition("@")[0]))):
            is_search = source.lower().startswith(ISMCTS)
            return Entrant(name or source, source, True, _script_hash(source), is_search), None
        loaded = load_agent(agent, rules)
        return Entrant(name or source, source, False, getattr(loaded, "sha256", None)), loaded
    if isinstance(agent, type) or not callable(getattr(agent, "act", None)):
        raise BadInput(f"An agent is a name or an object with act(view), not {quote(agent)}.")
    is_ours = type(agent).__module__.startswith("kafa.") and hasattr(agent, "act_batch")
    name = name or str(getattr(agent, "name", type(agent).__name__))
    sha256, is_search = getattr(agent, "sha256", None), isinstance(agent, IsmctsAgent)
    entrant = Entrant(name, agent, not is_ours, sha256, is_search)
    return entrant, agent if is_ours else None


def _script_hash(name: str) -> str | None:
    """The hash of the file in `file.py:factory`."""
    script = os.path.expanduser(name.rpartition(":")[0])
    if not os.path.isfile(script):
        return None
    with open(script, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
