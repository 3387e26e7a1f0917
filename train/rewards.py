"""What each seat earns for a finished hand, and how that is credited to its decisions."""

import numpy as np
import torch
from numpy.typing import NDArray

from kafa.agents.nets.match_features import chance_and_stake
from kafa.agents.search.win_chances import chances_of
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.bitboards import PENALTY_CARDS
from kafa.envs.engine.episodes import margin_of
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.scoring import points_in, win_share
from kafa.envs.engine.table import Tables, rules_of
from kafa.train.rollout import Decisions, Floats

# Brings a hand's change in winning chances to the size of the other rewards.
_WIN_SCALE = 4.0
# The win chance that a margin of half a hand is paid on top. Where the match is as good as
# decided, nothing else would keep the policy playing well.
_MARGIN_BONUS = 0.01
_WORST_MARGIN = -2.0


def hand_rewards(
    hands: Tables, reward: str, episode: str = "hand", device: torch.device | None = None
) -> Floats:
    """(H, 4): each seat's reward for each finished hand, scaled to about one.

    Given a `device`, it works out the win chances there.
    """
    rewards = np.empty((len(hands), NUM_SEATS), np.float32)
    is_left = np.ones(len(hands), np.bool_)
    while is_left.any():
        alike = hands["rules"] == hands["rules"][is_left.argmax()]
        rewards[alike] = _rewards(hands.compress(alike), reward, episode, device)
        is_left &= ~alike
    return rewards


def _rewards(hands: Tables, reward: str, episode: str, device: torch.device | None) -> Floats:
    """For hands under one rule set.

    A match's win is paid hand by hand, as the change in each seat's chance of it. The changes add
    up to the share of the win, less the even chance at the start. So the goal is the `win` reward
    itself, without the luck of ten other hands.
    """
    whole_hand = points_in(hands[0]["rules"], PENALTY_CARDS)
    margins = _margins(hands) / (whole_hand / 2)
    if reward != "win":
        return margins if reward == "margin" else -hands["points"] / (whole_hand / 2)
    if episode == "hand":
        return _win_shares(hands)
    rules, totals = rules_of(hands[0]), hands["totals"]
    after = totals + hands["points"]
    chances_before, chances_after = chances_of(np.stack([totals, after]), rules)
    gains = chances_after - chances_before
    if episode == "match":
        return np.asarray(_WIN_SCALE * gains, np.float32)
    # Dividing by what is at stake makes every state of the match teach about equally.
    by_place = np.stack([np.roll(totals, -place, 1).ravel() for place in range(NUM_SEATS)])
    limit = torch.tensor([rules.match_points / whole_hand], device=device)
    _, stakes = chance_and_stake(torch.as_tensor(by_place / whole_hand, device=device), limit)
    # A moon that loses the match is no consolation: it counts as taking every point.
    has_lost = (after.max(1) >= rules.match_points)[:, None] & (after > after.min(1)[:, None])
    bonus = np.where(has_lost & _has_swept(hands), _WORST_MARGIN, margins)
    paid = (gains + _MARGIN_BONUS * bonus) / stakes.cpu().numpy().reshape(gains.shape)
    # Totals of zero also stand for a lone hand, which is played for margin.
    is_lone = ~totals.any(1, keepdims=True) & (rules.match_points > whole_hand)
    return np.where(is_lone, margins, paid)


def sweep_rate(hands: Tables) -> float:
    """The share of hands in which one seat took every penalty card: moons, where there is one."""
    return float(_has_swept(hands).any(axis=1).mean())


def _has_swept(hands: Tables) -> NDArray[np.bool_]:
    return np.asarray(hands["taken"] & PENALTY_CARDS == PENALTY_CARDS)


@kernel
def _margins(hands: Tables) -> Floats:
    margins = np.empty((len(hands), NUM_SEATS), np.float32)
    for row in range(len(hands)):
        for seat in range(NUM_SEATS):
            margins[row, seat] = margin_of(hands[row].points, seat)
    return margins


@kernel
def _win_shares(hands: Tables) -> Floats:
    shares = np.empty((len(hands), NUM_SEATS), np.float32)
    for row in range(len(hands)):
        for seat in range(NUM_SEATS):
            shares[row, seat] = win_share(hands[row].points, seat)
    return shares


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
