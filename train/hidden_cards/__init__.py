"""Trains the hidden-card model that `expert` samples its deals from."""

from kafa.train.hidden_cards.api import HiddenTrainingResult, train_hidden

__all__ = ["HiddenTrainingResult", "train_hidden"]
