"""What the reader reads. The names and their order are part of the formats that store one.

Rivals run leftwards from the seat to act. A holding is one rival's cards of one suit.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.input_records import (
    COUNT_UNIT,
    MIDDLE_RANK,
    NUM_RIVALS,
    new_records,
    record_of,
)
from kafa.envs.cards import (
    DIAMONDS,
    HAND_SIZE,
    HEARTS,
    NUM_RANKS,
    NUM_SEATS,
    NUM_SUITS,
    SPADES,
    Card,
    CardSet,
    Suit,
)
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
from kafa.envs.engine.kernels import inline_kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import Sight, Sights, received_cards, seat_after

WIDTH = 64  # Of every layer.

# A clue is a set of cards that one of a rival's choices speaks for or against.
NUM_CLUES = 16
(
    UNDER_DUCK,
    DUCKED_PAST,  # Between a card that it ducked with and the winning card.
    DECLINED_TO_WIN,
    ROSE_PAST_FREELY,  # Below a winning card that it overtook at little risk...
    ROSE_PAST_AT_RISK,  # ...or at some.
    UNDER_RISE,
    OVER_RISE,
    UNDER_DISCARD,
    OVER_DISCARD,
    UNDER_LEAD,
    OVER_LEAD,
    UNDER_GIFT,  # Below a card that it passed to us.
    OVER_GIFT,
    OVER_LATEST,
    TOP,  # The highest and lowest cards of each suit that it may hold.
    BOTTOM,
) = range(NUM_CLUES)
Clues: TypeAlias = NDArray[np.int64]
"""(B, 3, NUM_CLUES) card sets, by rival."""

PLAYS_TOLD = 3  # Of each holding, the first few plays are told one by one.
_ONE_CARD = 1 / COUNT_UNIT

HOLDING_FACTS = record_of(
    may_hold=NUM_RANKS,
    played=NUM_RANKS,
    gave_us=NUM_RANKS,
    got_from_us=NUM_RANKS,
    clue_sizes=NUM_CLUES,
    may_hold_count=1,
    played_count=1,
    gave_us_count=1,
    still_has_ours=1,
    is_void=1,
    height=PLAYS_TOLD,
    height_to_beat=PLAYS_TOLD,
    led=PLAYS_TOLD,
    ducked=PLAYS_TOLD,
    overtook=PLAYS_TOLD,
    discarded=PLAYS_TOLD,
    was_last=PLAYS_TOLD,
    lateness=PLAYS_TOLD,
    trick_had_penalty=PLAYS_TOLD,
    queen_was_out=PLAYS_TOLD,
)
SUIT_FACTS = record_of(
    held=NUM_RANKS,
    hidden=NUM_RANKS,
    held_count=1,
    hidden_count=1,
    times_led=1,
    is_hearts=1,
    is_spades=1,
    has_bonus=1,
)
RIVAL_FACTS = record_of(
    place=NUM_RIVALS,
    direction=NUM_SEATS,
    gave_to_us=1,
    got_from_us=1,
    cards_left=1,
    points=1,
    took_penalty=1,
    others_took_penalty=1,
    leads=1,
    overtakes=1,
    discards=1,
    spared_the_queen=1,  # It discarded something else while the queen was out.
    may_hold_queen=1,
    queen_hidden=1,
    queen_held=1,
    hearts_broken=1,
)


class Inputs(NamedTuple):
    holdings: NDArray[Any]  # (B, 3, 4) HOLDING_FACTS
    suits: NDArray[Any]  # (B, 4) SUIT_FACTS
    rivals: NDArray[Any]  # (B, 3) RIVAL_FACTS
    clues: Clues

    def of(self, rows: slice) -> "Inputs":
        return Inputs(*(part[rows] for part in self))


def inputs_of(sights: Sights) -> Inputs:
    size = len(sights)
    inputs = Inputs(
        new_records(HOLDING_FACTS, size * NUM_RIVALS * NUM_SUITS).reshape(
            -1, NUM_RIVALS, NUM_SUITS
        ),
        new_records(SUIT_FACTS, size * NUM_SUITS).reshape(-1, NUM_SUITS),
        new_records(RIVAL_FACTS, size * NUM_RIVALS).reshape(-1, NUM_RIVALS),
        np.zeros((size, NUM_RIVALS, NUM_CLUES), np.int64),
    )
    _write_inputs(sights, *inputs)
    return inputs


@lean_kernel
def _write_inputs(sights: Sights, holdings: Any, suits: Any, rivals: Any, clues: Any) -> None:
    for row in range(len(sights)):
        write_inputs(sights[row], holdings[row], suits[row], rivals[row], clues[row])


@inline_kernel
def write_inputs(sight: Sight, holdings: Any, suits: Any, rivals: Any, clues: Any) -> None:
    """One sight's inputs, into arrays that are all zeros."""
    hidden = ALL_CARDS & ~sight.hands[sight.turn]
    for seat in range(NUM_SEATS):
        hidden &= ~sight.played[seat]
    for suit in range(NUM_SUITS):
        _write_suit(sight, hidden, suit, suits[suit])
    for rival in range(NUM_RIVALS):
        may_hold = hidden & ~sight.voids[seat_after(sight.turn, rival + 1)]
        if sight.direction != rival + 1:
            may_hold &= ~sight.passed[sight.turn]
        _write_rival(sight, rival + 1, hidden, may_hold, rivals[rival])
        _read_plays(sight, rival + 1, holdings[rival], rivals[rival], clues[rival])
        for suit in range(NUM_SUITS):
            _write_holding(sight, rival + 1, suit, may_hold, clues[rival], holdings[rival, suit])


@lean_kernel
def _write_ranks(cards: CardSet, suit: Suit, out: Any) -> None:
    cards &= suit_cards(suit)
    while cards:
        out[rank_of(lowest(cards))], cards = 1, without_lowest(cards)


@lean_kernel
def _write_suit(sight: Sight, hidden: CardSet, suit: Suit, out: Any) -> None:
    _write_ranks(sight.hands[sight.turn], suit, out.held)
    _write_ranks(hidden, suit, out.hidden)
    out.held_count = count(sight.hands[sight.turn] & suit_cards(suit)) * _ONE_CARD
    out.hidden_count = count(hidden & suit_cards(suit)) * _ONE_CARD
    for number in range(0, sight.num_played, NUM_SEATS):
        out.times_led += (suit_of(sight.plays[number]) == suit) * _ONE_CARD
    out.is_hearts, out.is_spades = suit == HEARTS, suit == SPADES
    out.has_bonus = suit == DIAMONDS and sight.rules.jack_points != 0


@lean_kernel
def _write_rival(sight: Sight, place: int, hidden: CardSet, may_hold: CardSet, out: Any) -> None:
    seat = seat_after(sight.turn, place)
    out.place[place - 1] = out.direction[sight.direction] = 1
    out.gave_to_us = seat_after(seat, sight.direction) == sight.turn
    out.got_from_us = sight.direction == place
    out.cards_left = 1 - count(sight.played[seat]) / HAND_SIZE
    out.points = sight.points[seat] / points_in(sight.rules, PENALTY_CARDS)
    out.took_penalty = sight.taken[seat] & PENALTY_CARDS != 0
    for other in range(NUM_SEATS):
        if other != seat and sight.taken[other] & PENALTY_CARDS:
            out.others_took_penalty = 1
    out.may_hold_queen = may_hold & QUEEN != 0
    out.queen_hidden = hidden & QUEEN != 0
    out.queen_held = sight.hands[sight.turn] & QUEEN != 0
    out.hearts_broken = sight.hearts_broken


@lean_kernel
def _read_plays(sight: Sight, place: int, holdings: Any, rival: Any, clues: Any) -> None:
    """Go through the hand so far, and note each of one rival's plays."""
    winning = trick = gone = its_own = 0
    for number in range(sight.num_played):
        card, position = sight.plays[number], number % NUM_SEATS
        if position == 0:
            winning, trick = card, 0
        if sight.players[number] == seat_after(sight.turn, place):
            is_last, has_penalty = position == NUM_SEATS - 1, trick & PENALTY_CARDS != 0
            is_free = number < NUM_SEATS or (is_last and not has_penalty)
            _add_clues(card, winning, is_free, clues)
            overtakes, discards = holds(above(winning), card), suit_of(card) != suit_of(winning)
            rival.leads += (position == 0) * _ONE_CARD
            rival.overtakes += overtakes * _ONE_CARD
            rival.discards += discards * _ONE_CARD
            if discards and number >= NUM_SEATS and not (gone | only(card)) & QUEEN:
                rival.spared_the_queen = 1
            out, told = holdings[suit_of(card)], count(its_own & suit_cards(suit_of(card)))
            if told < PLAYS_TOLD:
                out.height[told] = rank_of(card) / MIDDLE_RANK - 1
                out.height_to_beat[told] = rank_of(winning) / MIDDLE_RANK - 1
                out.led[told], out.ducked[told] = position == 0, holds(below(winning), card)
                out.overtook[told], out.discarded[told] = overtakes, discards
                out.was_last[told], out.trick_had_penalty[told] = is_last, has_penalty
                out.lateness[told] = number // NUM_SEATS / MIDDLE_RANK
                out.queen_was_out[told] = not gone & QUEEN
            its_own |= only(card)
        winning = card if holds(above(winning), card) else winning
        trick, gone = trick | only(card), gone | only(card)


@lean_kernel
def _add_clues(card: Card, winning: Card, is_free: bool, clues: Any) -> None:
    if card == winning:
        clues[UNDER_LEAD] |= below(card)
        clues[OVER_LEAD] |= above(card)
    elif holds(below(winning), card):
        clues[UNDER_DUCK] |= below(card)
        clues[DUCKED_PAST] |= above(card) & below(winning)
        clues[DECLINED_TO_WIN] |= above(winning)
    elif holds(above(winning), card):
        clues[ROSE_PAST_FREELY if is_free else ROSE_PAST_AT_RISK] |= below(winning)
        clues[UNDER_RISE] |= above(winning) & below(card)
        clues[OVER_RISE] |= above(card)
    else:
        clues[UNDER_DISCARD] |= below(card)
        clues[OVER_DISCARD] |= above(card)
    clues[OVER_LATEST] = clues[OVER_LATEST] & ~suit_cards(suit_of(card)) | above(card)


@lean_kernel
def _write_holding(
    sight: Sight, place: int, suit: Suit, may_hold: CardSet, clues: Any, out: Any
) -> None:
    """Also completes the clues of this suit, and keeps in them only what the rival may hold."""
    seat, cards = seat_after(sight.turn, place), suit_cards(suit)
    is_giver = seat_after(seat, sight.direction) == sight.turn
    gave = received_cards(sight, sight.turn) & cards if is_giver else 0
    got = sight.passed[sight.turn] & cards if sight.direction == place else 0
    if gave:
        clues[UNDER_GIFT] |= below(lowest(gave))
        clues[OVER_GIFT] |= above(lowest(gave))
    if may_hold & cards:
        clues[TOP] |= only(highest(may_hold & cards))
        clues[BOTTOM] |= only(lowest(may_hold & cards))
    for clue in range(NUM_CLUES):
        clues[clue] &= may_hold
        out.clue_sizes[clue] = count(clues[clue] & cards) * _ONE_CARD
    _write_ranks(may_hold, suit, out.may_hold)
    _write_ranks(sight.played[seat], suit, out.played)
    _write_ranks(gave, suit, out.gave_us)
    _write_ranks(got, suit, out.got_from_us)
    out.may_hold_count = count(may_hold & cards) * _ONE_CARD
    out.played_count = count(sight.played[seat] & cards) * _ONE_CARD
    out.gave_us_count = count(gave) / 2
    out.still_has_ours = count(got & may_hold) / 2
    out.is_void = sight.voids[seat] & cards != 0
