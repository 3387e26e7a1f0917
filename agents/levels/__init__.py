"""Easy, medium, hard and all between: any policy, made to err as people do.

export/js/levels.mjs is the same in JavaScript. A test holds the two to the same cards.
"""

from kafa.agents.levels.agent import LevelAgent
from kafa.agents.levels.names import LEVELS, at_level, names_level

__all__ = ["LEVELS", "LevelAgent", "at_level", "names_level"]
