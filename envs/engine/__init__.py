"""The compiled rules of the game, and the card sets, tables and randomness under them."""

from kafa.moved import forward_names

__getattr__ = forward_names(__name__)
