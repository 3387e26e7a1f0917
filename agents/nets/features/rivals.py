"""What the belief network reads about each rival.

A holding is one rival's cards of one suit. Stored belief networks and hidden-card models depend
on this layout, so unlike the policy's features it cannot be added to.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.nets.features.layout import (
    MIDDLE_RANK,
    NUM_RIVALS,
    ONE_CARD,
    Floats,
    height_of,
    record_of,
    width_of,
)
from kafa.agents.nets.linear import zero_rows
from kafa.agents.nets.simd import record_at, spread_ranks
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
    suit_cards,
    suit_of,
)
from kafa.envs.engine.jit import large_kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import (
    InfoState,
    InfoStates,
    may_hold,
    received_cards,
    seat_after,
    unseen_cards,
)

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

FIRST_PLAYS = 3  # Of each holding, the first few plays are described one by one.

HOLDING_INPUTS = record_of(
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
    height=FIRST_PLAYS,
    height_to_beat=FIRST_PLAYS,
    led=FIRST_PLAYS,
    ducked=FIRST_PLAYS,
    overtook=FIRST_PLAYS,
    discarded=FIRST_PLAYS,
    was_last=FIRST_PLAYS,
    lateness=FIRST_PLAYS,
    trick_had_penalty=FIRST_PLAYS,
    queen_was_out=FIRST_PLAYS,
)
SUIT_INPUTS = record_of(
    held=NUM_RANKS,
    hidden=NUM_RANKS,
    held_count=1,
    hidden_count=1,
    times_led=1,
    is_hearts=1,
    is_spades=1,
    has_bonus=1,
)
RIVAL_INPUTS = record_of(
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


class BeliefInputs(NamedTuple):
    holdings: Floats  # (B × 3 × 4, width), by rival and then suit
    suits: Floats  # (B × 4, width)
    rivals: Floats  # (B × 3, width)
    clues: Clues


_HOLDINGS = NUM_RIVALS * NUM_SUITS
_WIDTHS = width_of(HOLDING_INPUTS), width_of(SUIT_INPUTS), width_of(RIVAL_INPUTS)


@large_kernel
def belief_inputs_of(info_states: InfoStates) -> BeliefInputs:
    size = len(info_states)
    holdings = zero_rows(size * _HOLDINGS, _WIDTHS[0])
    suits = zero_rows(size * NUM_SUITS, _WIDTHS[1])
    rivals = zero_rows(size * NUM_RIVALS, _WIDTHS[2])
    clues = np.zeros((size, NUM_RIVALS, NUM_CLUES), np.int64)
    _write_inputs(info_states, holdings, suits, rivals, clues)
    return BeliefInputs(holdings, suits, rivals, clues)


@lean_kernel
def _write_inputs(
    info_states: InfoStates, holdings: Floats, suits: Floats, rivals: Floats, clues: Clues
) -> None:
    for row in range(len(info_states)):
        info = info_states[row]
        unseen = unseen_cards(info)
        for suit in range(NUM_SUITS):
            _write_suit(info, unseen, suit, record_at(suits[row * NUM_SUITS + suit], SUIT_INPUTS))
        _write_plays(info, holdings[row * _HOLDINGS :], rivals[row * NUM_RIVALS :], clues[row])
        for rival in range(NUM_RIVALS):
            place, number = rival + 1, row * NUM_RIVALS + rival
            possible = may_hold(info, seat_after(info.turn, place))
            _write_rival(info, place, unseen, possible, record_at(rivals[number], RIVAL_INPUTS))
            for suit in range(NUM_SUITS):
                out = record_at(holdings[number * NUM_SUITS + suit], HOLDING_INPUTS)
                _write_holding(info, place, suit, possible, clues[row, rival], out)


@lean_kernel
def _write_suit(info: InfoState, unseen: CardSet, suit: Suit, out: Any) -> None:
    spread_ranks(out.held, info.hands[info.turn] >> suit)
    spread_ranks(out.hidden, unseen >> suit)
    out.held_count = count(info.hands[info.turn] & suit_cards(suit)) * ONE_CARD
    out.hidden_count = count(unseen & suit_cards(suit)) * ONE_CARD
    for number in range(0, info.num_played, NUM_SEATS):
        out.times_led += (suit_of(info.plays[number]) == suit) * ONE_CARD
    out.is_hearts, out.is_spades = suit == HEARTS, suit == SPADES
    out.has_bonus = suit == DIAMONDS and info.rules.jack_points != 0


@lean_kernel
def _write_rival(info: InfoState, place: int, unseen: CardSet, possible: CardSet, out: Any) -> None:
    seat = seat_after(info.turn, place)
    out.place[place - 1] = out.direction[info.direction] = 1
    out.gave_to_us = seat_after(seat, info.direction) == info.turn
    out.got_from_us = info.direction == place
    out.cards_left = 1 - count(info.played[seat]) / HAND_SIZE
    out.points = info.points[seat] / points_in(info.rules, PENALTY_CARDS)
    out.took_penalty = info.taken[seat] & PENALTY_CARDS != 0
    for other in range(NUM_SEATS):
        if other != seat and info.taken[other] & PENALTY_CARDS:
            out.others_took_penalty = 1
    out.may_hold_queen = possible & QUEEN != 0
    out.queen_hidden = unseen & QUEEN != 0
    out.queen_held = info.hands[info.turn] & QUEEN != 0
    out.hearts_broken = info.hearts_broken


@lean_kernel
def _write_plays(info: InfoState, holdings: Floats, rivals: Floats, clues: Clues) -> None:
    """Go through the hand so far, and note each of the rivals' plays."""
    winning = trick = gone = 0
    for number in range(info.num_played):
        card, seat, position = info.plays[number], info.players[number], number % NUM_SEATS
        if position == 0:
            winning, trick = card, 0
        if seat != info.turn:
            which = seat_after(seat, -info.turn) - 1
            rival = record_at(rivals[which], RIVAL_INPUTS)
            is_last, has_penalty = position == NUM_SEATS - 1, trick & PENALTY_CARDS != 0
            is_free = number < NUM_SEATS or (is_last and not has_penalty)
            _add_clues(card, winning, is_free, clues[which])
            overtakes, discards = holds(above(winning), card), suit_of(card) != suit_of(winning)
            rival.leads += (position == 0) * ONE_CARD
            rival.overtakes += overtakes * ONE_CARD
            rival.discards += discards * ONE_CARD
            if discards and number >= NUM_SEATS and not (gone | only(card)) & QUEEN:
                rival.spared_the_queen = 1
            out = record_at(holdings[which * NUM_SUITS + suit_of(card)], HOLDING_INPUTS)
            nth = count(gone & info.played[seat] & suit_cards(suit_of(card)))
            if nth < FIRST_PLAYS:
                out.height[nth] = height_of(card)
                out.height_to_beat[nth] = height_of(winning)
                out.led[nth], out.ducked[nth] = position == 0, holds(below(winning), card)
                out.overtook[nth], out.discarded[nth] = overtakes, discards
                out.was_last[nth], out.trick_had_penalty[nth] = is_last, has_penalty
                out.lateness[nth] = number // NUM_SEATS / MIDDLE_RANK
                out.queen_was_out[nth] = not gone & QUEEN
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
    info: InfoState, place: int, suit: Suit, possible: CardSet, clues: Any, out: Any
) -> None:
    """Also completes the clues of this suit, and keeps in them only what the rival may hold."""
    seat, cards = seat_after(info.turn, place), suit_cards(suit)
    is_giver = seat_after(seat, info.direction) == info.turn
    gave = received_cards(info, info.turn) & cards if is_giver else 0
    got = info.passed[info.turn] & cards if info.direction == place else 0
    if gave:
        clues[UNDER_GIFT] |= below(lowest(gave))
        clues[OVER_GIFT] |= above(lowest(gave))
    if possible & cards:
        clues[TOP] |= only(highest(possible & cards))
        clues[BOTTOM] |= only(lowest(possible & cards))
    for clue in range(NUM_CLUES):
        clues[clue] &= possible
        out.clue_sizes[clue] = count(clues[clue] & cards) * ONE_CARD
    spread_ranks(out.may_hold, possible >> suit)
    spread_ranks(out.played, info.played[seat] >> suit)
    spread_ranks(out.gave_us, gave >> suit)
    spread_ranks(out.got_from_us, got >> suit)
    out.may_hold_count = count(possible & cards) * ONE_CARD
    out.played_count = count(info.played[seat] & cards) * ONE_CARD
    out.gave_us_count = count(gave) / 2
    out.still_has_ours = count(got & possible) / 2
    out.is_void = info.voids[seat] & cards != 0
