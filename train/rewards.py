"""What each seat earns for a finished hand, scaled to about one.

| `reward`  | `episode`    | A hand pays                                                   |
| `margin`  | any          | the others' mean score less the seat's, in half hands         |
| `penalty` | any          | minus the seat's score, in half hands                         |
| `win`     | `hand`       | the seat's share of the hand's win                            |
| `win`     | `match`      | the change in its chance of winning the match                 |
| `win`     | `match-hand` | that change, over its usual size at these totals              |

Half a hand is half of all the penalty points: 13 in Maça Kızı.
"""

from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from kafa.agents.nets.features.match_torch import win_chance_and_scale
from kafa.agents.search.win_chances import chances_of
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.bitboards import PENALTY_CARDS
from kafa.envs.engine.episodes import margin_of
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.scoring import match_outcomes, points_in, win_share
from kafa.envs.engine.table import Tables, rules_of

Floats: TypeAlias = NDArray[np.float32]

_WIN_SCALE = 4.0  # Brings a hand's change in win chance to the size of the other rewards.
# The win chance that a margin of half a hand is paid on top. Where the match is as good as
# decided, nothing else would keep the policy playing well.
_MARGIN_BONUS = 0.01
_WORST_MARGIN = -2.0


def hand_rewards(hands: Tables, reward: str, episode: str = "hand") -> Floats:
    """(H, 4): each seat's reward for each finished hand. Their rule sets may differ."""
    rewards = np.empty((len(hands), NUM_SEATS), np.float32)
    is_left = np.ones(len(hands), np.bool_)
    while is_left.any():
        alike = hands["rules"] == hands["rules"][is_left.argmax()]
        rewards[alike] = _rewards_under_one_rule_set(hands.compress(alike), reward, episode)
        is_left &= ~alike
    return rewards


def _rewards_under_one_rule_set(hands: Tables, reward: str, episode: str) -> Floats:
    whole_hand = points_in(hands[0]["rules"], PENALTY_CARDS)
    margins, win_shares = _margins_and_win_shares(hands)
    margins = margins / (whole_hand / 2)
    if reward != "win":
        return margins if reward == "margin" else -hands["points"] / (whole_hand / 2)
    if episode == "hand":
        return win_shares

    # Potential-based shaping, with the win chance as the potential. A match's changes add up to
    # the share of its win less a quarter, so the goal is the same, without ten other hands' luck.
    rules, totals = rules_of(hands[0]), hands["totals"]
    after = match_outcomes(hands[0]["rules"], totals, hands["points"])
    chances_before, chances_after = chances_of(np.stack([totals, after.totals]), rules)
    gains = chances_after - chances_before
    if episode == "match":
        return np.asarray(_WIN_SCALE * gains, np.float32)

    # Dividing by how far a hand usually moves the chance makes all totals teach about equally.
    from_each_seat = np.stack([np.roll(totals, -place, 1).ravel() for place in range(NUM_SEATS)])
    limit = torch.tensor([rules.match_points / whole_hand])
    _, scales = win_chance_and_scale(torch.as_tensor(from_each_seat / whole_hand), limit)
    # A moon that loses the match is no consolation: it counts as taking every point.
    has_lost = after.is_over[:, None] & (after.win_shares == 0)
    bonus = np.where(has_lost & _has_swept(hands), _WORST_MARGIN, margins)
    paid = (gains + _MARGIN_BONUS * bonus) / scales.numpy().reshape(gains.shape)
    # Totals of zero also stand for a lone hand, which is played for its margin.
    is_lone = ~totals.any(1, keepdims=True) & (rules.match_points > whole_hand)
    return np.where(is_lone, margins, paid)


@kernel
def _margins_and_win_shares(hands: Tables) -> tuple[Floats, Floats]:
    margins = np.empty((len(hands), NUM_SEATS), np.float32)
    shares = np.empty((len(hands), NUM_SEATS), np.float32)
    for row in range(len(hands)):
        for seat in range(NUM_SEATS):
            margins[row, seat] = margin_of(hands[row].points, seat)
            shares[row, seat] = win_share(hands[row].points, seat)
    return margins, shares


def sweep_rate(hands: Tables) -> float:
    """The share of hands in which one seat took every penalty card: moons, where there is one."""
    return float(_has_swept(hands).any(axis=1).mean())


def _has_swept(hands: Tables) -> NDArray[np.bool_]:
    return np.asarray(hands["taken"] & PENALTY_CARDS == PENALTY_CARDS)
