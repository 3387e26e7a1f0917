"""What the network's outputs mean. For each holding it gives log-odds of two kinds.

Those of single cards make a deal as likely as the product of its cards' weights, which can be
sampled exactly. A product cannot say "all or none of these", as in a suit emptied by the pass,
so those of patterns then choose among several such deals.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.input_records import NUM_RIVALS
from kafa.agents.architectures.reader.inputs import NUM_CLUES, Clues
from kafa.envs.cards import NUM_CARDS, NUM_RANKS, NUM_SEATS, NUM_SUITS, CardSet, Suit
from kafa.envs.engine.cardsets import (
    QUEEN,
    count,
    lowest,
    rank_of,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.hidden_cards import ByRival, Weights
from kafa.envs.engine.kernels import kernel, lean_kernel
from kafa.envs.engine.table import Sights, seat_after

Odds: TypeAlias = NDArray[np.float32]
"""(B, 3, 4, NUM_ODDS), by rival and suit."""

_LENGTHS = 7

# Where each kind of output starts. Single cards: by rank, and for being in each clue.
CLUE_ODDS = NUM_RANKS
PATTERN_ODDS = CLUE_ODDS + NUM_CLUES
# Patterns, counted from there: any card of each clue, several, the length, the length beside Q♠.
_SEVERAL = NUM_CLUES
_LENGTH = 2 * NUM_CLUES
_LENGTH_WITH_QUEEN = _LENGTH + _LENGTHS
NUM_ODDS = PATTERN_ODDS + _LENGTH_WITH_QUEEN + _LENGTHS

_LIMIT = 14.0  # On a card's log-odds, so that no deal that the rules allow is ever ruled out.


@kernel
def card_weights(sights: Sights, odds: Odds, clues: Clues) -> Weights:
    """(B, 4, 52): the weight of each card with each seat."""
    weights = np.full((len(odds), NUM_SEATS, NUM_CARDS), -np.inf)
    for row in range(len(odds)):
        for rival in range(NUM_RIVALS):
            out = weights[row, seat_after(sights[row].turn, rival + 1)]
            for card in range(NUM_CARDS):
                out[card] = odds[row, rival, suit_of(card), rank_of(card)]
            for clue in range(NUM_CLUES):
                cards = clues[row, rival, clue]
                while cards:
                    card, cards = lowest(cards), without_lowest(cards)
                    out[card] += odds[row, rival, suit_of(card), CLUE_ODDS + clue]
        for card in range(NUM_CARDS):
            by_seat = weights[row, :, card]
            most = max(by_seat[0], by_seat[1], by_seat[2], by_seat[3])
            for seat in range(NUM_SEATS):
                by_seat[seat] = math.exp(max(by_seat[seat] - most, -_LIMIT))
    return weights


@lean_kernel
def patterns_of(hand: CardSet, suit: Suit, clues: Clues, rival: int) -> int:
    """The patterns that a holding shows, as bits."""
    holding = hand & suit_cards(suit)
    length = min(count(holding), _LENGTHS - 1)
    patterns = 1 << _LENGTH + length | (hand & QUEEN != 0) << _LENGTH_WITH_QUEEN + length
    for clue in range(NUM_CLUES):
        held = holding & clues[rival, clue]
        patterns |= (held != 0) << clue | (without_lowest(held) != 0) << _SEVERAL + clue
    return patterns


@lean_kernel
def pattern_odds(hands: ByRival, odds: Odds, clues: Clues) -> float:
    """What its patterns add to a deal's log-odds. `odds` and `clues` are one sight's."""
    total = 0.0
    for rival in range(NUM_RIVALS):
        for suit in range(NUM_SUITS):
            patterns = patterns_of(hands[rival], suit, clues, rival)
            while patterns:
                total += odds[rival, suit, PATTERN_ODDS + lowest(patterns)]
                patterns = without_lowest(patterns)
    return total
