"""Agents: baselines, trained policies, and adapters for other people's programs."""

from kafa.agents.loading import load_agent
from kafa.envs.protocols import Agent, BatchAgent, RankingAgent

__all__ = ["Agent", "BatchAgent", "RankingAgent", "load_agent"]
