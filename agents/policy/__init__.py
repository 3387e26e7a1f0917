"""Trained policies as agents, and their files."""

from kafa.moved import forward_names

__getattr__ = forward_names(__name__)
