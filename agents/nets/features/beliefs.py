"""Features that follow from the belief network's predictions: layout, numba form and torch form.

A holding is one rival's cards of one suit. For each, the belief network gives logits for its shape
(its length, with and without Q♠ in that rival's hand) and for the ranks of its lowest and highest
card. What the rules exclude is masked out. During the pass, all these features are zero.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kafa.agents.nets.features.layout import (
    NUM_RIVALS,
    ONE_CARD,
    Floats,
    as_vectors,
    new_records,
    record_of,
    width_of,
)
from kafa.agents.nets.features.tensors import (
    ABOVE,
    BELOW,
    QUEEN_MASK,
    SAME_SUIT,
    SUIT_OF,
    InfoTensors,
    by_suit,
    count_above,
    count_below,
    highest_of,
    join,
    lowest_of,
    none,
    size_by_suit,
    size_of,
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
from kafa.envs.engine.jit import inline_kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import (
    PASSING,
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


# The numba form.


def beliefs_of(info_states: InfoStates, logits: Floats, num_cards: int) -> tuple[Floats, Floats]:
    """(B, 4, width) for the suits, rival after rival, and (C, width) for the legal cards.

    `logits` are the belief network's for the info states past the pass, and are overwritten.
    """
    holdings = new_records(HOLDING_BELIEFS, len(info_states), NUM_SUITS, NUM_RIVALS)
    cards = new_records(CARD_BELIEFS, num_cards)
    _write_beliefs(info_states, logits, holdings, cards)
    width = NUM_RIVALS * width_of(HOLDING_BELIEFS)
    return as_vectors(holdings).reshape(-1, NUM_SUITS, width), as_vectors(cards)


@lean_kernel
def _write_beliefs(info_states: InfoStates, logits: Floats, holdings: Any, cards: Any) -> None:
    read = written = 0
    for row in range(len(info_states)):
        info = info_states[row]
        if info.phase != PASSING:
            _write_one(info, logits[read], holdings[row], cards[written:])
            read += 1
        written += count(info.legal)


@lean_kernel
def _write_one(info: InfoState, chances: Floats, holdings: Any, cards: Any) -> None:
    """`chances` (3, 4, NUM_OUTPUTS) come in as logits."""
    hand, unseen = info.hands[info.turn], unseen_cards(info)
    for rival in range(NUM_RIVALS):
        possible = may_hold(info, seat_after(info.turn, rival + 1))
        for suit in range(NUM_SUITS):
            own, in_suit = chances[rival, suit], suit_cards(suit)
            _to_chances(own, possible & in_suit, possible & QUEEN != 0)
            _write_holding(own, hand & in_suit, unseen & in_suit, holdings[suit, rival])
    legal = info.legal
    for slot in range(count(legal)):
        card, legal = lowest(legal), without_lowest(legal)
        _write_card(info, card, unseen, chances, holdings, cards[slot])


@lean_kernel
def _to_chances(logits: Floats, possible: CardSet, may_hold_queen: bool) -> None:
    """In place. The chances of the lowest card, like those of the highest, leave out a void's."""
    lengths = (2 << min(count(possible), LENGTHS - 1)) - 1
    ranks = 0
    while possible:
        ranks, possible = ranks | 1 << rank_of(lowest(possible)), without_lowest(possible)
    _softmax(logits[:LOWEST], lengths | lengths * may_hold_queen << WITH_QUEEN, 1.0)
    has_any = 1.0 - logits[0] - logits[WITH_QUEEN]
    _softmax(logits[LOWEST:HIGHEST], ranks, has_any)
    _softmax(logits[HIGHEST:], ranks, has_any)


@inline_kernel
def _softmax(logits: Floats, allowed: int, whole: float) -> None:
    """In place, over the places whose bit is set in `allowed`, and scaled to sum to `whole`."""
    total, limit, left = np.float32(1e-30), np.float32(LARGEST_LOGIT), allowed
    while left:
        place, left = lowest(left), without_lowest(left)
        logits[place] = math.exp(min(max(logits[place], -limit), limit))
        total += logits[place]
    scale = np.float32(whole) / total
    for place in range(len(logits)):
        logits[place] *= scale * np.float32(allowed >> place & 1)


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
    out.unseen_below, out.unseen_above = under * ONE_CARD, over * ONE_CARD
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


# The torch form.

_SPADES, _OVER_QUEEN = QUEEN_MASK @ SAME_SUIT, QUEEN_MASK @ ABOVE
_UP_TO = torch.ones(LENGTHS, LENGTHS).triu()


def chances_of(logits: Tensor, possible: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of each holding's shape and, were it not empty, of its lowest and highest card.

    `logits` are the belief network's, and `possible` (B, 3, 52) is what each rival may hold.
    """

    def softmax(part: slice, allowed: Tensor) -> Tensor:
        weights = logits[..., part].clamp(-LARGEST_LOGIT, LARGEST_LOGIT).exp() * allowed
        # The ONNX optimiser would drop so small a number if it were added.
        return weights / size_of(weights).clamp(min=1e-30)

    ranks = by_suit(possible)
    lengths = (size_of(ranks) + 1 > steps(LENGTHS).to(logits.device)).float()
    may_hold_queen = size_of(possible * QUEEN_MASK.to(logits.device)).unsqueeze(3)
    return (
        softmax(slice(0, LOWEST), torch.cat([lengths, lengths * may_hold_queen], 3)),
        softmax(slice(LOWEST, HIGHEST), ranks),
        softmax(slice(HIGHEST, None), ranks),
    )


def belief_features(info: InfoTensors, logits: Tensor) -> tuple[Tensor, Tensor]:
    """(B, 4, width) for the suits, and (B, 52, width) for the cards."""
    shapes, *ends = chances_of(logits, info.possible)
    queen_and_at_most = shapes[..., WITH_QUEEN:] @ _UP_TO
    at_most = shapes[..., :WITH_QUEEN] @ _UP_TO + queen_and_at_most
    low, high = (
        (end * (1 - at_most[..., :1])).transpose(2, 3).reshape(-1, NUM_RIVALS, NUM_CARDS)
        for end in ends
    )
    must, can = low @ BELOW, high @ BELOW

    def in_suit(chances: Tensor, weights: Tensor) -> Tensor:
        return size_by_suit(chances * weights.unsqueeze(1))

    holdings = {
        "at_most": at_most[..., :4],
        "queen": queen_and_at_most[..., -1:],
        "queen_and_at_most": queen_and_at_most[..., :3],
        "has_top": in_suit(high, highest_of(info.unseen)),
        "unseen_below": in_suit(low, count_below(info.unseen)) * ONE_CARD,
        "unseen_above": in_suit(high, count_above(info.unseen)) * ONE_CARD,
        "must_overtake_our_lowest": in_suit(must, lowest_of(info.hand)),
        "can_overtake_our_highest": in_suit(can, highest_of(info.hand)),
    }
    suits = join(holdings, HOLDING_BELIEFS).transpose(1, 2).flatten(2)
    cards = _card_beliefs(info, must, can, at_most, queen_and_at_most)
    is_playing = (1 - info.is_passing).unsqueeze(2)
    return suits * is_playing, cards * is_playing


def _card_beliefs(
    info: InfoTensors, must: Tensor, can: Tensor, at_most: Tensor, queen_and_at_most: Tensor
) -> Tensor:
    contends = (none(info.trick_size) + info.above_winner).unsqueeze(1)

    def nobody(chances: Tensor) -> Tensor:
        left, across, right = (1 - chances).unsqueeze(2).unbind(1)
        return left * across * right

    def among_later(by_length: Tensor, length: int) -> Tensor:
        summed = (by_length[..., length] * info.plays_later).sum(1, keepdim=True)
        return contends * (summed @ SUIT_OF.T)

    wins, voids = contends * nobody(must * info.plays_later), among_later(at_most, 0)
    meets_queen = among_later(queen_and_at_most, 0) * (1 - _SPADES)
    meets_queen = meets_queen + among_later(queen_and_at_most, LENGTHS - 1) * _OVER_QUEEN
    points = size_of(info.trick * info.points) + info.points
    features = {
        "must_overtake": must,
        "can_overtake": can,
        "none_must_overtake": nobody(must),
        "none_can_overtake": nobody(can),
        "wins_if_ducked": wins,
        "wins_anyway": contends * nobody(can * info.plays_later),
        "voids": voids,
        "meets_queen": meets_queen,
        "forces_queen": among_later(queen_and_at_most, 1) * (_SPADES - _OVER_QUEEN),
        "wins_discards": wins * voids,
        "wins_queen": wins * meets_queen,
        "wins_points": wins * points.unsqueeze(1),
    }
    return join(features, CARD_BELIEFS, 1).transpose(1, 2)
