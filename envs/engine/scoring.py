"""What cards cost, how a hand is scored, and who wins a match."""

from typing import Any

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
from kafa.envs.engine.table import MOON_ADD, MOON_NONE, NO_SEAT, Table, TableRules

# Large bonuses can keep every total below the limit for ever; such a match ends here.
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
    table.points[shooter] -= moon
    for seat in range(NUM_SEATS):
        if rules.moon == MOON_ADD:
            table.points[seat] += moon if seat != shooter else 0
        elif seat == shooter:
            table.points[seat] -= moon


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
def ends_match(rules: TableRules, totals: Any, hands_played: int) -> bool:
    """Whether a match stops with these totals."""
    worst: int = max(totals[0], totals[1], totals[2], totals[3])
    return worst >= rules.match_points or hands_played >= MAX_HANDS_PER_MATCH


@kernel
def win_share(totals: Any, seat: Seat) -> float:
    """The lowest total wins, and seats tied for it share the win."""
    tied = 0
    for other in range(NUM_SEATS):
        if totals[other] < totals[seat]:
            return 0.0
        tied += totals[other] == totals[seat]
    return 1.0 / tied
