"""The passes between rivals, which a sight does not show but their play depends on.

A table of log-odds, counted in training, says how often a card that a seat began the play with
had been passed to it.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import NUM_CARDS, NUM_SEATS, PASS_SIZE, Card, CardSet, Seat
from kafa.envs.engine.cardsets import (
    above,
    count,
    holds,
    lowest,
    only,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import derive, uniform
from kafa.envs.engine.table import HOLD, PASSING, Indices, Table, Tables, seat_after

_PASS_ADDRESS = -100  # Under a sampled table's key, each card's draw lies below this.
_LENGTHS = 5
PASS_ODDS_SHAPE = (NUM_CARDS, _LENGTHS, 2)
"""By card, by how many of its suit the giver kept, and by whether one of those is higher."""

PassOdds: TypeAlias = NDArray[np.float32]


@kernel
def _first_hand(table: Table, seat: Seat) -> CardSet:
    cards: CardSet = table.hands[seat] | table.played[seat]
    return cards


@kernel
def _case_of(card: Card, kept: CardSet) -> tuple[Card, int, int]:
    length = min(count(kept & suit_cards(suit_of(card))), _LENGTHS - 1)
    return card, length, int(kept & above(card) != 0)


@kernel
def count_passes(tables: Tables, counts: NDArray[np.float64]) -> None:
    """Add to `counts[0]` the cards that were dealt to their holders, and to `[1]` the passed."""
    for table in tables:
        for giver in range(NUM_SEATS if table.direction != HOLD else 0):
            cards = _first_hand(table, seat_after(giver, table.direction))
            while cards:
                card, cards = lowest(cards), without_lowest(cards)
                was_passed = int(holds(table.passed[giver], card))
                counts[was_passed][_case_of(card, _first_hand(table, giver))] += 1


@kernel
def guess_passes(tables: Tables, viewers: Indices, odds: PassOdds) -> None:
    """At each table, draw anew the passes in which its viewer had no part."""
    scores = np.empty(NUM_CARDS)
    for row in range(len(tables)):
        table = tables[row]
        for giver in range(NUM_SEATS if table.direction != HOLD and table.phase != PASSING else 0):
            if viewers[row] not in (giver, seat_after(giver, table.direction)):
                table.passed[giver] = _draw_pass(table, giver, odds, scores)


@kernel
def _draw_pass(table: Table, giver: Seat, odds: PassOdds, scores: NDArray[np.float64]) -> CardSet:
    """Three cards in proportion to their odds: the first to finish in an exponential race."""
    cards = rest = _first_hand(table, seat_after(giver, table.direction))
    while rest:
        card, rest = lowest(rest), without_lowest(rest)
        rate = math.exp(odds[_case_of(card, _first_hand(table, giver))])
        scores[card] = -math.log1p(-uniform(derive(table.key, _PASS_ADDRESS - card))) / rate
    passed = 0
    for _ in range(PASS_SIZE):
        rest = cards & ~passed
        first = lowest(rest)
        while rest:
            card, rest = lowest(rest), without_lowest(rest)
            first = card if scores[card] < scores[first] else first
        passed |= only(first)
    return passed
