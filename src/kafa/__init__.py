"""Hearts for reinforcement learning: environments, agents, a trainer and a benchmark."""

import sys

from kafa.moved import MovedModules

__version__ = "0.1.0"

sys.meta_path.append(MovedModules())
