"""What the belief network reads about each rival: layout, numba form and torch form.

A holding is one rival's cards of one suit. Stored belief networks and hidden-card models depend
on this layout, so unlike the policy's features it cannot be added to.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kafa.agents.nets.features.layout import (
    MIDDLE_RANK,
    NUM_RIVALS,
    ONE_CARD,
    height_of,
    new_records,
    record_of,
)
from kafa.agents.nets.features.tensors import (
    ABOVE,
    BELOW,
    HEIGHTS,
    PENALTY_MASK,
    QUEEN_MASK,
    SUIT_OF,
    InfoTensors,
    by_suit,
    highest_of,
    join,
    lowest_of,
    none,
    one_hot,
    size_by_suit,
    size_of,
    some,
    steps,
)
from kafa.envs.cards import (
    DIAMONDS,
    HAND_SIZE,
    HEARTS,
    NUM_CARDS,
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
    rank_of,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.jit import lean_kernel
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
    holdings: NDArray[Any]  # (B, 3, 4) records of HOLDING_INPUTS
    suits: NDArray[Any]  # (B, 4) of SUIT_INPUTS
    rivals: NDArray[Any]  # (B, 3) of RIVAL_INPUTS
    clues: Clues

    def of(self, rows: slice) -> "BeliefInputs":
        return BeliefInputs(*(part[rows] for part in self))


# The numba form.


def belief_inputs_of(info_states: InfoStates) -> BeliefInputs:
    size = len(info_states)
    inputs = BeliefInputs(
        new_records(HOLDING_INPUTS, size, NUM_RIVALS, NUM_SUITS),
        new_records(SUIT_INPUTS, size, NUM_SUITS),
        new_records(RIVAL_INPUTS, size, NUM_RIVALS),
        np.zeros((size, NUM_RIVALS, NUM_CLUES), np.int64),
    )
    _write_inputs(info_states, *inputs)
    return inputs


@lean_kernel
def _write_inputs(
    info_states: InfoStates, holdings: Any, suits: Any, rivals: Any, clues: Clues
) -> None:
    for row in range(len(info_states)):
        info = info_states[row]
        unseen = unseen_cards(info)
        for suit in range(NUM_SUITS):
            _write_suit(info, unseen, suit, suits[row, suit])
        for rival in range(NUM_RIVALS):
            place, its_holdings, its_clues = rival + 1, holdings[row, rival], clues[row, rival]
            possible = may_hold(info, seat_after(info.turn, place))
            _write_rival(info, place, unseen, possible, rivals[row, rival])
            _write_plays(info, place, its_holdings, rivals[row, rival], its_clues)
            for suit in range(NUM_SUITS):
                _write_holding(info, place, suit, possible, its_clues, its_holdings[suit])


@lean_kernel
def _write_ranks(cards: CardSet, suit: Suit, out: Any) -> None:
    cards &= suit_cards(suit)
    while cards:
        out[rank_of(lowest(cards))], cards = 1, without_lowest(cards)


@lean_kernel
def _write_suit(info: InfoState, unseen: CardSet, suit: Suit, out: Any) -> None:
    _write_ranks(info.hands[info.turn], suit, out.held)
    _write_ranks(unseen, suit, out.hidden)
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
def _write_plays(info: InfoState, place: int, holdings: Any, rival: Any, clues: Any) -> None:
    """Go through the hand so far, and note each of one rival's plays."""
    winning = trick = gone = its_own = 0
    for number in range(info.num_played):
        card, position = info.plays[number], number % NUM_SEATS
        if position == 0:
            winning, trick = card, 0
        if info.players[number] == seat_after(info.turn, place):
            is_last, has_penalty = position == NUM_SEATS - 1, trick & PENALTY_CARDS != 0
            is_free = number < NUM_SEATS or (is_last and not has_penalty)
            _add_clues(card, winning, is_free, clues)
            overtakes, discards = holds(above(winning), card), suit_of(card) != suit_of(winning)
            rival.leads += (position == 0) * ONE_CARD
            rival.overtakes += overtakes * ONE_CARD
            rival.discards += discards * ONE_CARD
            if discards and number >= NUM_SEATS and not (gone | only(card)) & QUEEN:
                rival.spared_the_queen = 1
            out, nth = holdings[suit_of(card)], count(its_own & suit_cards(suit_of(card)))
            if nth < FIRST_PLAYS:
                out.height[nth] = height_of(card)
                out.height_to_beat[nth] = height_of(winning)
                out.led[nth], out.ducked[nth] = position == 0, holds(below(winning), card)
                out.overtook[nth], out.discarded[nth] = overtakes, discards
                out.was_last[nth], out.trick_had_penalty[nth] = is_last, has_penalty
                out.lateness[nth] = number // NUM_SEATS / MIDDLE_RANK
                out.queen_was_out[nth] = not gone & QUEEN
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
    _write_ranks(possible, suit, out.may_hold)
    _write_ranks(info.played[seat], suit, out.played)
    _write_ranks(gave, suit, out.gave_us)
    _write_ranks(got, suit, out.got_from_us)
    out.may_hold_count = count(possible & cards) * ONE_CARD
    out.played_count = count(info.played[seat] & cards) * ONE_CARD
    out.gave_us_count = count(gave) / 2
    out.still_has_ours = count(got & possible) / 2
    out.is_void = info.voids[seat] & cards != 0


# The torch form.

_PLAYS = steps(NUM_CARDS)
_IN_FIRST_TRICK = (_PLAYS < NUM_SEATS).float()
_IS_LAST = (_PLAYS % NUM_SEATS == NUM_SEATS - 1).float()
_LATENESS = (_PLAYS // NUM_SEATS) / MIDDLE_RANK
_LATER_IN_TRICK = torch.block_diag(*[torch.ones(NUM_SEATS, NUM_SEATS).triu(1)] * HAND_SIZE)
_OPPOSITE = torch.eye(NUM_RIVALS).flip(0)
_SUIT = torch.eye(NUM_SUITS).unsqueeze(2)


class BeliefInputTensors:
    """`holdings` (B, 3, 4, width), `suits` (B, 4, width) and `rivals` (B, 3, width)."""

    def __init__(self, info: InfoTensors) -> None:
        self.info, history = info, info.history
        self.plays = history.by_place[:, 1:]  # (B, 3, 52 plays)
        self.got_from_us = info.direction[:, 1:].unsqueeze(2)
        self.gave_to_us = (info.direction[:, 1:] @ _OPPOSITE).unsqueeze(2)
        self.gifts = self.gave_to_us * info.received.unsqueeze(1)
        self.had_penalty = some((history.cards * PENALTY_MASK).sum(2) @ _LATER_IN_TRICK)
        self.is_queen = (history.cards * QUEEN_MASK).sum(2)
        self.queen_is_gone = self.is_queen.cumsum(1)

        # (B, 3, 4, 52 plays): which plays came from each holding, and how many had by then.
        suits = (history.cards @ SUIT_OF).transpose(1, 2)
        self.from_holding = self.plays.unsqueeze(2) * suits.unsqueeze(1)
        self.so_far = self.from_holding.cumsum(3)

        self.holdings = join(self._holdings() | self._first_plays(), HOLDING_INPUTS)
        self.suits = join(self._suits(), SUIT_INPUTS)
        self.rivals = join(self._rivals(), RIVAL_INPUTS)

    def _holdings(self) -> dict[str, Tensor]:
        info = self.info
        played, got = info.played[:, 1:], self.got_from_us * info.passed.unsqueeze(1)
        clues = some(torch.stack(self._clues(), 2)) * info.possible.unsqueeze(2)
        sizes = (clues.flatten(1, 2) @ SUIT_OF).reshape(-1, NUM_RIVALS, NUM_CLUES, NUM_SUITS)
        return {
            "may_hold": by_suit(info.possible),
            "played": by_suit(played),
            "gave_us": by_suit(self.gifts),
            "got_from_us": by_suit(got),
            "clue_sizes": sizes.transpose(2, 3) * ONE_CARD,
            "may_hold_count": size_by_suit(info.possible) * ONE_CARD,
            "played_count": size_by_suit(played) * ONE_CARD,
            "gave_us_count": size_by_suit(self.gifts) / 2,
            "still_has_ours": size_by_suit(got * info.possible) / 2,
            "is_void": some(size_by_suit(info.voids[:, 1:])),
        }

    def _clues(self) -> list[Tensor]:
        """(B, 3, 52) each, in the clues' order. A card is in a clue where it is above 0."""
        info, history = self.info, self.info.history

        def played(marked: Tensor) -> Tensor:
            return (self.plays * marked.unsqueeze(1)) @ history.cards

        def faced(marked: Tensor) -> Tensor:
            return (self.plays * marked.unsqueeze(1)) @ history.to_beat

        is_free = some(_IN_FIRST_TRICK + _IS_LAST * (1 - self.had_penalty))
        ducks, ducked = played(history.ducks), faced(history.ducks)
        rises, overtaken = played(history.overtakes), faced(history.overtakes)
        discards, leads = played(history.discards), played(history.leads)
        gift = lowest_of(self.gifts)
        latest = self.from_holding * none(size_of(self.from_holding) - self.so_far)
        return [
            ducks @ BELOW,
            (ducks - ducked) @ ABOVE - ducked,
            ducked @ ABOVE,
            faced(history.overtakes * is_free) @ BELOW,
            faced(history.overtakes * (1 - is_free)) @ BELOW,
            (overtaken - rises) @ ABOVE - rises,
            rises @ ABOVE,
            discards @ BELOW,
            discards @ ABOVE,
            leads @ BELOW,
            leads @ ABOVE,
            gift @ BELOW,
            gift @ ABOVE,
            latest.sum(2) @ history.cards @ ABOVE,
            highest_of(info.possible),
            lowest_of(info.possible),
        ]

    def _first_plays(self) -> dict[str, Tensor]:
        history = self.info.history
        heights = (history.cards * HEIGHTS).sum(2)
        by_play = {
            "height": heights,
            "height_to_beat": (history.to_beat * HEIGHTS).sum(2) + heights * history.leads,
            "led": history.leads,
            "ducked": history.ducks,
            "overtook": history.overtakes,
            "discarded": history.discards,
            "was_last": history.is_made * _IS_LAST,
            "lateness": history.is_made * _LATENESS,
            "trick_had_penalty": self.had_penalty,
            "queen_was_out": 1 - self.queen_is_gone + self.is_queen,
        }
        numbers = (self.so_far * self.from_holding - 1).flatten(1, 2)
        nth = one_hot(numbers, FIRST_PLAYS).transpose(2, 3).flatten(1, 2)
        features = nth @ torch.stack(list(by_play.values()), 2)
        features = features.reshape(-1, NUM_RIVALS, NUM_SUITS, FIRST_PLAYS, len(by_play))
        return dict(zip(by_play, features.unbind(4), strict=True))

    def _suits(self) -> dict[str, Tensor]:
        info, history = self.info, self.info.history
        held = size_by_suit(info.hand) * ONE_CARD
        return {
            "held": by_suit(info.hand),
            "hidden": by_suit(info.unseen),
            "held_count": held,
            "hidden_count": size_by_suit(info.unseen) * ONE_CARD,
            "times_led": size_by_suit(history.cards_of(history.leads)) * ONE_CARD,
            "is_hearts": held * 0 + _SUIT[HEARTS],
            "is_spades": held * 0 + _SUIT[SPADES],
            "has_bonus": _SUIT[DIAMONDS] * size_of(info.bonus).unsqueeze(2),
        }

    def _rivals(self) -> dict[str, Tensor]:
        info, history, zeros = self.info, self.info.history, self.got_from_us * 0

        def times(marked: Tensor) -> Tensor:
            return self.plays @ marked.unsqueeze(2)

        def for_all(feature: Tensor) -> Tensor:
            return zeros + feature.unsqueeze(1)

        took = info.took_penalty[:, 1:].unsqueeze(2)
        spares = history.discards * (1 - _IN_FIRST_TRICK) * (1 - self.queen_is_gone)
        return {
            "place": zeros + torch.eye(NUM_RIVALS),
            "direction": for_all(info.direction),
            "gave_to_us": self.gave_to_us,
            "got_from_us": self.got_from_us,
            "cards_left": 1 - size_of(self.plays) / HAND_SIZE,
            "points": info.points_taken[:, 1:].unsqueeze(2),
            "took_penalty": took,
            "others_took_penalty": some(for_all(size_of(info.took_penalty)) - took),
            "leads": times(history.leads) * ONE_CARD,
            "overtakes": times(history.overtakes) * ONE_CARD,
            "discards": times(history.discards) * ONE_CARD,
            "spared_the_queen": some(times(spares)),
            "may_hold_queen": size_of(info.possible * QUEEN_MASK),
            "queen_hidden": for_all(size_of(info.unseen * QUEEN_MASK)),
            "queen_held": for_all(size_of(info.hand * QUEEN_MASK)),
            "hearts_broken": for_all(info.hearts_broken),
        }
