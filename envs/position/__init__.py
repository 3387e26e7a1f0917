"""A position is a view as JSON: reading and writing one, and checking that it can arise."""

from kafa.moved import forward_names

__getattr__ = forward_names(__name__)
