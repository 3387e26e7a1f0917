"""What the critic is told of the hands that the seat to act cannot see."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.input_records import (
    COUNT_UNIT,
    NUM_RIVALS,
    as_vectors,
    new_records,
    record_of,
)
from kafa.envs.cards import NUM_SEATS, NUM_SUITS, CardSet
from kafa.envs.engine.cardsets import QUEEN, above, below, count, highest, lowest, suit_cards
from kafa.envs.engine.kernels import inline_kernel, kernel
from kafa.envs.engine.table import PASSING, Indices, Table, Tables, seat_after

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
    facts = new_records(HIDDEN_FACTS, len(tables) * NUM_SUITS).reshape(-1, NUM_SUITS)
    _write_hidden_facts(tables, facts)
    return as_vectors(facts)


@kernel
def _write_hands(table: Table, hands: Indices) -> CardSet:
    """By place, with the cards that are on their way in the pass. Gives all the cards in them."""
    in_play = 0
    for place in range(NUM_SEATS):
        seat = seat_after(table.turn, place)
        hands[place] = table.hands[seat]
        if table.phase == PASSING:
            hands[place] |= table.passed[seat_after(seat, -table.direction)]
        in_play |= hands[place]
    return in_play


@kernel
def _write_hidden_facts(tables: Tables, facts: NDArray[Any]) -> None:
    hands = np.empty(NUM_SEATS, np.int64)
    for row in range(len(tables)):
        write_hidden_facts(tables[row], facts[row], hands)


@inline_kernel
def write_hidden_facts(table: Table, facts: NDArray[Any], hands: Indices) -> None:
    """One table's, into records that are all zeros. `hands` is scratch space."""
    in_play = _write_hands(table, hands)
    for suit in range(NUM_SUITS):
        out = facts[suit]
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
