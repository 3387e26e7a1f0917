"""The belief network, which predicts the hidden hands from what each rival has done."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from kafa.agents.nets.compiled import (
    LINEAR,
    RELU,
    Floats,
    Layer,
    add_rows,
    layer_of,
    new_rows,
    padded_rows,
    sparse_linear,
)
from kafa.agents.nets.layout import (
    COUNT_UNIT,
    MIDDLE_RANK,
    NUM_RIVALS,
    as_vectors,
    new_records,
    record_of,
    width_of,
)
from kafa.agents.nets.network import SUIT_KINDS, dense, for_each_suit
from kafa.agents.nets.tensors import (
    ABOVE,
    BELOW,
    HEIGHTS,
    ONE_CARD,
    PENALTY_MASK,
    QUEEN_MASK,
    SUIT_OF,
    Known,
    by_suit,
    mask_count,
    mask_highest,
    mask_lowest,
    none,
    one_hot,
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
from kafa.envs.engine.table import InfoState, InfoStates, received_cards, seat_after

# What the reader reads. The names and their order are part of the formats that store one.
#
# Rivals run leftwards from the seat to act. A holding is one rival's cards of one suit.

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

HOLDING_FEATURES = record_of(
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
SUIT_FEATURES = record_of(
    held=NUM_RANKS,
    hidden=NUM_RANKS,
    held_count=1,
    hidden_count=1,
    times_led=1,
    is_hearts=1,
    is_spades=1,
    has_bonus=1,
)
RIVAL_FEATURES = record_of(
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
    holdings: NDArray[Any]  # (B, 3, 4) HOLDING_FACTS
    suits: NDArray[Any]  # (B, 4) SUIT_FACTS
    rivals: NDArray[Any]  # (B, 3) RIVAL_FACTS
    clues: Clues

    def of(self, rows: slice) -> "BeliefInputs":
        return BeliefInputs(*(part[rows] for part in self))


def belief_inputs_of(info_states: InfoStates) -> BeliefInputs:
    size = len(info_states)
    inputs = BeliefInputs(
        new_records(HOLDING_FEATURES, size * NUM_RIVALS * NUM_SUITS).reshape(
            -1, NUM_RIVALS, NUM_SUITS
        ),
        new_records(SUIT_FEATURES, size * NUM_SUITS).reshape(-1, NUM_SUITS),
        new_records(RIVAL_FEATURES, size * NUM_RIVALS).reshape(-1, NUM_RIVALS),
        np.zeros((size, NUM_RIVALS, NUM_CLUES), np.int64),
    )
    _write_inputs(info_states, *inputs)
    return inputs


@lean_kernel
def _write_inputs(
    info_states: InfoStates, holdings: Any, suits: Any, rivals: Any, clues: Any
) -> None:
    for row in range(len(info_states)):
        write_belief_inputs(info_states[row], holdings[row], suits[row], rivals[row], clues[row])


@inline_kernel
def write_belief_inputs(
    info: InfoState, holdings: Any, suits: Any, rivals: Any, clues: Any
) -> None:
    """One info state's inputs, into arrays that are all zeros."""
    hidden = ALL_CARDS & ~info.hands[info.turn]
    for seat in range(NUM_SEATS):
        hidden &= ~info.played[seat]
    for suit in range(NUM_SUITS):
        _write_suit(info, hidden, suit, suits[suit])
    for rival in range(NUM_RIVALS):
        may_hold = hidden & ~info.voids[seat_after(info.turn, rival + 1)]
        if info.direction != rival + 1:
            may_hold &= ~info.passed[info.turn]
        _write_rival(info, rival + 1, hidden, may_hold, rivals[rival])
        _read_plays(info, rival + 1, holdings[rival], rivals[rival], clues[rival])
        for suit in range(NUM_SUITS):
            _write_holding(info, rival + 1, suit, may_hold, clues[rival], holdings[rival, suit])


@lean_kernel
def _write_ranks(cards: CardSet, suit: Suit, out: Any) -> None:
    cards &= suit_cards(suit)
    while cards:
        out[rank_of(lowest(cards))], cards = 1, without_lowest(cards)


@lean_kernel
def _write_suit(info: InfoState, hidden: CardSet, suit: Suit, out: Any) -> None:
    _write_ranks(info.hands[info.turn], suit, out.held)
    _write_ranks(hidden, suit, out.hidden)
    out.held_count = count(info.hands[info.turn] & suit_cards(suit)) * _ONE_CARD
    out.hidden_count = count(hidden & suit_cards(suit)) * _ONE_CARD
    for number in range(0, info.num_played, NUM_SEATS):
        out.times_led += (suit_of(info.plays[number]) == suit) * _ONE_CARD
    out.is_hearts, out.is_spades = suit == HEARTS, suit == SPADES
    out.has_bonus = suit == DIAMONDS and info.rules.jack_points != 0


@lean_kernel
def _write_rival(info: InfoState, place: int, hidden: CardSet, may_hold: CardSet, out: Any) -> None:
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
    out.may_hold_queen = may_hold & QUEEN != 0
    out.queen_hidden = hidden & QUEEN != 0
    out.queen_held = info.hands[info.turn] & QUEEN != 0
    out.hearts_broken = info.hearts_broken


@lean_kernel
def _read_plays(info: InfoState, place: int, holdings: Any, rival: Any, clues: Any) -> None:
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
    info: InfoState, place: int, suit: Suit, may_hold: CardSet, clues: Any, out: Any
) -> None:
    """Also completes the clues of this suit, and keeps in them only what the rival may hold."""
    seat, cards = seat_after(info.turn, place), suit_cards(suit)
    is_giver = seat_after(seat, info.direction) == info.turn
    gave = received_cards(info, info.turn) & cards if is_giver else 0
    got = info.passed[info.turn] & cards if info.direction == place else 0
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
    _write_ranks(info.played[seat], suit, out.played)
    _write_ranks(gave, suit, out.gave_us)
    _write_ranks(got, suit, out.got_from_us)
    out.may_hold_count = count(may_hold & cards) * _ONE_CARD
    out.played_count = count(info.played[seat] & cards) * _ONE_CARD
    out.gave_us_count = count(gave) / 2
    out.still_has_ours = count(got & may_hold) / 2
    out.is_void = info.voids[seat] & cards != 0


# The reader's inputs by tensor operations, for export. A test holds them to inputs.py.

_PLAYS = steps(NUM_CARDS)
_IN_FIRST_TRICK = (_PLAYS < NUM_SEATS).float()
_IS_LAST = (_PLAYS % NUM_SEATS == NUM_SEATS - 1).float()
_LATENESS = (_PLAYS // NUM_SEATS) / MIDDLE_RANK
_LATER_IN_TRICK = torch.block_diag(*[torch.ones(NUM_SEATS, NUM_SEATS).triu(1)] * HAND_SIZE)
_OPPOSITE = torch.eye(NUM_RIVALS).flip(0)
_SUIT = torch.eye(NUM_SUITS).unsqueeze(2)


class Reading:
    """Holdings (B, 3, 4, width), suits (B, 4, width) and rivals (B, 3, width)."""

    def __init__(self, known: Known) -> None:
        self.known, history = known, known.history
        self.plays = history.by_place[:, 1:]  # (3, 52 plays)
        self.got_from_us = known.direction[:, 1:].unsqueeze(2)
        self.gave_to_us = (known.direction[:, 1:] @ _OPPOSITE).unsqueeze(2)
        self.gifts = self.gave_to_us * known.received.unsqueeze(1)
        self.had_penalty = some((history.cards * PENALTY_MASK).sum(2) @ _LATER_IN_TRICK)
        self.is_queen = (history.cards * QUEEN_MASK).sum(2)
        self.queen_is_gone = self.is_queen.cumsum(1)

        # (3, 4, 52 plays): which plays came from each holding, and how many had by then.
        suits = (history.cards @ SUIT_OF).transpose(1, 2)
        self.from_holding = self.plays.unsqueeze(2) * suits.unsqueeze(1)
        self.so_far = self.from_holding.cumsum(3)

        self.holdings = _in_order(self._holdings() | self._first_plays(), HOLDING_FEATURES)
        self.suits = _in_order(self._suits(), SUIT_FEATURES)
        self.rivals = _in_order(self._rivals(), RIVAL_FEATURES)

    def _holdings(self) -> dict[str, Tensor]:
        known = self.known
        played, got = known.played[:, 1:], self.got_from_us * known.passed.unsqueeze(1)
        clues = some(torch.stack(self._clues(), 2)) * known.possible.unsqueeze(2)
        sizes = (clues.flatten(1, 2) @ SUIT_OF).reshape(-1, NUM_RIVALS, NUM_CLUES, NUM_SUITS)
        return {
            "may_hold": by_holding(known.possible),
            "played": by_holding(played),
            "gave_us": by_holding(self.gifts),
            "got_from_us": by_holding(got),
            "clue_sizes": sizes.transpose(2, 3) * ONE_CARD,
            "may_hold_count": _in_suit(known.possible) * ONE_CARD,
            "played_count": _in_suit(played) * ONE_CARD,
            "gave_us_count": _in_suit(self.gifts) / 2,
            "still_has_ours": _in_suit(got * known.possible) / 2,
            "is_void": some(_in_suit(known.voids[:, 1:])),
        }

    def _clues(self) -> list[Tensor]:
        """(3, 52) each, in the order of their numbers. A card is in a clue where it is above 0."""
        known, history = self.known, self.known.history

        def played(marked: Tensor) -> Tensor:
            return (self.plays * marked.unsqueeze(1)) @ history.cards

        def faced(marked: Tensor) -> Tensor:
            return (self.plays * marked.unsqueeze(1)) @ known.to_beat

        is_free = some(_IN_FIRST_TRICK + _IS_LAST * (1 - self.had_penalty))
        ducks, ducked = played(history.ducks), faced(history.ducks)
        rises, overtaken = played(history.overtakes), faced(history.overtakes)
        discards, leads, gift = (
            played(history.discards),
            played(history.leads),
            mask_lowest(self.gifts),
        )
        latest = self.from_holding * none(mask_count(self.from_holding) - self.so_far)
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
            mask_highest(known.possible),
            mask_lowest(known.possible),
        ]

    def _first_plays(self) -> dict[str, Tensor]:
        history = self.known.history
        heights = (history.cards * HEIGHTS).sum(2)
        by_play = {
            "height": heights,
            "height_to_beat": (self.known.to_beat * HEIGHTS).sum(2) + heights * history.leads,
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
        told = one_hot(numbers, PLAYS_TOLD).transpose(2, 3).flatten(1, 2)
        features = told @ torch.stack(list(by_play.values()), 2)
        features = features.reshape(-1, NUM_RIVALS, NUM_SUITS, PLAYS_TOLD, len(by_play))
        return dict(zip(by_play, features.unbind(4), strict=True))

    def _suits(self) -> dict[str, Tensor]:
        known, history = self.known, self.known.history
        held = _in_suit(known.hand) * ONE_CARD
        return {
            "held": by_suit(known.hand),
            "hidden": by_suit(known.unseen),
            "held_count": held,
            "hidden_count": _in_suit(known.unseen) * ONE_CARD,
            "times_led": _in_suit(history.cards_of(history.leads)) * ONE_CARD,
            "is_hearts": held * 0 + _SUIT[HEARTS],
            "is_spades": held * 0 + _SUIT[SPADES],
            "has_bonus": held * 0 + _SUIT[DIAMONDS] * known.constants.bonus.sum(),
        }

    def _rivals(self) -> dict[str, Tensor]:
        known, history, zeros = self.known, self.known.history, self.got_from_us * 0

        def times(marked: Tensor) -> Tensor:
            return self.plays @ marked.unsqueeze(2)

        def for_all(fact: Tensor) -> Tensor:
            return zeros + fact.unsqueeze(1)

        took = known.took_penalty[:, 1:].unsqueeze(2)
        spares = history.discards * (1 - _IN_FIRST_TRICK) * (1 - self.queen_is_gone)
        breakers = known.played.sum(1) * known.constants.breakers
        return {
            "place": zeros + torch.eye(NUM_RIVALS),
            "direction": for_all(known.direction),
            "gave_to_us": self.gave_to_us,
            "got_from_us": self.got_from_us,
            "cards_left": 1 - mask_count(self.plays) / HAND_SIZE,
            "points": mask_count(known.taken[:, 1:] * known.constants.points),
            "took_penalty": took,
            "others_took_penalty": some(for_all(mask_count(known.took_penalty)) - took),
            "leads": times(history.leads) * ONE_CARD,
            "overtakes": times(history.overtakes) * ONE_CARD,
            "discards": times(history.discards) * ONE_CARD,
            "spared_the_queen": some(times(spares)),
            "may_hold_queen": mask_count(known.possible * QUEEN_MASK),
            "queen_hidden": for_all(mask_count(known.unseen * QUEEN_MASK)),
            "queen_held": for_all(mask_count(known.hand * QUEEN_MASK)),
            "hearts_broken": for_all(some(mask_count(breakers))),
        }


def by_holding(cards: Tensor) -> Tensor:
    """(B, 3, 52) as (B, 3, 4, 13): by rival, suit and rank."""
    return cards.reshape(-1, NUM_RIVALS, HAND_SIZE, NUM_SUITS).transpose(2, 3)


def _in_suit(cards: Tensor) -> Tensor:
    """Sums (..., 52) by suit, to (..., 4, 1)."""
    return (cards @ SUIT_OF).unsqueeze(-1)


def _in_order(features: Mapping[str, Tensor], record: np.dtype[Any]) -> Tensor:
    return torch.cat([features[name] for name in record.names or ()], -1)


# The reader: one tower for every holding, told of its rival and of its suit.


class BeliefNetwork(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.holding_input = dense(width_of(HOLDING_FEATURES), WIDTH, 1)
        self.suit_input = dense(width_of(SUIT_FEATURES), WIDTH, 0.5, bias=False)
        self.rival_input = dense(width_of(RIVAL_FEATURES), WIDTH, 0.5, bias=False)
        self.rival_summary = dense(SUIT_KINDS * WIDTH, WIDTH, 1)
        self.table_summary = dense(WIDTH, WIDTH, 0.3, bias=False)
        self.rival_to_holdings = dense(WIDTH, SUIT_KINDS * WIDTH, 0.5, bias=False)
        self.suit_to_holdings = dense(WIDTH, WIDTH, 0.3, bias=False)
        self.first_block = dense(WIDTH, WIDTH, 1)
        self.second_block = dense(WIDTH, WIDTH, 0.5)
        self.output = dense(WIDTH, outputs, 0.01)

    def forward(self, inputs: BeliefInputs) -> Tensor:
        """(B, 3, 4, outputs), by rival and suit."""
        device = self.output.weight.device
        return self.read(*(torch.from_numpy(as_vectors(part)).to(device) for part in inputs[:3]))

    def read(self, features: Tensor, suits: Tensor, rivals: Tensor) -> Tensor:
        holdings = self.holding_input(features) + self.suit_input(suits)[:, None]
        holdings = holdings.add_(self.rival_input(rivals)[:, :, None]).relu_()

        clubs, diamonds, hearts, spades = holdings.unbind(2)
        summaries = self.rival_summary(torch.cat([clubs + diamonds, hearts, spades], 2)).relu()
        summaries = summaries + self.table_summary(summaries.sum(1, keepdim=True))
        context = for_each_suit(self.rival_to_holdings(summaries).flatten(0, 1))
        context = context.view(-1, NUM_RIVALS, NUM_SUITS, WIDTH)
        context = context + self.suit_to_holdings(holdings.sum(1, keepdim=True))

        holdings = holdings + context.add_(self.first_block(holdings)).relu_()
        holdings = holdings + self.second_block(holdings).relu()
        odds: Tensor = self.output(holdings)
        return odds


# The reader as it runs in play. A test holds it to `Reader.forward`.

_HOLDINGS = NUM_RIVALS * NUM_SUITS
_TILE = 16  # Positions at a time, whose holdings all stay cached.


class _Layers(NamedTuple):
    holding_input: Layer
    suit_input: Layer
    rival_input: Layer
    rival_summary: Layer
    table_summary: Layer
    rival_to_holdings: Layer
    suit_to_holdings: Layer
    first_block: Layer
    second_block: Layer
    output: Layer


class CompiledBeliefNetwork:
    """Holds a copy of a reader's weights, which it takes by their names in torch."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self._outputs = len(weights["output.bias"])
        self._layers = _Layers._make(
            layer_of(weights[f"{name}.weight"], weights.get(f"{name}.bias"))
            for name in _Layers._fields
        )

    def __call__(self, inputs: BeliefInputs) -> Floats:
        """(B, 3, 4, outputs), by rival and suit."""
        holdings, suits, rivals = (as_vectors(part.ravel()) for part in inputs[:3])
        outputs = np.empty((len(holdings), self._outputs), np.float32)
        _read(self._layers, holdings, suits, rivals, outputs)
        return outputs.reshape(-1, NUM_RIVALS, NUM_SUITS, self._outputs)


@kernel
def _read(layers: _Layers, holdings: Floats, suits: Floats, rivals: Floats, out: Floats) -> None:
    for first in range(0, len(suits) // NUM_SUITS, _TILE):
        seen = sparse_linear(layers.holding_input, _tile(holdings, first, _HOLDINGS), LINEAR)
        by_suit = sparse_linear(layers.suit_input, _tile(suits, first, NUM_SUITS), LINEAR)
        by_rival = sparse_linear(layers.rival_input, _tile(rivals, first, NUM_RIVALS), LINEAR)
        pooled, in_suit = new_rows(len(by_rival), 3 * WIDTH), new_rows(len(by_suit), WIDTH)
        _first_look(seen, by_suit, by_rival, pooled, in_suit)

        summaries = sparse_linear(layers.rival_summary, pooled, RELU)
        at_table = new_rows(len(summaries) // NUM_RIVALS, WIDTH)
        _sum_rivals(summaries, at_table)
        _add_to_rivals(summaries, sparse_linear(layers.table_summary, at_table, LINEAR))
        _second_look(
            seen,
            sparse_linear(layers.first_block, seen, LINEAR),
            sparse_linear(layers.suit_to_holdings, in_suit, LINEAR),
            sparse_linear(layers.rival_to_holdings, summaries, LINEAR),
        )
        add_rows(seen, sparse_linear(layers.second_block, seen, RELU))
        _keep(sparse_linear(layers.output, seen, LINEAR), out[first * _HOLDINGS :])


@kernel
def _tile(features: Floats, first: int, rows_each: int) -> Floats:
    return padded_rows(features[first * rows_each : (first + _TILE) * rows_each])


@lean_kernel
def _first_look(
    seen: Floats, by_suit: Floats, by_rival: Floats, pooled: Floats, in_suit: Floats
) -> None:
    """Finish the first layer, and add up its holdings by rival and kind of suit, and by suit."""
    pooled[:], in_suit[:] = 0, 0
    for place in range(len(seen)):
        rival, suit = divmod(place, NUM_SUITS)
        row = place // _HOLDINGS * NUM_SUITS + suit
        own, its_suit, its_rival = seen[place], by_suit[row], by_rival[rival]
        for unit in range(len(own)):
            own[unit] = max(own[unit] + its_suit[unit] + its_rival[unit], np.float32(0))
        _add(pooled[rival, max(suit - DIAMONDS, 0) * WIDTH :], own)
        _add(in_suit[row], own)


@lean_kernel
def _sum_rivals(summaries: Floats, at_table: Floats) -> None:
    at_table[:] = 0
    for rival in range(len(summaries)):
        _add(at_table[rival // NUM_RIVALS], summaries[rival])


@lean_kernel
def _add_to_rivals(summaries: Floats, at_table: Floats) -> None:
    for rival in range(len(summaries)):
        _add(summaries[rival], at_table[rival // NUM_RIVALS])


@lean_kernel
def _second_look(seen: Floats, by_holding: Floats, by_suit: Floats, by_rival: Floats) -> None:
    for place in range(len(seen)):
        rival, suit = divmod(place, NUM_SUITS)
        own, again = seen[place], by_holding[place]
        its_suit = by_suit[place // _HOLDINGS * NUM_SUITS + suit]
        its_rival = by_rival[rival, max(suit - DIAMONDS, 0) * WIDTH :]
        for unit in range(len(own)):
            own[unit] += max(again[unit] + its_suit[unit] + its_rival[unit], np.float32(0))


@lean_kernel
def _add(total: Floats, part: Floats) -> None:
    for unit in range(len(part)):
        total[unit] += part[unit]


@lean_kernel
def _keep(outputs: Floats, out: Floats) -> None:
    for place in range(len(outputs)):
        for unit in range(out.shape[1]):
            out[place, unit] = outputs[place, unit]
