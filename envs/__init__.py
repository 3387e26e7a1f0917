"""Hearts environments for PettingZoo, Gymnasium and batched self-play, on one engine."""

from kafa.envs.game import Game
from kafa.envs.legality import IllegalAction
from kafa.envs.rules import Rules
from kafa.envs.view import View

__all__ = ["Game", "IllegalAction", "Rules", "View"]
