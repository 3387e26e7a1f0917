"""Features that follow from the belief network's predictions."""

import math
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kafa.agents.nets.belief_net import CompiledBeliefNetwork, belief_inputs_of, by_holding
from kafa.agents.nets.layout import COUNT_UNIT, NUM_RIVALS, as_vectors, new_records, record_of
from kafa.agents.nets.tensors import (
    ABOVE,
    BELOW,
    ONE_CARD,
    QUEEN_MASK,
    SAME_SUIT,
    SUIT_OF,
    Known,
    count_above,
    count_below,
    mask_count,
    mask_highest,
    mask_lowest,
    none,
    steps,
)
from kafa.envs.cards import (
    NUM_CARDS,
    NUM_RANKS,
    NUM_SEATS,
    NUM_SUITS,
    QUEEN_OF_SPADES,
    SPADES,
    Card,
    CardSet,
)
from kafa.envs.engine.bitboards import (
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
from kafa.envs.engine.jit import inline_kernel, kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import PASSING, InfoState, InfoStates, cards_in_trick, seat_after

# What a v2 policy's reader foretells, and the features that follow. All are in the policy format.
#
# A holding is one rival's cards of one suit. For each the reader gives the log-odds of its shape
# (its length, with and without Q♠ in that rival's hand), and, if it is not empty, of its lowest
# and its highest card. What the rules exclude has no chance. During the pass every fact is zero.

LENGTHS = 6  # The last stands for that many cards or more.
WITH_QUEEN = LENGTHS  # Where each kind of output starts, after the lengths without her.
LOWEST = 2 * LENGTHS
HIGHEST = LOWEST + NUM_RANKS
NUM_OUTPUTS = HIGHEST + NUM_RANKS
LARGEST_ODDS = 20.0  # As a logarithm.

# Chances, but for the two counts.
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


# The features of layout.py, for play and training. A test holds them to the tensor form.

Floats: TypeAlias = NDArray[np.float32]


def beliefs_of(
    reader: CompiledBeliefNetwork, info_states: InfoStates, num_cards: int
) -> tuple[Floats, Floats]:
    """(B, 4, width) for the suits, rival after rival, and (C, width) for the legal cards."""
    odds = reader(
        belief_inputs_of(InfoStates(info_states.compress(info_states["phase"] != PASSING)))
    )
    holdings = new_records(HOLDING_BELIEFS, len(info_states) * NUM_SUITS * NUM_RIVALS)
    cards = new_records(CARD_BELIEFS, num_cards)
    _write_beliefs(info_states, odds, holdings.reshape(-1, NUM_SUITS, NUM_RIVALS), cards)
    return as_vectors(holdings).reshape(len(info_states), NUM_SUITS, -1), as_vectors(cards)


@kernel
def _write_beliefs(info_states: InfoStates, odds: Floats, holdings: Any, cards: Any) -> None:
    """`odds` are those of the info states after the pass, and become chances."""
    read = written = 0
    for row in range(len(info_states)):
        info = info_states[row]
        if info.phase != PASSING:
            write_beliefs(info, odds[read], holdings[row], cards[written:])
            read += 1
        written += count(info.legal)


@lean_kernel
def write_beliefs(info: InfoState, chances: Floats, holdings: Any, cards: Any) -> None:
    """For one info state past the pass. The reader's odds come in as `chances`, and become them."""
    hand = info.hands[info.turn]
    unseen = ALL_CARDS & ~hand
    for seat in range(NUM_SEATS):
        unseen &= ~info.played[seat]
    for rival in range(NUM_RIVALS):
        possible = unseen & ~info.voids[seat_after(info.turn, rival + 1)]
        if info.direction != rival + 1:
            possible &= ~info.passed[info.turn]
        for suit in range(NUM_SUITS):
            own, in_suit = chances[rival, suit], suit_cards(suit)
            _to_chances(own, possible & in_suit, possible & QUEEN != 0)
            _write_holding(own, hand & in_suit, unseen & in_suit, holdings[suit, rival])
    legal = info.legal
    for slot in range(count(legal)):
        card, legal = lowest(legal), without_lowest(legal)
        _write_card(info, card, unseen, chances, holdings, cards[slot])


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
    info: InfoState, card: Card, unseen: CardSet, chances: Floats, holdings: Any, out: Any
) -> None:
    suit, higher = suit_of(card), unseen & above(card)
    contends = not info.trick or holds(above(info.winning_card), card)
    out.none_must_overtake = out.none_can_overtake = 1
    out.wins_if_ducked = out.wins_anyway = contends
    for rival in range(NUM_RIVALS):
        holding, own = holdings[suit, rival], chances[rival, suit]
        must, can = _among(own, LOWEST, higher), _among(own, HIGHEST, higher)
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


# The features of layout.py by tensor operations, for export.

_SPADES, _OVER_QUEEN = QUEEN_MASK @ SAME_SUIT, QUEEN_MASK @ ABOVE
_UP_TO = torch.ones(LENGTHS, LENGTHS).triu()


def chances_of(odds: Tensor, possible: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of each holding's shape and, were it not empty, of its lowest and highest card.

    `odds` are the reader's, and `possible` (B, 3, 52) is what each rival may hold.
    """

    def shared_out(part: slice, allowed: Tensor) -> Tensor:
        weights = odds[..., part].clamp(-LARGEST_ODDS, LARGEST_ODDS).exp() * allowed
        # The ONNX optimiser would drop so small a number if it were added.
        return weights / mask_count(weights).clamp(min=1e-30)

    ranks = by_holding(possible)
    lengths = (mask_count(ranks) + 1 > steps(LENGTHS).to(odds.device)).float()
    may_hold_queen = mask_count(possible * QUEEN_MASK.to(odds.device)).unsqueeze(3)
    return (
        shared_out(slice(0, LOWEST), torch.cat([lengths, lengths * may_hold_queen], 3)),
        shared_out(slice(LOWEST, HIGHEST), ranks),
        shared_out(slice(HIGHEST, None), ranks),
    )


def belief_tensors(odds: Tensor, known: Known) -> tuple[Tensor, Tensor]:
    """(B, 4, width) for the suits, and (B, 52, width) for the cards."""
    shapes, *ends = chances_of(odds, known.possible)
    queen_and_at_most = shapes[..., WITH_QUEEN:] @ _UP_TO
    at_most = shapes[..., :WITH_QUEEN] @ _UP_TO + queen_and_at_most
    low, high = (
        (end * (1 - at_most[..., :1])).transpose(2, 3).reshape(-1, NUM_RIVALS, NUM_CARDS)
        for end in ends
    )
    must, can = low @ BELOW, high @ BELOW

    def by_suit(chances: Tensor, weights: Tensor) -> Tensor:
        return ((chances * weights.unsqueeze(1)) @ SUIT_OF).unsqueeze(3)

    holdings = [
        at_most[..., :4],
        queen_and_at_most[..., -1:],
        queen_and_at_most[..., :3],
        by_suit(high, mask_highest(known.unseen)),
        by_suit(low, count_below(known.unseen)) * ONE_CARD,
        by_suit(high, count_above(known.unseen)) * ONE_CARD,
        by_suit(must, mask_lowest(known.hand)),
        by_suit(can, mask_highest(known.hand)),
    ]
    suits = torch.cat(holdings, 3).transpose(1, 2).flatten(2)
    cards = _card_beliefs(known, must, can, at_most, queen_and_at_most)
    is_playing = (1 - known.is_passing).unsqueeze(2)
    return suits * is_playing, cards * is_playing


def _card_beliefs(
    known: Known, must: Tensor, can: Tensor, at_most: Tensor, queen_and_at_most: Tensor
) -> Tensor:
    contends = (none(known.trick_size) + known.above_winner).unsqueeze(1)

    def nobody(chances: Tensor) -> Tensor:
        left, across, right = (1 - chances).unsqueeze(2).unbind(1)
        return left * across * right

    def among_later(by_length: Tensor, length: int) -> Tensor:
        by_suit = (by_length[..., length] * known.plays_later).sum(1, keepdim=True)
        return contends * (by_suit @ SUIT_OF.T)

    wins, voids = contends * nobody(must * known.plays_later), among_later(at_most, 0)
    meets_queen = among_later(queen_and_at_most, 0) * (1 - _SPADES)
    meets_queen = meets_queen + among_later(queen_and_at_most, LENGTHS - 1) * _OVER_QUEEN
    points = mask_count(known.trick * known.constants.points) + known.constants.points
    features = {
        "must_overtake": must,
        "can_overtake": can,
        "none_must_overtake": nobody(must),
        "none_can_overtake": nobody(can),
        "wins_if_ducked": wins,
        "wins_anyway": contends * nobody(can * known.plays_later),
        "voids": voids,
        "meets_queen": meets_queen,
        "forces_queen": among_later(queen_and_at_most, 1) * (_SPADES - _OVER_QUEEN),
        "wins_discards": wins * voids,
        "wins_queen": wins * meets_queen,
        "wins_points": wins * points.unsqueeze(1),
    }
    return torch.cat([features[name] for name in CARD_BELIEFS.names or ()], 1).transpose(1, 2)
