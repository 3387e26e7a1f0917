"""Single hands from drawn totals, what they pay, and tables under several rule sets."""

import numpy as np
import pytest
import torch

from kafa.agents import load_agent
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.envs.engine.bitboards import PENALTY_CARDS
from kafa.envs.engine.table import new_tables, rules_of
from kafa.train import Recipe, train
from kafa.train.rewards import hand_rewards
from kafa.train.rollout import new_episodes


def test_drawn_totals_could_stand_between_two_hands_of_a_match():
    totals = new_episodes(Recipe.load(episode="match-hand"), 2_000, 0)["totals"]
    assert totals.max() == 99
    assert not (totals.sum(1) % 26).any()
    assert 0.18 < (totals.sum(1) == 0).mean() < 0.3
    assert (totals.max(1) >= 74).mean() > 0.25
    assert np.ptp(totals.mean(0)) < 3


def test_other_rules_get_their_share_of_the_tables():
    tables = new_episodes(Recipe.load(other_rules={"Omnibus": 0.25, "spot": 0.5}), 2_000, 0)
    names = [rules_of(table).name for table in tables]
    shares = [names.count(name) / len(names) for name in ("maca-kizi", "omnibus", "spot")]
    assert shares == pytest.approx([0.25, 0.25, 0.5], abs=0.04)


@pytest.mark.parametrize(
    ("shares", "cause"), [({"spot": 0.6, "omnibus": 0.6}, "add up to 1.2"), ({"spit": 1}, "spot")]
)
def test_bad_shares_are_refused(shares, cause):
    with pytest.raises(BadInput, match=cause):
        Recipe.load(other_rules=shares)


def test_each_hand_is_paid_in_the_points_of_its_own_rules():
    hands = np.concatenate([new_tables(Rules.load(name)) for name in ("spot", "maca-kizi")])
    hands["points"] = 13
    hand_points = Rules.load("spot").queen_points + 104
    assert hand_rewards(hands, "penalty")[:, 0] == pytest.approx([-26 / hand_points, -1])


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


def test_the_match_recipe_grows_a_policy_that_reads_totals_and_resumes(tmp_path):
    small = {"tables": 16, "validation_deals": 4, "snapshots": 2, "workers": 1}
    small |= {"init": "pretrained-v1", "critic_head_start": 2, "out": tmp_path}
    earlier = load_agent("pretrained-v1").policy.network

    waiting = load_agent(train("match", updates=2, **small).policy).policy.network
    assert torch.equal(waiting.card_hidden.weight, earlier.card_hidden.weight)
    assert not waiting.match_input.weight.any()

    train("match", updates=4, resume=True, **small)
    network = load_agent(tmp_path / "latest.safetensors").policy.network
    assert (network.shape.architecture, network.widths) == ("v2", earlier.widths)
    assert network.match_input.weight.any(0).sum() > 30


def test_a_policy_is_at_home_under_the_other_rules_of_its_recipe(tmp_path, caplog):
    small = {"tables": 8, "validation_deals": 2, "snapshots": 1, "workers": 1, "updates": 1}
    policy = train(other_rules={"omnibus": 0.5}, out=tmp_path, **small).policy
    load_agent(policy, "omnibus")
    assert "was trained under" not in caplog.text
    load_agent(policy, "classic")
    assert "was trained under maca-kizi rules" in caplog.text
