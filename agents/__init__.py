"""Agents: baselines, trained policies, networks to train, and adapters for other programs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kafa.agents.registry import load_agent
from kafa.agents.search.win_chances import win_chances
from kafa.envs.protocols import Agent, BatchAgent, ObservationAgent, RankingAgent

if TYPE_CHECKING:
    from kafa.agents.module_agent import NetworkAgent
    from kafa.agents.nets.features.encoder import FeatureEncoder
    from kafa.agents.nets.model import PolicyNet
    from kafa.agents.nets.policy_file import save_policy

__all__ = [
    "Agent",
    "BatchAgent",
    "FeatureEncoder",
    "NetworkAgent",
    "ObservationAgent",
    "PolicyNet",
    "RankingAgent",
    "load_agent",
    "save_policy",
    "win_chances",
]

# These need torch, which takes seconds to import, so each is imported when it is first asked for.
_WITH_TORCH = {
    "FeatureEncoder": "kafa.agents.nets.features.encoder",
    "NetworkAgent": "kafa.agents.module_agent",
    "PolicyNet": "kafa.agents.nets.model",
    "save_policy": "kafa.agents.nets.policy_file",
}


def __getattr__(name: str) -> Any:
    if name not in _WITH_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_WITH_TORCH[name]), name)


def __dir__() -> list[str]:
    return __all__
