"""Episodes of one hand or a whole match, and the rewards that they pay."""

from typing import Any

from kafa.envs.cards import NUM_SEATS, Card, Seat
from kafa.envs.engine.hand import apply_card, deal, start_hand
from kafa.envs.engine.jit import inline_kernel, kernel
from kafa.envs.engine.rng import Key, derive, pick
from kafa.envs.engine.scoring import ends_match, totals_after, win_share
from kafa.envs.engine.table import (
    ACROSS,
    HAND_OVER,
    HOLD,
    LEFT,
    RIGHT,
    Table,
    TableRules,
    cycle_direction,
)

EPISODE_NAMES = ("hand", "match")
PENALTY, TRICK, MARGIN, WIN = range(4)
REWARD_NAMES = ("penalty", "trick", "margin", "win")

# Counters under an episode's key. Hand `n` is dealt from counter `n`.
_DIRECTION_COUNTER = -2
_DEALER_COUNTER = -3


@kernel
def start_episode(table: Table, key: Key) -> None:
    """Deal the first hand. A match starts its pass cycle; a lone hand draws from it."""
    table.key = key
    table.hand_number = table.cycle_start = 0
    for seat in range(NUM_SEATS):
        table.totals[seat] = 0
    deal(table, derive(key, 0))
    if table.is_match:
        start_hand(table, cycle_direction(table.rules, 0))
    else:
        start_hand(table, _draw_direction(table.rules, derive(key, _DIRECTION_COUNTER)))


@kernel
def _draw_direction(rules: TableRules, key: Key) -> int:
    """A random entry of the pass cycle. Cycles that differ only in order draw alike."""
    rank = pick(key, rules.pass_cycle_length)
    for direction in (HOLD, LEFT, ACROSS):
        for place in range(rules.pass_cycle_length):
            rank -= cycle_direction(rules, place) == direction
        if rank < 0:
            return direction
    return RIGHT


@kernel
def restart_hand(table: Table, direction: int) -> None:
    """Begin the hand again with `table.hands`. The pass cycle goes on from `direction`."""
    for _ in range(table.rules.pass_cycle_length):
        if cycle_direction(table.rules, table.cycle_start + table.hand_number) == direction:
            break
        table.cycle_start = (table.cycle_start + 1) % table.rules.pass_cycle_length
    start_hand(table, direction)


@kernel
def close_hand(table: Table) -> bool:
    """Add a finished hand to its match's totals, once. True if the episode is over."""
    if not table.is_match:
        return True
    after = totals_after(table.rules, table.totals, table.points)
    for seat in range(NUM_SEATS):
        table.totals[seat] = after[seat]
    return ends_match(table.rules, after, table.hand_number + 1)


@kernel
def start_next_hand(table: Table) -> None:
    """Deal the match's next hand, which passes in the next direction of the cycle."""
    table.hand_number += 1
    deal(table, derive(table.key, table.hand_number))
    start_hand(table, cycle_direction(table.rules, table.cycle_start + table.hand_number))


@kernel
def dealer_of(table: Table) -> Seat:
    """Random at first, then one seat to the left each hand."""
    return (pick(derive(table.key, _DEALER_COUNTER), NUM_SEATS) + table.hand_number) % NUM_SEATS


@kernel
def margin_of(scores: Any, seat: Seat) -> float:
    """The others' mean score minus this seat's."""
    others: int = scores[0] + scores[1] + scores[2] + scores[3] - scores[seat]
    margin: float = others / (NUM_SEATS - 1) - scores[seat]
    return margin


@inline_kernel
def advance(table: Table, card: Card, reward: int, rewards: Any) -> bool:
    """Apply a legal card and write each seat's reward. True if the episode is over.

    A match goes on to its next hand in the same step.
    """
    # A trick's reward is the change in points, which takes in the correction at the hand's end.
    for seat in range(NUM_SEATS):
        rewards[seat] = table.points[seat] if reward == TRICK else 0
    apply_card(table, card)
    if reward == TRICK:
        for seat in range(NUM_SEATS):
            rewards[seat] -= table.points[seat]
    return table.phase == HAND_OVER and _finish_hand(table, reward, rewards)


@kernel
def _finish_hand(table: Table, reward: int, rewards: Any) -> bool:
    is_over = close_hand(table)
    for seat in range(NUM_SEATS):
        if reward == PENALTY:
            rewards[seat] = -table.points[seat]
        elif reward == MARGIN:
            rewards[seat] = margin_of(table.points, seat)
        elif reward == WIN and is_over:
            # A lone hand counts as a match of one hand.
            rewards[seat] = win_share(table.totals if table.is_match else table.points, seat)
    if not is_over:
        start_next_hand(table)
    return is_over
