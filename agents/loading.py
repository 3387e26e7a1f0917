"""Turns an agent's name into the agent."""

from collections.abc import Callable
from pathlib import Path

from kafa.agents.baselines import DuckAgent, RandomAgent
from kafa.configs.errors import BadInput, unknown_name
from kafa.envs.protocols import Agent
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

BASELINES: dict[str, Callable[[int], Agent]] = {"random": RandomAgent, "duck": DuckAgent}


def load_agent(name: str | Path, rules: RulesLike = DEFAULT_RULES, seed: int = 0) -> Agent:
    """The agent that `name` stands for."""
    Rules.load(rules)
    if name not in BASELINES:
        raise BadInput(unknown_name("agent", name, BASELINES))
    return BASELINES[str(name)](seed)
