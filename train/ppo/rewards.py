"""What each seat earns for a finished hand, and how that is credited to its decisions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.cardsets import PENALTY_CARDS
from kafa.envs.engine.episodes import margin_of
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Key, derive, pick
from kafa.envs.engine.scoring import ends_match, points_in, win_share
from kafa.envs.engine.table import Table, Tables, seat_after
from kafa.train.ppo.rollout import Decisions, Floats

_MATCH_SIMULATIONS = 128
# Brings a hand's change in winning chances to the size of the other rewards.
_WIN_SCALE = 4.0


def hand_rewards(hands: Tables, reward: str, key: Key) -> Floats:
    """(H, 4): each seat's reward for each finished hand, scaled to about one."""
    if reward == "win":
        return _win_rewards(hands, key)
    half_a_hand = points_in(hands[0]["rules"], PENALTY_CARDS) / 2
    points = _margins(hands) if reward == "margin" else -hands["points"]
    return np.asarray(points / half_a_hand, np.float32)


def sweep_rate(hands: Tables) -> float:
    """The share of hands in which one seat took every penalty card: moons, where there is one."""
    return float((hands["taken"] & PENALTY_CARDS == PENALTY_CARDS).any(axis=1).mean())


@kernel
def _margins(hands: Tables) -> Floats:
    margins = np.empty((len(hands), NUM_SEATS), np.float32)
    for row in range(len(hands)):
        for seat in range(NUM_SEATS):
            margins[row, seat] = margin_of(hands[row].points, seat)
    return margins


@kernel
def _win_rewards(hands: Tables, key: Key) -> Floats:
    """Pay the win hand by hand, as the change in each seat's chance of it.

    Over a match the changes add up to the share of the win, less the even chance at the
    start. So the goal is the `win` reward itself, without the luck of ten other hands.
    """
    rewards = np.zeros((len(hands), NUM_SEATS), np.float32)
    for row in range(len(hands)):
        hand = hands[row]
        if not hand.is_match:
            for seat in range(NUM_SEATS):
                rewards[row, seat] = win_share(hand.points, seat)
            continue
        match_key = derive(key, hand.key)
        after = _win_chances(
            hand, hand.totals + hand.points, hand.hand_number + 1, hands, match_key
        )
        before = _win_chances(hand, hand.totals, hand.hand_number, hands, match_key)
        for seat in range(NUM_SEATS):
            rewards[row, seat] = _WIN_SCALE * (after[seat] - before[seat])
    return rewards


@kernel
def _win_chances(
    match: Table, totals: Any, hands_played: int, hands: Tables, key: Key
) -> NDArray[np.float64]:
    """Finish the match many times, with scores drawn from `hands` and turned round the table."""
    if hands_played == 0:
        return np.full(NUM_SEATS, 1 / NUM_SEATS)
    chances = np.zeros(NUM_SEATS)
    final = np.empty(NUM_SEATS, np.int64)
    for simulation in range(_MATCH_SIMULATIONS):
        for seat in range(NUM_SEATS):
            final[seat] = totals[seat]
        played = hands_played
        while not ends_match(match.rules, final, played):
            # Addressed by hand number, so that before and after share their future.
            draw = derive(derive(key, simulation), played)
            scores, turned = hands[pick(draw, len(hands))].points, draw % NUM_SEATS
            for seat in range(NUM_SEATS):
                final[seat] += scores[seat_after(seat, turned)]
            played += 1
        for seat in range(NUM_SEATS):
            chances[seat] += win_share(final, seat) / _MATCH_SIMULATIONS
    return chances


@kernel
def lambda_returns(decisions: Decisions, rewards: Floats, trace: float) -> Floats:
    """TD(λ) returns along each seat's own decisions in a hand, with no discount."""
    ahead = rewards.copy()
    returns = np.empty(len(decisions.values), np.float32)
    for index in range(len(returns) - 1, -1, -1):
        hand, seat = decisions.hands[index], decisions.tables[index].turn
        returns[index] = ahead[hand, seat]
        ahead[hand, seat] = trace * returns[index] + (1 - trace) * decisions.values[index]
    return returns
