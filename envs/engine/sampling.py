"""Exact sampling of the hidden cards, from an information state alone (determinization).

A deal is four card sets, by seat. During the pass, the viewer's rivals have all 13 of theirs.
`weights` is (info states, 4, 52): how likely each seat is to hold each card. A deal's chance is
in proportion to the product of its hidden cards' weights; without weights, all are equal.

The hidden cards are dealt one by one, last to first, so the room left in the three rivals' hands
also says which card is next. Dynamic programming over that room gives the total weight of all
ways to finish the deal. Choosing each card's holder by it is exact, and rejects nothing.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, PASS_SIZE, TWO_OF_CLUBS, CardSet, Seat
from kafa.envs.engine.bitboards import (
    ALL_CARDS,
    count,
    holds,
    lowest,
    nth_card,
    only,
    without_lowest,
)
from kafa.envs.engine.hand import apply_card, legal_cards, play_card, start_hand
from kafa.envs.engine.jit import kernel, large_kernel, lean_kernel
from kafa.envs.engine.rng import Key, Keys, derive, pick, uniform
from kafa.envs.engine.table import (
    HOLD,
    PASSING,
    Indices,
    InfoState,
    InfoStates,
    Table,
    Tables,
    cards_in_trick,
    dealt_hand,
    hand_after_pass,
    seat_after,
    unseen_cards,
)

NUM_RIVALS = NUM_SEATS - 1
MAX_LISTED = 1_000_000
_NO_WEIGHTS = np.empty((0, NUM_SEATS, NUM_CARDS))
# Rounding is coarse below this, so a lighter set of deals counts as none.
_LEAST_WEIGHT = 1e-280

Hands: TypeAlias = NDArray[np.int64]
Weights: TypeAlias = NDArray[np.float64]
ByRival: TypeAlias = tuple[int, int, int]
"""One value for each other seat, from the viewer's left onwards."""


class DealDistribution(NamedTuple):
    """All the deals that fit one info state."""

    cards: NDArray[np.int64]
    """The hidden cards."""
    odds: Weights
    """By hidden card, then rival: its weight there, which is 0 where it cannot be."""
    room: ByRival
    ways: Weights
    """By each rival's room plus 1: the weight of all ways to fill it with the first cards."""
    total: float
    """The weight of all the deals; with no weights, their number."""


@kernel
def hidden_cards(info: InfoState) -> CardSet:
    """The cards to deal: the unseen ones, less any that the viewer has set aside to pass."""
    set_aside: CardSet = info.passed[info.turn] if info.phase == PASSING else 0
    return unseen_cards(info) & ~set_aside


@large_kernel
def possible_cards(info_states: InfoStates, row: int) -> NDArray[np.int64]:
    """By seat, the hidden cards that it may hold: with any other, a play of its was illegal.

    That covers voids, and what a forced play gives away, such as a heart led unbroken.
    """
    info, replay = info_states[row], info_states[row : row + 1].copy()
    viewer, table = info.turn, replay[0]
    possible = np.zeros(NUM_SEATS, np.int64)
    for steps in range(1, NUM_SEATS):
        seat = seat_after(viewer, steps)
        possible[seat] = hidden_cards(info)
        if steps != info.direction:
            possible[seat] &= ~info.passed[viewer]
        if info.num_played and seat != info.players[0]:
            possible[seat] &= ~only(TWO_OF_CLUBS)

    start_hand(table, HOLD)
    for number in range(info.num_played):
        seat, card = info.players[number], info.plays[number]
        table.turn = seat
        # What it played from here on, it held here.
        known, untried = info.played[seat] & ~table.played[seat], possible[seat]
        while untried:
            other = only(lowest(untried))
            if not holds(legal_cards(table, known | other), card):
                possible[seat] &= ~other
            untried = without_lowest(untried)
        play_card(table, card)
    return possible


@large_kernel
def deal_distribution(info_states: InfoStates, row: int, weights: Weights) -> DealDistribution:
    """The deals that fit `info_states[row]`. Empty `weights` make every deal weigh 1."""
    info, possible = info_states[row], possible_cards(info_states, row)
    cards, odds = np.empty(NUM_CARDS, np.int64), np.empty((NUM_CARDS, NUM_RIVALS))
    rest, size = hidden_cards(info), 0
    while rest:
        cards[size] = card = lowest(rest)
        for rival in range(NUM_RIVALS):
            seat = seat_after(info.turn, rival + 1)
            weight = weights[row, seat, card] if len(weights) else 1.0
            odds[size, rival] = weight if holds(possible[seat], card) else 0.0
        # Only ratios count, and this keeps a product of 39 weights in range.
        most = max(odds[size, 0], odds[size, 1], odds[size, 2])
        for rival in range(NUM_RIVALS):
            odds[size, rival] /= most if most else 1.0
        rest, size = without_lowest(rest), size + 1

    room = (_room(info, 1), _room(info, 2), _room(info, 3))
    ways = np.zeros((HAND_SIZE + 2, HAND_SIZE + 2, HAND_SIZE + 2))
    if min(room) >= 0 and room[0] + room[1] + room[2] == size:
        _count_ways(odds, room, ways)
        total = ways[room[0] + 1, room[1] + 1, room[2] + 1]
        return DealDistribution(cards, odds, room, ways, total if total > _LEAST_WEIGHT else 0.0)
    return DealDistribution(cards, odds, room, ways, 0.0)


@kernel
def _room(info: InfoState, steps: int) -> int:
    return HAND_SIZE - count(info.played[seat_after(info.turn, steps)])


@kernel
def _count_ways(odds: Weights, room: ByRival, ways: Weights) -> None:
    for left in range(1, room[0] + 2):
        for across in range(1, room[1] + 2):
            for right in range(1, room[2] + 2):
                is_dealt = _next_card(left, across, right) < 0
                ways[left, across, right] = (
                    1.0 if is_dealt else _cumulative_weights(odds, ways, left, across, right)[2]
                )


@kernel
def _next_card(left: int, across: int, right: int) -> int:
    return left + across + right - NUM_RIVALS - 1


@kernel
def _cumulative_weights(
    odds: Weights, ways: Weights, left: int, across: int, right: int
) -> tuple[float, float, float]:
    """The running total of the deals' weight, as the next card goes to each rival in turn."""
    place = _next_card(left, across, right)
    first = odds[place, 0] * ways[left - 1, across, right]
    second = first + odds[place, 1] * ways[left, across - 1, right]
    return first, second, second + odds[place, 2] * ways[left, across, right - 1]


@kernel
def sample_deal(deals: DealDistribution, key: Key) -> ByRival:
    """The rivals' hands, with a chance in proportion to the product of the cards' weights."""
    left, across, right = deals.room[0] + 1, deals.room[1] + 1, deals.room[2] + 1
    left_hand = across_hand = right_hand = 0
    for place in range(_next_card(left, across, right), -1, -1):
        first, second, whole = _cumulative_weights(deals.odds, deals.ways, left, across, right)
        point = uniform(derive(key, place)) * whole
        # Sums in place of branches, which no processor could predict.
        goes_left, goes_right = int(point < first), int(point >= second)
        goes_across = 1 - goes_left - goes_right
        left, across, right = left - goes_left, across - goes_across, right - goes_right
        left_hand |= goes_left << deals.cards[place]
        across_hand |= goes_across << deals.cards[place]
        right_hand |= goes_right << deals.cards[place]
    return left_hand, across_hand, right_hand


@kernel
def nth_deal(
    counted: DealDistribution, weighed: DealDistribution, number: float
) -> tuple[ByRival, float]:
    """Deal `number` of the `counted` ones, which have no weights, and its chance if `weighed`."""
    room, hands = np.empty(NUM_RIVALS, np.int64), np.zeros(NUM_RIVALS, np.int64)
    room[0], room[1], room[2] = counted.room[0] + 1, counted.room[1] + 1, counted.room[2] + 1
    weight = 1.0
    for place in range(_next_card(room[0], room[1], room[2]), -1, -1):
        first, second, _ = _cumulative_weights(
            counted.odds, counted.ways, room[0], room[1], room[2]
        )
        rival = int(number >= first) + int(number >= second)
        number -= (0.0, first, second)[rival]
        room[rival] -= 1
        hands[rival] |= only(counted.cards[place])
        weight *= weighed.odds[place, rival]
    return (hands[0], hands[1], hands[2]), weight / weighed.total


# Sampling, counting and listing for many info states, from Python.


class NoDealFits(BadInput):
    """No deal of the hidden cards fits an info state, or every one that does has no weight."""


class EveryDeal(NamedTuple):
    hands: Hands
    """(deals, 4)."""
    rows: Indices
    """The info state that each deal fits, in rising order."""
    chances: Weights
    """Each deal's chance. Those of one info state add up to 1."""


def sample_deals(info_states: InfoStates, keys: Keys, weights: Any = None) -> Hands:
    """(info states, deals, 4), from `keys` of shape (info states, deals): one deal for each key."""
    if keys.ndim != 2 or len(keys) != len(info_states):
        raise BadInput(f"Keys must have shape ({len(info_states)}, deals), not {keys.shape}.")
    hands = np.empty((*keys.shape, NUM_SEATS), np.int64)
    _require_fit(
        _sample(info_states, np.ascontiguousarray(keys), _checked(weights, info_states), hands)
    )
    return hands


def count_deals(info_states: InfoStates) -> Weights:
    """How many deals fit each info state. They are floats, so exact up to 2**53."""
    return _count(info_states, _NO_WEIGHTS)


def list_deals(info_states: InfoStates, weights: Any = None) -> EveryDeal:
    """Every deal that fits each info state, once."""
    counts = count_deals(info_states)
    if counts.sum() > MAX_LISTED:
        raise BadInput(
            f"About {counts.sum():.3g} deals fit, and at most {MAX_LISTED:,} can be listed. "
            "Sample them instead."
        )
    rows = np.repeat(np.arange(len(info_states)), counts.astype(np.int64))
    hands, chances = np.empty((len(rows), NUM_SEATS), np.int64), np.empty(len(rows))
    _require_fit(_list(info_states, _checked(weights, info_states), hands, chances))
    return EveryDeal(hands, rows, chances)


def _checked(weights: Any, info_states: InfoStates) -> Weights:
    if weights is None:
        return _NO_WEIGHTS
    given = np.array(weights, np.float64, order="C")
    if given.shape != (len(info_states), NUM_SEATS, NUM_CARDS):
        raise BadInput(f"Weights must have shape ({len(info_states)}, 4, 52), not {given.shape}.")
    if not (is_valid := np.isfinite(given) & (given >= 0)).all():
        raise BadInput(f"A weight is a number from 0 up, not {quote(given[~is_valid].item(0))}.")
    return given


def _require_fit(failed_row: int) -> None:
    if failed_row >= 0:
        raise NoDealFits(f"No deal with a weight above 0 fits info state {failed_row}.")


@kernel
def _count(info_states: InfoStates, weights: Weights) -> Weights:
    totals = np.empty(len(info_states))
    for row in range(len(info_states)):
        totals[row] = deal_distribution(info_states, row, weights).total
    return totals


@kernel
def _sample(info_states: InfoStates, keys: Keys, weights: Weights, hands: Hands) -> int:
    """Gives the first row that no deal fits, or -1."""
    for row in range(len(info_states)):
        deals = deal_distribution(info_states, row, weights)
        if not deals.total:
            return row
        for deal in range(keys.shape[1]):
            write_hands(info_states[row], sample_deal(deals, keys[row, deal]), hands[row, deal])
    return -1


@kernel
def _list(info_states: InfoStates, weights: Weights, hands: Hands, chances: Weights) -> int:
    """Gives the first row that no deal fits, or -1."""
    place = 0
    for row in range(len(info_states)):
        counted = deal_distribution(info_states, row, weights[:0])
        weighed = deal_distribution(info_states, row, weights)
        if not weighed.total:
            return row
        for deal in range(int(counted.total)):
            rival_hands, chances[place] = nth_deal(counted, weighed, float(deal))
            write_hands(info_states[row], rival_hands, hands[place])
            place += 1
    return -1


@kernel
def write_hands(info: InfoState, rival_hands: ByRival, hands: Hands) -> None:
    hands[info.turn] = info.hands[info.turn]
    for rival in range(NUM_RIVALS):
        hands[seat_after(info.turn, rival + 1)] = rival_hands[rival]


# From an info state and a deal to a whole table, which every seat can play on from.


def complete_tables(info_states: InfoStates, rows: Indices, hands: Hands, keys: Keys) -> Tables:
    """A table for each of `info_states[rows]`, with its `hands`. Its key draws unseen passes."""
    if hands.shape != (len(rows), NUM_SEATS) or keys.shape != rows.shape:
        raise BadInput(f"Each of {len(rows):,} tables needs four hands and a key.")
    tables: Tables = info_states.take(rows)
    _complete_all(tables, np.ascontiguousarray(hands), np.ascontiguousarray(keys))
    return tables


@lean_kernel
def _complete_all(tables: Tables, hands: Hands, keys: Keys) -> None:
    for row in range(len(tables)):
        for seat in range(NUM_SEATS):
            tables[row].hands[seat] = hands[row, seat]
        complete_table(tables[row], keys[row])


@kernel
def complete_table(table: Table, key: Key) -> None:
    """Add the turn and the unseen passes to an info state that has been given all hands."""
    table.key, table.turn = key, _seat_to_act(table)
    for seat in range(NUM_SEATS):
        if table.direction == HOLD or table.passed[seat]:
            continue
        pass_key, receiver = derive(key, NUM_CARDS + seat), seat_after(seat, table.direction)
        if table.phase != PASSING:
            table.passed[seat] = _random_pass(hand_after_pass(table, receiver), pass_key)
        elif seat < table.turn:
            table.passed[seat] = _random_pass(table.hands[seat], pass_key)
            table.hands[seat] &= ~table.passed[seat]
    table.legal = legal_cards(table, table.hands[table.turn])


@kernel
def _seat_to_act(table: Table) -> Seat:
    """Whose turn it is, while `turn` and `legal` are still the viewer's."""
    viewer = table.turn
    if table.phase == PASSING:
        # A seat that waits does not know how far the others are, so its neighbour is to act.
        if count(table.passed[viewer]) == PASS_SIZE:
            return seat_after(viewer, 1)
        return viewer if table.legal or table.passed[viewer] else max(viewer - 1, 0)
    if cards_in_trick(table):
        return seat_after(table.players[table.num_played - 1], 1)
    if table.num_played:
        return table.winning_seat
    for seat in range(NUM_SEATS):
        if holds(table.hands[seat], TWO_OF_CLUBS):
            return seat
    return viewer


@kernel
def _random_pass(cards: CardSet, key: Key) -> CardSet:
    chosen = 0
    for number in range(PASS_SIZE):
        rest = cards & ~chosen
        chosen |= only(nth_card(rest, pick(derive(key, number), count(rest))))
    return chosen


@kernel
def could_arise(tables: Tables) -> bool:
    """Whether legal moves lead from a fair deal to the first table. Anyone can build a view."""
    copies = tables[:1].copy()
    table, replay, dealt = tables[0], copies[0], 0
    for seat in range(NUM_SEATS):
        replay.hands[seat] = dealt_hand(table, seat)
        dealt |= replay.hands[seat] if count(replay.hands[seat]) == HAND_SIZE else 0
    if dealt != ALL_CARDS:
        return False
    start_hand(replay, table.direction)
    while replay.phase == PASSING and replay.legal & table.passed[replay.turn]:
        apply_card(replay, lowest(replay.legal & table.passed[replay.turn]))
    for number in range(table.num_played):
        is_its_turn = replay.phase != PASSING and replay.turn == table.players[number]
        if not (is_its_turn and holds(replay.legal, table.plays[number])):
            return False
        apply_card(replay, table.plays[number])
    for seat in range(NUM_SEATS):
        if replay.hands[seat] != table.hands[seat] or replay.passed[seat] != table.passed[seat]:
            return False
    return bool(replay.phase == table.phase and replay.turn == table.turn)
