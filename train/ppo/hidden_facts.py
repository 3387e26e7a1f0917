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
from kafa.envs.cards import NUM_SEATS, NUM_SUITS, QUEEN_OF_SPADES, CardSet
from kafa.envs.engine.cardsets import (
    QUEEN,
    above,
    below,
    count,
    highest,
    holds,
    lowest,
    only,
    suit_cards,
)
from kafa.envs.engine.kernels import kernel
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

_LOWEST, _HIGHEST = 6, 4
# What v2's critic is told of each suit besides.
HOLDER_FACTS = record_of(
    lowest=_LOWEST * NUM_SEATS,  # Of the cards in play: who holds the lowest, the next...
    highest=_HIGHEST * NUM_SEATS,
    can_overtake=NUM_RIVALS,
    can_duck=NUM_RIVALS,
    catches_queen=NUM_RIVALS,
)

# And of each legal card, by rival.
CONTEST_FACTS = record_of(
    higher=NUM_RIVALS, lower=NUM_RIVALS, must_overtake=NUM_RIVALS, must_duck=NUM_RIVALS
)


def hidden_facts_of(tables: Tables) -> NDArray[np.float32]:
    """(B, 4, width): what the seat to act cannot see, suit by suit."""
    facts = new_records(HIDDEN_FACTS, len(tables) * NUM_SUITS).reshape(-1, NUM_SUITS)
    _write_hidden_facts(tables, facts)
    return as_vectors(facts)


def holder_facts_of(tables: Tables) -> NDArray[np.float32]:
    """(B, 4, width)"""
    facts = new_records(HOLDER_FACTS, len(tables) * NUM_SUITS).reshape(-1, NUM_SUITS)
    _write_holder_facts(tables, facts)
    return as_vectors(facts)


def contest_facts_of(tables: Tables, size: int) -> NDArray[np.float32]:
    """(size, width): a row for each legal card, table by table and lowest id first, then zeros."""
    facts = new_records(CONTEST_FACTS, size)
    _write_contest_facts(tables, facts)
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
        in_play = _write_hands(tables[row], hands)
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


@kernel
def _write_holder_facts(tables: Tables, facts: NDArray[Any]) -> None:
    hands = np.empty(NUM_SEATS, np.int64)
    for row in range(len(tables)):
        table = tables[row]
        in_play = _write_hands(table, hands)
        catchers = above(QUEEN_OF_SPADES) if in_play & QUEEN else 0
        for suit in range(NUM_SUITS):
            out, cards = facts[row, suit], in_play & suit_cards(suit)
            _write_holders(hands, cards, False, out.lowest)
            _write_holders(hands, cards, True, out.highest)
            for rival in range(NUM_RIVALS):
                held = hands[rival + 1] & cards
                out.catches_queen[rival] = held & catchers != 0
                if table.trick:
                    out.can_overtake[rival] = held & above(table.winning_card) != 0
                    out.can_duck[rival] = held & below(table.winning_card) != 0


@kernel
def _write_holders(hands: Indices, cards: CardSet, from_top: bool, out: Any) -> None:
    for number in range(min(count(cards), len(out) // NUM_SEATS)):
        card = highest(cards) if from_top else lowest(cards)
        cards &= ~only(card)
        for place in range(NUM_SEATS):
            out[number * NUM_SEATS + place] = holds(hands[place], card)


@kernel
def _write_contest_facts(tables: Tables, facts: NDArray[Any]) -> None:
    number = 0
    for row in range(len(tables)):
        table = tables[row]
        left = table.legal
        while left:
            card, out = lowest(left), facts[number]
            left, number = left & ~only(card), number + 1
            for rival in range(NUM_RIVALS):
                hand = table.hands[seat_after(table.turn, rival + 1)]
                higher, lower = count(hand & above(card)), count(hand & below(card))
                out.higher[rival], out.lower[rival] = higher / COUNT_UNIT, lower / COUNT_UNIT
                out.must_overtake[rival] = higher > 0 and lower == 0
                out.must_duck[rival] = lower > 0 and higher == 0
