"""The policy network: one tower for every suit, a trunk, and one head for every legal card."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kafa.agents.architectures.v1.input_layout import (
    CARD_FACTS,
    MATCH_FACTS,
    SUIT_FACTS,
    TABLE_FACTS,
    Facts,
    as_vectors,
    width_of,
)
from kafa.agents.architectures.v1.shape import NetworkShape
from kafa.envs.cards import HAND_SIZE, NUM_SUITS

# Finite, so that masked cards give a probability of zero and never a NaN.
MASKED_LOGIT = -1e9

_SUIT_KINDS = 3  # Clubs and diamonds are one kind; hearts; spades.


class Inputs(NamedTuple):
    """`Facts` as tensors."""

    table: Tensor
    match: Tensor
    suits: Tensor
    cards: Tensor
    card_suits: Tensor
    card_slots: Tensor

    @classmethod
    def of(cls, facts: Facts, device: torch.device | None = None) -> "Inputs":
        arrays = (as_vectors(part) if part.dtype.names else part for part in facts)
        tensors = map(torch.from_numpy, arrays)
        return cls(*(tensors if device is None else (part.to(device) for part in tensors)))


class Understanding(NamedTuple):
    """What the network makes of B positions. The card head and the critic both read it."""

    suits: Tensor  # (B, 4, suit_width)
    trunk: Tensor  # (B, trunk_width)


def pool_suits(suits: Tensor) -> list[Tensor]:
    """Clubs and diamonds play alike, so only their sum goes on: each teaches the other."""
    clubs, diamonds, hearts, spades = suits.unbind(1)
    return [clubs + diamonds, hearts, spades]


def dense(inputs: int, outputs: int, gain: float = 2**0.5, *, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.orthogonal_(layer.weight, gain)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class PolicyNetwork(nn.Module):
    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape = shape
        suit, trunk, card = shape.suit_width, shape.trunk_width, shape.card_width
        self.suit_tower = dense(width_of(SUIT_FACTS), suit)
        self.trunk_input = dense(_SUIT_KINDS * suit + width_of(TABLE_FACTS), trunk)
        # Zero until matches are trained on, so totals cannot derail a policy that never saw any.
        self.match_input = dense(width_of(MATCH_FACTS), trunk, 0, bias=False)
        self.trunk_blocks = nn.ModuleList(
            dense(trunk, trunk, 0.5) for _ in range(shape.trunk_blocks)
        )
        self.trunk_to_cards = dense(trunk, _SUIT_KINDS * card, 0.5)
        self.suit_to_cards = dense(suit, card, 0.5, bias=False)
        self.card_input = dense(width_of(CARD_FACTS), card, bias=False)
        self.card_hidden = dense(card, card)
        self.card_logit = dense(card, 1, 0.01, bias=False)

    def understand(self, table: Tensor, match: Tensor, suits: Tensor) -> Understanding:
        suits = self.suit_tower(suits.flatten(0, 1)).relu_().unflatten(0, (-1, NUM_SUITS))
        trunk = self.trunk_input(torch.cat([*pool_suits(suits), table], 1))
        trunk = trunk.add_(self.match_input(match)).relu_()
        for block in self.trunk_blocks:
            trunk = trunk + block(trunk).relu_()
        return Understanding(suits, trunk)

    def suit_contexts(self, seen: Understanding) -> Tensor:
        """What each suit's cards are told of the position: (B, 4, card_width)."""
        minor, hearts, spades = self.trunk_to_cards(seen.trunk).chunk(_SUIT_KINDS, 1)
        contexts: Tensor = self.suit_to_cards(seen.suits)
        return contexts + torch.stack([minor, minor, hearts, spades], 1)

    def score_cards(self, cards: Tensor, contexts: Tensor) -> Tensor:
        """One logit a card, from its facts and its suit's context."""
        hidden = self.card_input(cards).add_(contexts).relu_()
        logits: Tensor = self.card_logit(self.card_hidden(hidden).relu_())
        return logits.squeeze(-1)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Understanding]:
        """Logits (B, 13) for each position's legal cards, lowest id first, then masked."""
        seen = self.understand(inputs.table, inputs.match, inputs.suits)
        contexts = self.suit_contexts(seen).flatten(0, 1).index_select(0, inputs.card_suits)
        scores = self.score_cards(inputs.cards, contexts)
        logits = scores.new_full((len(inputs.table) * HAND_SIZE,), MASKED_LOGIT)
        return logits.index_copy_(0, inputs.card_slots, scores).view(-1, HAND_SIZE), seen
