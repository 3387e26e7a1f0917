"""Self-play training with masked PPO, and the parts that a loop of your own can borrow.

ppo.py is one update from top to bottom, run.py the loop around it, and recipe.py its settings.
"""

from kafa.train.advantages import seat_advantages
from kafa.train.exploitability import Exploitability, exploit
from kafa.train.job import TrainingResult, train, train_seeds
from kafa.train.plot import LearningCurves, plot_runs
from kafa.train.ppo import Batch, ppo_loss
from kafa.train.recipe import Recipe
from kafa.train.soap import Soap
from kafa.train.starting import load_network

__all__ = [
    "Batch",
    "Exploitability",
    "LearningCurves",
    "Recipe",
    "Soap",
    "TrainingResult",
    "exploit",
    "load_network",
    "plot_runs",
    "ppo_loss",
    "seat_advantages",
    "train",
    "train_seeds",
]
