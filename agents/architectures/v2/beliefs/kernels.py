"""The facts of layout.py, for play and training. A test holds them to the tensor form."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.input_records import COUNT_UNIT, NUM_RIVALS, as_vectors, new_records
from kafa.agents.architectures.reader.compiled import CompiledReader
from kafa.agents.architectures.reader.inputs import inputs_of
from kafa.agents.architectures.v2.beliefs.layout import (
    CARD_BELIEFS,
    HIGHEST,
    HOLDING_BELIEFS,
    LARGEST_ODDS,
    LENGTHS,
    LOWEST,
    WITH_QUEEN,
)
from kafa.envs.cards import NUM_SEATS, NUM_SUITS, QUEEN_OF_SPADES, SPADES, Card, CardSet
from kafa.envs.engine.cardsets import (
    ALL_CARDS,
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
from kafa.envs.engine.kernels import inline_kernel, kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import PASSING, Sight, Sights, cards_in_trick, seat_after

Floats: TypeAlias = NDArray[np.float32]


def beliefs_of(reader: CompiledReader, sights: Sights, num_cards: int) -> tuple[Floats, Floats]:
    """(B, 4, width) for the suits, rival after rival, and (C, width) for the legal cards."""
    odds = reader(inputs_of(Sights(sights.compress(sights["phase"] != PASSING))))
    holdings = new_records(HOLDING_BELIEFS, len(sights) * NUM_SUITS * NUM_RIVALS)
    cards = new_records(CARD_BELIEFS, num_cards)
    _write_beliefs(sights, odds, holdings.reshape(-1, NUM_SUITS, NUM_RIVALS), cards)
    return as_vectors(holdings).reshape(len(sights), NUM_SUITS, -1), as_vectors(cards)


@kernel
def _write_beliefs(sights: Sights, odds: Floats, holdings: Any, cards: Any) -> None:
    """`odds` are those of the sights after the pass, and become chances."""
    read = written = 0
    for row in range(len(sights)):
        sight = sights[row]
        if sight.phase != PASSING:
            write_beliefs(sight, odds[read], holdings[row], cards[written:])
            read += 1
        written += count(sight.legal)


@lean_kernel
def write_beliefs(sight: Sight, chances: Floats, holdings: Any, cards: Any) -> None:
    """For one sight past the pass. The reader's odds come in as `chances`, and become them."""
    hand = sight.hands[sight.turn]
    unseen = ALL_CARDS & ~hand
    for seat in range(NUM_SEATS):
        unseen &= ~sight.played[seat]
    for rival in range(NUM_RIVALS):
        possible = unseen & ~sight.voids[seat_after(sight.turn, rival + 1)]
        if sight.direction != rival + 1:
            possible &= ~sight.passed[sight.turn]
        for suit in range(NUM_SUITS):
            own, in_suit = chances[rival, suit], suit_cards(suit)
            _to_chances(own, possible & in_suit, possible & QUEEN != 0)
            _write_holding(own, hand & in_suit, unseen & in_suit, holdings[suit, rival])
    legal = sight.legal
    for slot in range(count(legal)):
        card, legal = lowest(legal), without_lowest(legal)
        _write_card(sight, card, unseen, chances, holdings, cards[slot])


@lean_kernel
def _to_chances(odds: Floats, possible: CardSet, may_hold_queen: bool) -> None:
    """In place. The chances of the lowest card, like those of the highest, leave out a void's."""
    lengths = (2 << min(count(possible), LENGTHS - 1)) - 1
    ranks = 0
    while possible:
        ranks, possible = ranks | 1 << rank_of(lowest(possible)), without_lowest(possible)
    _share_out(odds[:LOWEST], lengths | lengths * may_hold_queen << WITH_QUEEN, 1.0)
    has_any = 1.0 - odds[0] - odds[WITH_QUEEN]
    _share_out(odds[LOWEST:HIGHEST], ranks, has_any)
    _share_out(odds[HIGHEST:], ranks, has_any)


@inline_kernel
def _share_out(odds: Floats, allowed: int, whole: float) -> None:
    """A softmax over the places whose bit is set."""
    total, limit, left = np.float32(1e-30), np.float32(LARGEST_ODDS), allowed
    while left:
        place, left = lowest(left), without_lowest(left)
        odds[place] = math.exp(min(max(odds[place], -limit), limit))
        total += odds[place]
    scale = np.float32(whole) / total
    for place in range(len(odds)):
        odds[place] *= scale * np.float32(allowed >> place & 1)


@lean_kernel
def _write_holding(chances: Floats, held: CardSet, unseen: CardSet, out: Any) -> None:
    at_most = with_queen = 0.0
    for length in range(LENGTHS):
        with_queen += chances[WITH_QUEEN + length]
        at_most += chances[length] + chances[WITH_QUEEN + length]
        if length < len(out.at_most):
            out.at_most[length] = at_most
        if length < len(out.queen_and_at_most):
            out.queen_and_at_most[length] = with_queen
    out.queen = with_queen
    left, under, over = unseen, 0.0, 0.0
    for lower in range(count(unseen)):
        rank, left = rank_of(lowest(left)), without_lowest(left)
        under += chances[LOWEST + rank] * lower
        over += chances[HIGHEST + rank] * count(left)
        out.has_top = chances[HIGHEST + rank]
    out.unseen_below, out.unseen_above = under / COUNT_UNIT, over / COUNT_UNIT
    if held:
        out.must_overtake_our_lowest = _among(chances, LOWEST, unseen & above(lowest(held)))
        out.can_overtake_our_highest = _among(chances, HIGHEST, unseen & above(highest(held)))


@inline_kernel
def _among(chances: Floats, end: int, cards: CardSet) -> float:
    """The chance that a holding's lowest or highest card is one of `cards`."""
    total = 0.0
    while cards:
        total, cards = total + chances[end + rank_of(lowest(cards))], without_lowest(cards)
    return total


@lean_kernel
def _write_card(
    sight: Sight, card: Card, unseen: CardSet, chances: Floats, holdings: Any, out: Any
) -> None:
    suit, higher = suit_of(card), unseen & above(card)
    contends = not sight.trick or holds(above(sight.winning_card), card)
    out.none_must_overtake = out.none_can_overtake = 1
    out.wins_if_ducked = out.wins_anyway = contends
    for rival in range(NUM_RIVALS):
        holding, own = holdings[suit, rival], chances[rival, suit]
        must, can = _among(own, LOWEST, higher), _among(own, HIGHEST, higher)
        out.must_overtake[rival], out.can_overtake[rival] = must, can
        out.none_must_overtake *= 1 - must
        out.none_can_overtake *= 1 - can
        if contends and rival + 1 + cards_in_trick(sight) < NUM_SEATS:
            out.wins_if_ducked *= 1 - must
            out.wins_anyway *= 1 - can
            out.voids += holding.at_most[0]
            if suit != SPADES:
                out.meets_queen += holding.queen_and_at_most[0]
            elif holds(below(card), QUEEN_OF_SPADES):
                out.meets_queen += holding.queen
            else:
                out.forces_queen += holding.queen_and_at_most[1]
    points = points_in(sight.rules, sight.trick | only(card))
    out.wins_discards = out.wins_if_ducked * out.voids
    out.wins_queen = out.wins_if_ducked * out.meets_queen
    out.wins_points = out.wins_if_ducked * points / points_in(sight.rules, PENALTY_CARDS)
