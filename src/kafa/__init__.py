"""Hearts for reinforcement learning: environments, agents, a trainer and a benchmark."""

__version__ = "0.3.0"
