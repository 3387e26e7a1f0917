"""Agents: baselines, trained policies, and adapters for other people's programs."""

from kafa.agents.loading import load_agent
from kafa.agents.search.win_chances import win_chances
from kafa.envs.protocols import Agent, BatchAgent, ObservationAgent, RankingAgent

__all__ = ["Agent", "BatchAgent", "ObservationAgent", "RankingAgent", "load_agent", "win_chances"]
