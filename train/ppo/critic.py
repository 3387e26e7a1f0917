"""The critic. It sees every hand, which only training may do."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.architectures.input_records import as_vectors, width_of
from kafa.agents.architectures.network import SUIT_KINDS, Network, Understanding, dense, pool_suits
from kafa.agents.architectures.v1.input_kernels import facts_of
from kafa.agents.architectures.v1.input_layout import MATCH_FACTS, SUIT_FACTS, TABLE_FACTS
from kafa.agents.architectures.v2.network import MatchNetwork
from kafa.envs.cards import NUM_SUITS
from kafa.envs.engine.table import Tables, sights_of
from kafa.train.ppo.hidden_facts import HIDDEN_FACTS, hidden_facts_of


def critic_for(actor: Network) -> nn.Module:
    """A module from what `actor` read and made of it, and the whole tables, to values.

    A value is the reward that the seat to act can expect at the end of the hand.
    """
    if actor.has_values:
        return OwnValues()
    width = actor.shape.critic_width
    if actor.widths is None:
        return LoneCritic(width)
    if isinstance(actor, MatchNetwork):
        return MatchCritic(width, *actor.widths, actor.match_input.in_features)
    return Critic(width, *actor.widths)


class Critic(nn.Module):
    """Reads the policy's trunk, and the hidden facts."""

    def __init__(self, width: int, suit_width: int, trunk_width: int) -> None:
        super().__init__()
        self.suit_tower = dense(suit_width + width_of(HIDDEN_FACTS), width // 2)
        self.hidden = dense(SUIT_KINDS * (width // 2) + trunk_width, width)
        self.value = dense(width, 1, 0.1)

    def forward(self, _inputs: object, seen: Understanding, tables: Tables) -> Tensor:
        values: Tensor = self.value(self.look(seen, tables))
        return values.squeeze(1)

    def look(self, seen: Understanding, tables: Tables | Tensor) -> Tensor:
        """In place of the tables it takes their hidden facts, if those are at hand."""
        hidden_facts = tables if isinstance(tables, Tensor) else hidden_facts_of(tables)
        facts = torch.as_tensor(hidden_facts).to(seen.suits)
        suits = self.suit_tower(torch.cat([seen.suits, facts], 2).flatten(0, 1)).relu_()
        summary = torch.cat([*pool_suits(suits.unflatten(0, (-1, NUM_SUITS))), seen.trunk], 1)
        hidden: Tensor = self.hidden(summary)
        return hidden.relu_()


class MatchCritic(Critic):
    """A value is about linear in the prices, so they set the weights of the last layer."""

    def __init__(self, width: int, suit_width: int, trunk_width: int, match_width: int) -> None:
        super().__init__(width, suit_width, trunk_width)
        self.match_to_value = dense(match_width, width + 1, 0, bias=False)

    def forward(self, inputs: Any, seen: Understanding, tables: Tables) -> Tensor:
        hidden, priced = self.look(seen, tables), self.match_to_value(inputs.match)
        weights, bias = priced[:, 1:] + self.value.weight, priced[:, 0] + self.value.bias
        values: Tensor = (hidden * weights).sum(1) + bias
        return values


class LoneCritic(Critic):
    """For a network that shares nothing: it reads the position's named facts for itself."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width_of(SUIT_FACTS), width_of(TABLE_FACTS) + width_of(MATCH_FACTS))

    def forward(self, inputs: object, _seen: object, tables: Tables) -> Tensor:
        facts = facts_of(sights_of(tables, np.arange(len(tables))))
        suits, table, match = (
            torch.from_numpy(as_vectors(part)).to(self.value.weight)
            for part in (facts.suits, facts.table, facts.match)
        )
        return super().forward(inputs, Understanding(suits, torch.cat([table, match], 1)), tables)


class OwnValues(nn.Module):
    def forward(self, _inputs: object, values: Tensor, _tables: Tables) -> Tensor:
        return values
