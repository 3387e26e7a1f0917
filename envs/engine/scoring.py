"""What cards cost, how a hand is scored, how totals add up, and who wins a match.

`totals` and `scores` are four integers by seat, as an array or a tuple.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kafa.envs.cards import NUM_SEATS, CardSet, Seat
from kafa.envs.engine.bitboards import (
    ALL_HEARTS,
    JACK,
    PENALTY_CARDS,
    QUEEN,
    count,
    lowest,
    rank_of,
    without_lowest,
)
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.simd import either
from kafa.envs.engine.table import MOON_CHOOSE, MOON_NONE, MOON_SUBTRACT, NO_SEAT, Table, TableRules

Totals: TypeAlias = tuple[int, int, int, int]

# Bonuses and resets can keep every total below the limit for ever; such a match ends here.
MAX_HANDS_PER_MATCH = 5_000


@kernel
def points_in(rules: TableRules, cards: CardSet) -> int:
    """What taking `cards` costs."""
    hearts = cards & ALL_HEARTS
    points = count(hearts)
    if rules.hearts_cost_rank:
        points = 0
        while hearts:
            points += rank_of(lowest(hearts)) + 2
            hearts = without_lowest(hearts)
    points += either(cards & QUEEN != 0, rules.queen_points, 0)
    return points + either(cards & JACK != 0, rules.jack_points, 0)


@kernel
def sweeper(table: Table) -> Seat:
    """The seat that took all 14 penalty cards, or `NO_SEAT`. With a moon, it is the shooter."""
    for seat in range(NUM_SEATS):
        if table.taken[seat] & PENALTY_CARDS == PENALTY_CARDS:
            return seat
    return NO_SEAT


@kernel
def settle_scores(table: Table) -> None:
    """Turn the points taken in a finished hand into its scores."""
    rules = table.rules
    shooter = sweeper(table)
    if shooter == NO_SEAT or rules.moon == MOON_NONE:
        for seat in range(NUM_SEATS):
            if not table.taken[seat]:
                table.points[seat] += rules.no_tricks_points
        return
    moon = points_in(rules, PENALTY_CARDS)
    for seat in range(NUM_SEATS):
        table.points[seat] += -moon if seat == shooter else moon
    # A table made from a view is not marked as a match, but its totals show that it is one.
    totals = table.totals
    in_match = table.is_match or (totals[0] | totals[1] | totals[2] | totals[3]) != 0
    if rules.moon == MOON_SUBTRACT or (
        in_match
        and _chooses_to_subtract(rules, totals, table.points, shooter, table.hand_number + 1)
    ):
        for seat in range(NUM_SEATS):
            table.points[seat] -= moon


@kernel
def _chooses_to_subtract(
    rules: TableRules, totals: Any, added: Any, shooter: Seat, hands_played: int
) -> bool:
    """Under `moon = "choose"`: whether the scores `added` would lose the shooter the match."""
    if rules.moon != MOON_CHOOSE:
        return False
    after = totals_after(rules, totals, added)
    return ends_match(rules, after, hands_played) and win_share(after, shooter) == 0


@kernel
def is_decided(table: Table) -> bool:
    """Whether no later move can change the hand's scores."""
    at_stake = PENALTY_CARDS | (JACK if table.rules.jack_points else 0)
    for seat in range(NUM_SEATS):
        at_stake &= ~table.taken[seat]
        if table.rules.no_tricks_points and not table.taken[seat]:
            return False
    return not at_stake


@kernel
def totals_after(rules: TableRules, totals: Any, scores: Any) -> Totals:
    """The totals once a hand's scores are added, and `reset_totals` is applied."""
    return (
        _total_after(rules, totals[0], scores[0]),
        _total_after(rules, totals[1], scores[1]),
        _total_after(rules, totals[2], scores[2]),
        _total_after(rules, totals[3], scores[3]),
    )


@kernel
def _total_after(rules: TableRules, total: int, score: int) -> int:
    for place in range(rules.num_resets):
        if score != 0 and total + score == rules.reset_from[place]:
            return int(rules.reset_to[place])
    return total + score


@kernel
def ends_match(rules: TableRules, totals: Any, hands_played: int) -> bool:
    """Whether a match stops with these totals."""
    if hands_played >= MAX_HANDS_PER_MATCH:
        return True
    if max(totals[0], totals[1], totals[2], totals[3]) < rules.match_points:
        return False
    best, leaders = min(totals[0], totals[1], totals[2], totals[3]), 0
    for seat in range(NUM_SEATS):
        leaders += totals[seat] == best
    return leaders == 1 or not rules.tie_break


@kernel
def win_share(totals: Any, seat: Seat) -> float:
    """The lowest total wins, and seats tied for it share the win."""
    tied = 0
    for other in range(NUM_SEATS):
        if totals[other] < totals[seat]:
            return 0.0
        tied += totals[other] == totals[seat]
    return 1.0 / tied


@kernel
def add_lone_hand(
    rules: TableRules, totals: Any, scores: Any, shooter: Seat, hands_played: int
) -> tuple[Totals, bool]:
    """The totals, and whether the match is over, had a lone hand been played at `totals`.

    `shooter` is the hand's `sweeper`. A lone hand's moon adds under `moon = "choose"`, so the
    choice is made again here.
    """
    back = 0
    if shooter != NO_SEAT and _chooses_to_subtract(rules, totals, scores, shooter, hands_played):
        back = points_in(rules, PENALTY_CARDS)
    chosen = (scores[0] - back, scores[1] - back, scores[2] - back, scores[3] - back)
    after = totals_after(rules, totals, chosen)
    return after, ends_match(rules, after, hands_played)


class MatchOutcomes(NamedTuple):
    totals: NDArray[np.int32]
    """(..., 4), after the hand."""
    is_over: NDArray[np.bool_]
    """(...)."""
    win_shares: NDArray[np.float64]
    """(..., 4): zeros where the match goes on."""


def match_outcomes(rules: TableRules, totals: ArrayLike, scores: ArrayLike) -> MatchOutcomes:
    """Where hands leave their matches, from (..., 4) `totals` and `scores` that broadcast.

    The scores are those of tables that were played at these totals.
    """
    pair = np.array(np.broadcast_arrays(totals, scores), np.int32, order="C")
    shape = pair.shape[1:]
    after, added = pair.reshape(2, -1, NUM_SEATS)
    is_over, shares = np.empty(len(after), np.bool_), np.zeros(after.shape)
    _add_hands(rules, after, added, is_over, shares)
    return MatchOutcomes(after.reshape(shape), is_over.reshape(shape[:-1]), shares.reshape(shape))


@kernel
def _add_hands(rules: TableRules, totals: Any, scores: Any, is_over: Any, shares: Any) -> None:
    for row in range(len(totals)):
        after = totals_after(rules, totals[row], scores[row])
        is_over[row] = ends_match(rules, after, 0)
        for seat in range(NUM_SEATS):
            totals[row, seat] = after[seat]
            if is_over[row]:
                shares[row, seat] = win_share(after, seat)
