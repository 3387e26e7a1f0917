"""The critic. It sees every hand, which only training may do."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.architectures.input_records import as_vectors, width_of
from kafa.agents.architectures.network import SUIT_KINDS, Network, Understanding, dense, pool_suits
from kafa.agents.architectures.v1.input_kernels import facts_of
from kafa.agents.architectures.v1.input_layout import (
    CARD_FACTS,
    MATCH_FACTS,
    SUIT_FACTS,
    TABLE_FACTS,
)
from kafa.agents.architectures.v1.network import Inputs
from kafa.agents.architectures.v2.input_layout import PRICED_FACTS
from kafa.envs.cards import HAND_SIZE, NUM_SUITS
from kafa.envs.engine.table import Tables, sights_of
from kafa.train.ppo.hidden_facts import (
    CONTEST_FACTS,
    HIDDEN_FACTS,
    HOLDER_FACTS,
    contest_facts_of,
    hidden_facts_of,
    holder_facts_of,
)

_CARD_INPUTS = width_of(CARD_FACTS) + len(PRICED_FACTS) + width_of(CONTEST_FACTS)


class Verdict(NamedTuple):
    values: Tensor
    """(B,) the reward that the seat to act can expect at the end of the hand."""
    guess_errors: Tensor | None = None
    """(B,) how badly the policy guesses the hidden facts, where it learns to."""
    card_values: Tensor | None = None
    """(B, 13) what each legal card is worth, up to a constant, where the critic can tell."""


def critic_for(actor: Network) -> nn.Module:
    """A module from what `actor` read and made of it, and the whole tables, to a `Verdict`."""
    if actor.has_values:
        return OwnValues()
    width = actor.shape.critic_width
    if actor.widths is None:
        return LoneCritic(width)
    return (TeachingCritic if actor.learns_to_guess else Critic)(width, *actor.widths)


class Critic(nn.Module):
    """Reads the policy's trunk, and the hidden facts."""

    def __init__(self, width: int, suit_width: int, trunk_width: int) -> None:
        super().__init__()
        self.suit_tower = dense(suit_width + width_of(HIDDEN_FACTS), width // 2)
        self.hidden = dense(SUIT_KINDS * (width // 2) + trunk_width, width)
        self.value = dense(width, 1, 0.1)

    def forward(self, _inputs: object, seen: Understanding, tables: Tables) -> Verdict:
        hidden_facts = torch.from_numpy(hidden_facts_of(tables)).to(seen.suits)
        _, summary = _look(self.suit_tower, seen, hidden_facts)
        return Verdict(self.value(self.hidden(summary).relu_()).squeeze(1))


class TeachingCritic(nn.Module):
    """It is told more, and teaches more, since rewards alone are a noisy lesson.

    It values every legal card, and makes the policy guess the hidden facts from what it can see.
    """

    def __init__(self, width: int, suit_width: int, trunk_width: int) -> None:
        super().__init__()
        facts = width_of(HIDDEN_FACTS) + width_of(HOLDER_FACTS)
        self.suit_tower = dense(suit_width + facts, width)
        self.hidden = dense(SUIT_KINDS * width + trunk_width, 2 * width)
        self.block = dense(2 * width, 2 * width, 0.5)
        self.value = dense(2 * width, 1, 0.1)
        self.guess = dense(suit_width, facts, 0.1)
        self.card_input = dense(_CARD_INPUTS, width, 1)
        self.suit_to_cards = dense(width, width, 0.5, bias=False)
        self.hidden_to_cards = dense(2 * width, width, 0.5, bias=False)
        self.card_value = dense(width, 1, 0.05, bias=False)

    def forward(self, inputs: Inputs, seen: Understanding, tables: Tables) -> Verdict:
        parts = hidden_facts_of(tables), holder_facts_of(tables)
        facts = torch.cat([torch.from_numpy(part).to(seen.suits) for part in parts], 2)
        suits, summary = _look(self.suit_tower, seen, facts)
        hidden = self.hidden(summary).relu_()
        hidden = hidden + self.block(hidden).relu_()
        values = self.value(hidden).squeeze(1)
        if not self.training:
            return Verdict(values)
        misses = (self.guess(seen.suits) - facts).flatten(1)
        contexts = self.suit_to_cards(suits) + self.hidden_to_cards(hidden).unsqueeze(1)
        return Verdict(values, (misses * misses).mean(1), self._cards(inputs, contexts, tables))

    def _cards(self, inputs: Inputs, contexts: Tensor, tables: Tables) -> Tensor:
        facts = torch.from_numpy(contest_facts_of(tables, len(inputs.cards))).to(inputs.cards)
        cards = self.card_input(torch.cat([inputs.cards, facts], 1))
        cards = cards.add_(contexts.flatten(0, 1).index_select(0, inputs.card_suits)).relu_()
        values: Tensor = self.card_value(cards).squeeze(1)
        slots = values.new_zeros(len(tables) * HAND_SIZE)
        return slots.index_copy_(0, inputs.card_slots, values).view(-1, HAND_SIZE)


class LoneCritic(Critic):
    """For a network that shares nothing: it reads the position's named facts for itself."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width_of(SUIT_FACTS), width_of(TABLE_FACTS) + width_of(MATCH_FACTS))

    def forward(self, inputs: object, _seen: object, tables: Tables) -> Verdict:
        facts = facts_of(sights_of(tables, np.arange(len(tables))))
        suits, table, match = (
            torch.from_numpy(as_vectors(part)).to(self.value.weight)
            for part in (facts.suits, facts.table, facts.match)
        )
        return super().forward(inputs, Understanding(suits, torch.cat([table, match], 1)), tables)


class OwnValues(nn.Module):
    def forward(self, _inputs: object, values: Tensor, _tables: Tables) -> Verdict:
        return Verdict(values)


def _look(suit_tower: nn.Module, seen: Understanding, facts: Tensor) -> tuple[Tensor, Tensor]:
    """Each suit in the light of the hidden facts, and all of them beside the policy's trunk."""
    suits = suit_tower(torch.cat([seen.suits, facts], 2).flatten(0, 1)).relu_()
    suits = suits.unflatten(0, (-1, NUM_SUITS))
    return suits, torch.cat([*pool_suits(suits), seen.trunk], 1)
