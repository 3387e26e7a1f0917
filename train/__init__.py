"""Self-play training with masked PPO, and the parts that a loop of your own can borrow."""

from kafa.train.advantages import seat_advantages
from kafa.train.api import TrainingResult, load_network, train
from kafa.train.recipe import Recipe
from kafa.train.soap import Soap

__all__ = ["Recipe", "Soap", "TrainingResult", "load_network", "seat_advantages", "train"]
