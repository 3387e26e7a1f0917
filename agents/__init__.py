"""Agents: baselines, trained policies, and adapters for other people's programs."""

from typing import TYPE_CHECKING, Any

from kafa.agents.registry import load_agent
from kafa.agents.search.win_chances import win_chances
from kafa.envs.protocols import Agent, BatchAgent, ObservationAgent, RankingAgent

if TYPE_CHECKING:
    from kafa.agents.policy import NetworkAgent

__all__ = [
    "Agent",
    "BatchAgent",
    "NetworkAgent",
    "ObservationAgent",
    "RankingAgent",
    "load_agent",
    "win_chances",
]


def __getattr__(name: str) -> Any:
    if name == "NetworkAgent":  # It needs torch, which takes seconds to import.
        from kafa.agents.policy import NetworkAgent

        return NetworkAgent
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
