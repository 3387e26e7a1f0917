"""Episodes of one hand or a whole match, and the rewards that they pay."""

from typing import Any

from kafa.envs.cards import NUM_SEATS, Card, Seat
from kafa.envs.engine.hand import apply_card, deal, start_hand
from kafa.envs.engine.jit import inline_kernel, kernel
from kafa.envs.engine.rng import Key, derive, pick
from kafa.envs.engine.scoring import ends_match, win_share
from kafa.envs.engine.table import DIRECTION_CYCLE, HAND_OVER, LEFT, Table

EPISODE_NAMES = ("hand", "match")
PENALTY, TRICK, MARGIN, WIN = range(4)
REWARD_NAMES = ("penalty", "trick", "margin", "win")

# Addresses under an episode's key. Hand `n` is dealt from address `n`.
_DIRECTION_ADDRESS = -2
_DEALER_ADDRESS = -3


@kernel
def start_episode(table: Table, key: Key) -> None:
    """Deal the first hand. A match passes left first; a lone hand draws its direction."""
    table.key = key
    table.hand_number = 0
    for seat in range(NUM_SEATS):
        table.totals[seat] = 0
    deal(table, derive(key, 0))
    drawn = pick(derive(key, _DIRECTION_ADDRESS), len(DIRECTION_CYCLE))
    start_hand(table, LEFT if table.is_match else drawn)


@kernel
def close_hand(table: Table) -> bool:
    """Add a finished hand to its match's totals, once. True if the episode is over."""
    if not table.is_match:
        return True
    for seat in range(NUM_SEATS):
        table.totals[seat] += table.points[seat]
    return ends_match(table.rules, table.totals, table.hand_number + 1)


@kernel
def start_next_hand(table: Table) -> None:
    """Deal the match's next hand, which passes in the next direction of the cycle."""
    table.hand_number += 1
    deal(table, derive(table.key, table.hand_number))
    place = 0
    while DIRECTION_CYCLE[place] != table.direction:
        place += 1
    start_hand(table, DIRECTION_CYCLE[(place + 1) % len(DIRECTION_CYCLE)])


@kernel
def dealer_of(table: Table) -> Seat:
    """Random at first, then one seat to the left each hand."""
    return (pick(derive(table.key, _DEALER_ADDRESS), NUM_SEATS) + table.hand_number) % NUM_SEATS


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
