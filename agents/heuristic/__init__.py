"""`heuristic` and `shooter`: the game's usual advice as named rules, by subject."""

from kafa.moved import forward_names

__getattr__ = forward_names(__name__)
