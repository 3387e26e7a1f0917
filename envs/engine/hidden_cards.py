"""Who may hold each card that a seat cannot see, and in how many ways those cards can lie.

The hidden cards are dealt one by one, last to first, so the room left in the three rivals'
hands also says which card is next. A table over that room holds the total weight of all the
ways to finish the deal. Choosing each card's holder by it is exact, and rejects nothing.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, TWO_OF_CLUBS, CardSet
from kafa.envs.engine.cardsets import ALL_CARDS, count, holds, lowest, only, without_lowest
from kafa.envs.engine.hand import legal_cards, play_card, start_hand
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Key, derive, uniform
from kafa.envs.engine.table import HOLD, PASSING, Sight, Sights, seat_after

NUM_RIVALS = NUM_SEATS - 1
# Rounding is coarse below this, so a lighter set of deals counts as none.
_LEAST_WEIGHT = 1e-280

Weights: TypeAlias = NDArray[np.float64]
ByRival: TypeAlias = tuple[int, int, int]
"""One value for each other seat, from the viewer's left onwards."""


class Fits(NamedTuple):
    """All the deals that fit one sight."""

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
def hidden_cards(sight: Sight) -> CardSet:
    seen: CardSet = sight.hands[sight.turn]
    for seat in range(NUM_SEATS):
        seen |= sight.played[seat]
    if sight.phase == PASSING:
        seen |= sight.passed[sight.turn]
    return ALL_CARDS & ~seen


@kernel
def possible_cards(sights: Sights, row: int) -> NDArray[np.int64]:
    """By seat, the hidden cards that it may hold: with any other, a play of its was illegal.

    That covers voids, and what a forced play gives away, such as a heart led unbroken.
    """
    sight, replay = sights[row], sights[row : row + 1].copy()
    viewer, table = sight.turn, replay[0]
    possible = np.zeros(NUM_SEATS, np.int64)
    for steps in range(1, NUM_SEATS):
        seat = seat_after(viewer, steps)
        possible[seat] = hidden_cards(sight)
        if steps != sight.direction:
            possible[seat] &= ~sight.passed[viewer]
        if sight.num_played and seat != sight.players[0]:
            possible[seat] &= ~only(TWO_OF_CLUBS)

    start_hand(table, HOLD)
    for number in range(sight.num_played):
        seat, card = sight.players[number], sight.plays[number]
        table.turn = seat
        # What it played from here on, it held here.
        known, untried = sight.played[seat] & ~table.played[seat], possible[seat]
        while untried:
            other = only(lowest(untried))
            if not holds(legal_cards(table, known | other), card):
                possible[seat] &= ~other
            untried = without_lowest(untried)
        play_card(table, card)
    return possible


@kernel
def fits_of(sights: Sights, row: int, weights: Weights) -> Fits:
    """`weights` runs by sight, seat and card. An empty array makes every deal weigh 1."""
    sight, possible = sights[row], possible_cards(sights, row)
    cards, odds = np.empty(NUM_CARDS, np.int64), np.empty((NUM_CARDS, NUM_RIVALS))
    rest, size = hidden_cards(sight), 0
    while rest:
        cards[size] = card = lowest(rest)
        for rival in range(NUM_RIVALS):
            seat = seat_after(sight.turn, rival + 1)
            weight = weights[row, seat, card] if len(weights) else 1.0
            odds[size, rival] = weight if holds(possible[seat], card) else 0.0
        # Only ratios count, and this keeps a product of 39 weights in range.
        most = max(odds[size, 0], odds[size, 1], odds[size, 2])
        for rival in range(NUM_RIVALS):
            odds[size, rival] /= most if most else 1.0
        rest, size = without_lowest(rest), size + 1

    room = (_room(sight, 1), _room(sight, 2), _room(sight, 3))
    ways = np.zeros((HAND_SIZE + 2, HAND_SIZE + 2, HAND_SIZE + 2))
    if min(room) >= 0 and room[0] + room[1] + room[2] == size:
        _count_ways(odds, room, ways)
        total = ways[room[0] + 1, room[1] + 1, room[2] + 1]
        return Fits(cards, odds, room, ways, total if total > _LEAST_WEIGHT else 0.0)
    return Fits(cards, odds, room, ways, 0.0)


@kernel
def _room(sight: Sight, steps: int) -> int:
    return HAND_SIZE - count(sight.played[seat_after(sight.turn, steps)])


@kernel
def _count_ways(odds: Weights, room: ByRival, ways: Weights) -> None:
    for left in range(1, room[0] + 2):
        for across in range(1, room[1] + 2):
            for right in range(1, room[2] + 2):
                is_dealt = _next_card(left, across, right) < 0
                ways[left, across, right] = (
                    1.0 if is_dealt else _marks(odds, ways, left, across, right)[2]
                )


@kernel
def _next_card(left: int, across: int, right: int) -> int:
    return left + across + right - NUM_RIVALS - 1


@kernel
def _marks(
    odds: Weights, ways: Weights, left: int, across: int, right: int
) -> tuple[float, float, float]:
    """The running total of the deals' weight, as the next card goes to each rival in turn."""
    place = _next_card(left, across, right)
    first = odds[place, 0] * ways[left - 1, across, right]
    second = first + odds[place, 1] * ways[left, across - 1, right]
    return first, second, second + odds[place, 2] * ways[left, across, right - 1]


@kernel
def draw_deal(fits: Fits, key: Key) -> ByRival:
    """The rivals' hands, with a chance in proportion to the product of the cards' weights."""
    left, across, right = fits.room[0] + 1, fits.room[1] + 1, fits.room[2] + 1
    left_hand = across_hand = right_hand = 0
    for place in range(_next_card(left, across, right), -1, -1):
        first, second, whole = _marks(fits.odds, fits.ways, left, across, right)
        point = uniform(derive(key, place)) * whole
        # Sums in place of branches, which no processor could predict.
        goes_left, goes_right = int(point < first), int(point >= second)
        goes_across = 1 - goes_left - goes_right
        left, across, right = left - goes_left, across - goes_across, right - goes_right
        left_hand |= goes_left << fits.cards[place]
        across_hand |= goes_across << fits.cards[place]
        right_hand |= goes_right << fits.cards[place]
    return left_hand, across_hand, right_hand


@kernel
def nth_deal(counted: Fits, weighed: Fits, number: float) -> tuple[ByRival, float]:
    """Deal `number` of the `counted` ones, which have no weights, and its chance if `weighed`."""
    room, hands = np.empty(NUM_RIVALS, np.int64), np.zeros(NUM_RIVALS, np.int64)
    room[0], room[1], room[2] = counted.room[0] + 1, counted.room[1] + 1, counted.room[2] + 1
    weight = 1.0
    for place in range(_next_card(room[0], room[1], room[2]), -1, -1):
        first, second, _ = _marks(counted.odds, counted.ways, room[0], room[1], room[2])
        rival = int(number >= first) + int(number >= second)
        number -= (0.0, first, second)[rival]
        room[rival] -= 1
        hands[rival] |= only(counted.cards[place])
        weight *= weighed.odds[place, rival]
    return (hands[0], hands[1], hands[2]), weight / weighed.total
