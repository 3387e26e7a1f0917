"""A small network of your own over kafa's features.

Usage: kafa train --network examples/feature_net.py:FeatureNet --minutes 3
"""

import torch
from torch import nn

from kafa.agents import FeatureEncoder


class FeatureNet(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.features = FeatureEncoder()
        table, suit, card = self.features.widths
        self.suit = nn.Sequential(nn.Linear(suit, width), nn.ReLU())
        self.trunk = nn.Sequential(nn.Linear(table + 4 * width, 2 * width), nn.ReLU())
        self.context = nn.Linear(2 * width, width)
        self.query = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, card))

    def forward(self, observation):
        table, suits, cards = self.features(observation)
        suits = self.suit(suits)  # (B, 4, width)
        context = self.context(self.trunk(torch.cat([table, suits.flatten(1)], 1)))
        query = self.query(suits + context[:, None])  # How each suit weighs its cards' features.
        return (cards.unflatten(1, (13, 4)) * query[:, None]).sum(3).flatten(1)
