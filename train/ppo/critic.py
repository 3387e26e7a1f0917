"""The critic. It sees every hand, which only training may do."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from kafa.agents.architectures.input_records import (
    COUNT_UNIT,
    NUM_RIVALS,
    as_vectors,
    record_of,
    width_of,
)
from kafa.agents.architectures.network import Network, Understanding, dense, pool_suits
from kafa.agents.architectures.v1.input_kernels import facts_of
from kafa.agents.architectures.v1.input_layout import MATCH_FACTS, SUIT_FACTS, TABLE_FACTS
from kafa.envs.cards import NUM_SEATS, NUM_SUITS
from kafa.envs.engine.cardsets import QUEEN, above, below, count, highest, lowest, suit_cards
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import PASSING, Tables, seat_after, sights_of

# For each suit, by rival. "Others" are the three other seats' cards of the suit.
HIDDEN_FACTS = record_of(
    length=NUM_RIVALS,
    has_any=NUM_RIVALS,
    has_two=NUM_RIVALS,
    has_three=NUM_RIVALS,
    others_below_lowest=NUM_RIVALS,
    others_above_highest=NUM_RIVALS,
    ours_below_lowest=NUM_RIVALS,
    has_top=NUM_RIVALS,
    has_queen=NUM_RIVALS,
    has_queen_elsewhere=NUM_RIVALS,
    void_with_queen=NUM_RIVALS,
)


def hidden_facts_of(tables: Tables) -> NDArray[np.float32]:
    """(B, 4, width): what the seat to act cannot see, suit by suit."""
    facts = np.zeros((len(tables), NUM_SUITS), HIDDEN_FACTS)
    _write_hidden_facts(tables, facts)
    return as_vectors(facts)


@kernel
def _write_hidden_facts(tables: Tables, facts: NDArray[Any]) -> None:
    hands = np.empty(NUM_SEATS, np.int64)
    for row in range(len(tables)):
        table = tables[row]
        in_play = 0
        for place in range(NUM_SEATS):
            seat = seat_after(table.turn, place)
            hands[place] = table.hands[seat]
            if table.phase == PASSING:
                hands[place] |= table.passed[seat_after(seat, -table.direction)]
            in_play |= hands[place]
        for suit in range(NUM_SUITS):
            out = facts[row, suit]
            for rival in range(NUM_RIVALS):
                hand = hands[rival + 1]
                held, others = hand & suit_cards(suit), in_play & ~hand
                out.has_queen[rival] = held & QUEEN != 0
                out.has_queen_elsewhere[rival] = hand & ~held & QUEEN != 0
                if not held:
                    out.void_with_queen[rival] = hand & QUEEN != 0
                    continue
                under, over = below(lowest(held)), above(highest(held))
                out.length[rival] = count(held) / COUNT_UNIT
                out.has_any[rival] = 1
                out.has_two[rival] = count(held) >= 2
                out.has_three[rival] = count(held) >= 3
                out.others_below_lowest[rival] = count(others & under) / COUNT_UNIT
                out.others_above_highest[rival] = count(others & over) / COUNT_UNIT
                out.ours_below_lowest[rival] = count(hands[0] & under) / COUNT_UNIT
                out.has_top[rival] = not others & over


def critic_for(actor: Network) -> nn.Module:
    """A module from the second output of `actor`, and the whole tables, to values (B,)."""
    if actor.has_values:
        return OwnValues()
    width = actor.shape.critic_width
    return Critic(width, *actor.widths) if actor.widths else LoneCritic(width)


class Critic(nn.Module):
    """Predicts the reward of the seat to act at the end of the hand, from the policy's trunk."""

    def __init__(self, width: int, suit_width: int, trunk_width: int) -> None:
        super().__init__()
        self.suit_tower = dense(suit_width + width_of(HIDDEN_FACTS), width // 2)
        self.hidden = dense(3 * (width // 2) + trunk_width, width)
        self.value = dense(width, 1, 0.1)

    def forward(self, seen: Understanding, tables: Tables) -> Tensor:
        hidden_facts = torch.from_numpy(hidden_facts_of(tables)).to(seen.suits)
        suits = torch.cat([seen.suits, hidden_facts], 2).flatten(0, 1)
        suits = self.suit_tower(suits).relu_().unflatten(0, (-1, NUM_SUITS))
        hidden = self.hidden(torch.cat([*pool_suits(suits), seen.trunk], 1)).relu_()
        values: Tensor = self.value(hidden)
        return values.squeeze(1)


class LoneCritic(Critic):
    """For a network that shares nothing: it reads the position's named facts for itself."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width_of(SUIT_FACTS), width_of(TABLE_FACTS) + width_of(MATCH_FACTS))

    def forward(self, _seen: object, tables: Tables) -> Tensor:
        facts = facts_of(sights_of(tables, np.arange(len(tables))))
        suits, table, match = (
            torch.from_numpy(as_vectors(part)).to(self.value.weight)
            for part in (facts.suits, facts.table, facts.match)
        )
        return super().forward(Understanding(suits, torch.cat([table, match], 1)), tables)


class OwnValues(nn.Module):
    def forward(self, values: Tensor, _tables: Tables) -> Tensor:
        return values
