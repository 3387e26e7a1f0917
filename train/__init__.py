"""Self-play training with masked PPO."""

from kafa.train.api import TrainingResult, load_network, train
from kafa.train.recipe import Recipe

__all__ = ["Recipe", "TrainingResult", "load_network", "train"]
