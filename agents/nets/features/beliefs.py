"""Features that follow from the belief network's predictions.

A holding is one rival's cards of one suit. For each, the belief network gives logits for its shape
(its length, with and without Q♠ in that rival's hand) and for the ranks of its lowest and highest
card. What the rules exclude is masked out. During the pass, all these features are zero.
"""

import math
from typing import Any

import numpy as np

from kafa.agents.nets.features.layout import NUM_RIVALS, ONE_CARD, Floats, record_of, width_of
from kafa.agents.nets.simd import record_at
from kafa.envs.cards import NUM_RANKS, NUM_SEATS, NUM_SUITS, QUEEN_OF_SPADES, SPADES, Card, CardSet
from kafa.envs.engine.bitboards import (
    PENALTY_CARDS,
    QUEEN,
    above,
    below,
    count,
    highest,
    holds,
    lowest,
    only,
    rank_of,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.jit import inline_kernel, large_kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import (
    PASSING,
    Indices,
    InfoState,
    InfoStates,
    cards_in_trick,
    may_hold,
    seat_after,
    unseen_cards,
)

LENGTHS = 6  # From 0 cards to 5 or more.
# Where each kind of output starts. The lengths without the queen come first.
WITH_QUEEN = LENGTHS
LOWEST = 2 * LENGTHS
HIGHEST = LOWEST + NUM_RANKS
NUM_OUTPUTS = HIGHEST + NUM_RANKS
_PADDED_OUTPUTS = 40  # Whole vectors, which a row of logits has room for.
LARGEST_LOGIT = 20.0

# For each rival in each suit. All are probabilities, but for the two counts.
HOLDING_BELIEFS = record_of(
    at_most=4,  # 0, 1, 2 or 3 cards.
    queen=1,
    queen_and_at_most=3,
    has_top=1,  # The highest unseen card.
    unseen_below=1,  # How many lie below its lowest card...
    unseen_above=1,  # ...and above its highest.
    must_overtake_our_lowest=1,
    can_overtake_our_highest=1,
)

CARD_BELIEFS = record_of(
    must_overtake=NUM_RIVALS,  # It has cards of the suit, and none is lower.
    can_overtake=NUM_RIVALS,
    # Were the card led:
    none_must_overtake=1,
    none_can_overtake=1,
    # Of a card that leads or overtakes, given the seats that play after it:
    wins_if_ducked=1,
    wins_anyway=1,
    voids=1,  # How many of them will discard...
    meets_queen=1,  # ...or can give it the queen.
    forces_queen=1,  # A spade below her, where she is bare.
    # `wins_if_ducked`, times:
    wins_discards=1,
    wins_queen=1,
    wins_points=1,
)


_HOLDING_WIDTH = width_of(HOLDING_BELIEFS)
_ROUNDER = 1.5 * 2**23  # A float of this size has no room for a fraction.
_LOG2_E, _LN_2_HIGH, _LN_2_LOW = math.log2(math.e), 0.693359375, math.log(2) - 0.693359375


@large_kernel
def holdings_in_doubt(info_states: InfoStates) -> Indices:
    """The rows of logits that count. A rival who can hold neither the suit nor Q♠ needs none."""
    holdings, found = np.empty(len(info_states) * NUM_RIVALS * NUM_SUITS, np.int64), 0
    for row in range(len(info_states)):
        for rival in range(NUM_RIVALS):
            possible = may_hold(info_states[row], seat_after(info_states[row].turn, rival + 1))
            for suit in range(NUM_SUITS):
                holdings[found] = (row * NUM_RIVALS + rival) * NUM_SUITS + suit
                found += possible & (suit_cards(suit) | QUEEN) != 0
    return holdings[:found]


@large_kernel
def write_beliefs(
    info_states: InfoStates,
    logits: Floats,
    suits: Floats,
    suit_start: int,
    cards: Floats,
    card_start: int,
) -> None:
    """Into the features of the suits, rival after rival, and of the legal cards.

    `logits` have a row for each holding of the info states past the pass, and are overwritten.
    """
    read = written = 0
    for row in range(len(info_states)):
        info = info_states[row]
        if info.phase != PASSING:
            chances = logits[read : read + NUM_RIVALS * NUM_SUITS]
            _write_one(info, chances, suits[row], suit_start, cards[written:], card_start)
            read += len(chances)
        written += count(info.legal)


@lean_kernel
def _write_one(
    info: InfoState, chances: Floats, suits: Floats, suit_start: int, cards: Floats, card_start: int
) -> None:
    """`chances` come in as logits."""
    hand, unseen = info.hands[info.turn], unseen_cards(info)
    for rival in range(NUM_RIVALS):
        possible = may_hold(info, seat_after(info.turn, rival + 1))
        for suit in range(NUM_SUITS):
            own, in_suit = chances[rival * NUM_SUITS + suit], suit_cards(suit)
            _to_chances(own, (possible & in_suit) >> suit, possible & QUEEN != 0)
            holding = _holding(suits[suit, suit_start:], rival)
            _write_holding(own, (hand & in_suit) >> suit, (unseen & in_suit) >> suit, holding)
    legal = info.legal
    for slot in range(count(legal)):
        card, legal = lowest(legal), without_lowest(legal)
        out = record_at(cards[slot, card_start:], CARD_BELIEFS)
        _write_card(info, card, chances, suits[suit_of(card), suit_start:], out)


@inline_kernel
def _holding(holdings: Floats, rival: int) -> Any:
    return record_at(holdings[rival * _HOLDING_WIDTH :], HOLDING_BELIEFS)


@inline_kernel
def _to_chances(logits: Floats, possible: CardSet, may_hold_queen: bool) -> None:
    """In place. The chances of the lowest card, like those of the highest, leave out a void's.

    `possible` is moved to clubs.
    """
    if not (possible or may_hold_queen):
        logits[:NUM_OUTPUTS], logits[0] = 0, 1
        return
    for output in range(_PADDED_OUTPUTS):
        logits[output] = _exp(logits[output])
    for length in range(LENGTHS):
        logits[length] *= np.float32(length <= count(possible))
        logits[WITH_QUEEN + length] *= np.float32((length <= count(possible)) & may_hold_queen)
    for rank in range(NUM_RANKS):
        is_possible = np.float32(possible >> rank * NUM_SUITS & 1)
        logits[LOWEST + rank] *= is_possible
        logits[HIGHEST + rank] *= is_possible
    _scale_to_sum(logits, 0, LOWEST, 1.0)
    has_any = 1.0 - logits[0] - logits[WITH_QUEEN]
    _scale_to_sum(logits, LOWEST, HIGHEST, has_any)
    _scale_to_sum(logits, HIGHEST, NUM_OUTPUTS, has_any)


@inline_kernel
def _exp(logit: Any) -> Any:
    """Of a clipped logit, to a float's precision. It calls no library, so loops vectorise."""
    logit = min(max(logit, np.float32(-LARGEST_LOGIT)), np.float32(LARGEST_LOGIT))
    twos = logit * np.float32(_LOG2_E) + np.float32(_ROUNDER) - np.float32(_ROUNDER)
    rest = logit - twos * np.float32(_LN_2_HIGH) - twos * np.float32(_LN_2_LOW)
    series = np.float32(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + np.float32(coefficient)
    return series * np.int32(np.int32(twos) + 127 << 23).view(np.float32)


@inline_kernel
def _scale_to_sum(weights: Floats, start: int, stop: int, whole: float) -> None:
    total = np.float32(1e-30)
    for place in range(start, stop):
        total += weights[place]
    for place in range(start, stop):
        weights[place] *= np.float32(whole) / total


@lean_kernel
def _write_holding(chances: Floats, held: CardSet, unseen: CardSet, out: Any) -> None:
    """It leaves, for each rank, the chance that the lowest or highest card is above it.

    The cards are moved to clubs.
    """
    at_most = with_queen = 0.0
    for length in range(LENGTHS):
        with_queen += chances[WITH_QUEEN + length]
        at_most += chances[length] + chances[WITH_QUEEN + length]
        if length < len(out.at_most):
            out.at_most[length] = at_most
        if length < len(out.queen_and_at_most):
            out.queen_and_at_most[length] = with_queen
    out.queen = with_queen
    out.has_top = chances[HIGHEST + rank_of(highest(unseen | 1))]
    low = high = under = over = higher = np.float32(0)
    for rank in range(NUM_RANKS - 1, -1, -1):
        is_unseen = np.float32(unseen >> rank * NUM_SUITS & 1)
        under, over = under + is_unseen * low, over + higher * chances[HIGHEST + rank]
        chances[LOWEST + rank], low = low, low + chances[LOWEST + rank]
        chances[HIGHEST + rank], high = high, high + chances[HIGHEST + rank]
        higher += is_unseen
    out.unseen_below, out.unseen_above = under * ONE_CARD, over * ONE_CARD
    if held:
        out.must_overtake_our_lowest = chances[LOWEST + rank_of(lowest(held))]
        out.can_overtake_our_highest = chances[HIGHEST + rank_of(highest(held))]


@lean_kernel
def _write_card(info: InfoState, card: Card, chances: Floats, holdings: Floats, out: Any) -> None:
    suit, rank = suit_of(card), rank_of(card)
    contends = not info.trick or holds(above(info.winning_card), card)
    out.none_must_overtake = out.none_can_overtake = 1
    out.wins_if_ducked = out.wins_anyway = contends
    for rival in range(NUM_RIVALS):
        holding, own = _holding(holdings, rival), chances[rival * NUM_SUITS + suit]
        must, can = own[LOWEST + rank], own[HIGHEST + rank]
        out.must_overtake[rival], out.can_overtake[rival] = must, can
        out.none_must_overtake *= 1 - must
        out.none_can_overtake *= 1 - can
        if contends and rival + 1 + cards_in_trick(info) < NUM_SEATS:
            out.wins_if_ducked *= 1 - must
            out.wins_anyway *= 1 - can
            out.voids += holding.at_most[0]
            if suit != SPADES:
                out.meets_queen += holding.queen_and_at_most[0]
            elif holds(below(card), QUEEN_OF_SPADES):
                out.meets_queen += holding.queen
            else:
                out.forces_queen += holding.queen_and_at_most[1]
    points = points_in(info.rules, info.trick | only(card))
    out.wins_discards = out.wins_if_ducked * out.voids
    out.wins_queen = out.wins_if_ducked * out.meets_queen
    out.wins_points = out.wins_if_ducked * points / points_in(info.rules, PENALTY_CARDS)
