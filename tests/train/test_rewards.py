"""What a finished hand pays."""

import numpy as np
import pytest
import torch

from kafa.envs import Rules
from kafa.envs.engine.bitboards import PENALTY_CARDS
from kafa.envs.engine.scoring import match_outcomes
from kafa.envs.engine.table import new_tables
from kafa.train import Recipe
from kafa.train.learner import Learner
from kafa.train.rewards import hand_rewards
from kafa.train.rollout import collect_rollout

HOUSE = Rules(match_points=50, moon="choose", reset_totals={50: 25, 26: 0}, tie_break=True)


@pytest.mark.parametrize(
    ("reward", "expected"),
    [("margin", [2, -2 / 3, -2 / 3, -2 / 3]), ("penalty", [0, -2, -2, -2]), ("win", [1, 0, 0, 0])],
)
def test_a_moon_is_paid_in_halves_of_a_hand(reward, expected):
    hands = new_tables(Rules())
    hands["points"] = [0, 26, 26, 26]
    assert hand_rewards(hands, reward)[0] == pytest.approx(expected)


def test_each_hand_is_paid_in_the_points_of_its_own_rules():
    hands = np.concatenate([new_tables(Rules.load(name)) for name in ("spot", "maca-kizi")])
    hands["points"] = 13
    hand_points = Rules.load("spot").queen_points + 104
    assert hand_rewards(hands, "penalty")[:, 0] == pytest.approx([-26 / hand_points, -1])


@pytest.mark.parametrize("rules", ["maca-kizi", "spot", HOUSE], ids=["maca-kizi", "spot", "house"])
def test_a_matchs_rewards_add_up_to_its_win(tiny, rules):
    recipe = Recipe.load(tiny, rules=rules, episode="match", opponents={})
    _, hands = collect_rollout(Learner(recipe, torch.device("cpu")), {}, 12, 7)
    rewards = hand_rewards(hands, "win", "match")
    assert len(set(hands["key"])) == 12
    for key in set(hands["key"]):
        last = hands[hands["key"] == key][-1]
        result = match_outcomes(last["rules"], last["totals"], last["points"])
        assert result.is_over
        paid = rewards[hands["key"] == key].sum(axis=0)
        assert paid / 4 + 0.25 == pytest.approx(result.win_shares, abs=1e-5)


def test_a_moon_that_loses_the_match_is_punished():
    hands = new_tables(Rules(), 2)
    hands["totals"], hands["points"] = [[70, 40, 60, 75], [0, 0, 0, 0]], [0, 26, 26, 26]
    lost, early = hand_rewards(hands, "win", "match-hand")
    assert lost[0] < 0 < lost[1]
    assert early[0] == pytest.approx(2)  # At totals of zero, the margin in half hands.


def test_a_losing_moon_is_no_consolation_in_a_match_that_is_lost():
    hands = new_tables(Rules(), 2)
    hands["totals"], hands["points"] = [98, 0, 97, 99], [[0, 26, 26, 26], [13, 0, 6, 7]]
    hands["taken"][0, 0] = PENALTY_CARDS
    moon, queen = hand_rewards(hands, "win", "match-hand")[:, 0]
    assert moon < queen


def test_points_still_count_in_a_match_that_is_decided():
    hands = new_tables(Rules(), 2)
    hands["totals"], hands["points"] = [99, 0, 98, 97], [[1, 0, 25, 0], [25, 0, 1, 0]]
    few, many = hand_rewards(hands, "win", "match-hand")[:, 0]
    assert few > 0 > many


@pytest.mark.parametrize(
    ("house", "totals", "points"),
    [
        ({"reset_totals": {100: 0}}, [90, 60, 70, 80], [10, 6, 5, 5]),  # From last to first.
        ({"tie_break": True}, [52, 50, 50, 90], [0, 0, 0, 26]),  # The match goes on.
    ],
)
def test_a_house_rule_that_saves_a_seat_is_paid_for(house, totals, points):
    def paid(rules):
        hands = new_tables(rules)
        hands["totals"], hands["points"] = totals, points
        return hand_rewards(hands, "win", "match-hand")[0, 0]

    assert paid(Rules(**house)) > paid(Rules())
