"""The second architecture: what its prices say, and that it is one network however it is run."""

import numpy as np
import pytest
import torch

from helpers import DATA
from kafa.agents import load_agent, win_chances
from kafa.agents.architectures.sight_arrays import logits_by_slot, observations_of, trial_sights
from kafa.agents.architectures.tensor_view import Constants, Known, Plain
from kafa.agents.architectures.v2.outcome_prices import prices_of
from kafa.agents.architectures.v2.shape import MatchShape
from kafa.agents.policy.onnx_format import inputs_of
from kafa.agents.policy.policy_file import load_policy
from kafa.envs import Rules
from kafa.envs.position import parse_position

RULE_SETS = [
    *map(Rules.load, ("maca-kizi", "spot", "omnibus")),
    Rules(moon="subtract", queen_points=0, match_points=1),
]


def prices_at(totals, **position):
    view = parse_position(
        {
            "seat": 0,
            "pass_direction": "hold",
            "plays": [[0, "2C"], [1, "5C"], [2, "9C"], [3, "AC"], [3, "KS"]],
            "hand": "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS",
            "totals": totals,
        }
        | position
    )
    return prices_of(torch.from_numpy(view.observation())[None])


def test_at_level_totals_any_rival_may_take_the_queen():
    own, *rivals = prices_at([0, 0, 0, 0]).queen[:, 0].tolist()
    assert own < -0.5
    assert rivals == pytest.approx([rivals[0]] * 3)
    assert rivals[0] > 0


def test_a_queen_that_ends_the_match_is_good_only_for_the_leader():
    assert prices_at([60, 50, 70, 95]).queen[3] < 0 < prices_at([50, 60, 70, 95]).queen[3]
    assert prices_at([60, 50, 70, 95]).queen.argmax() == 1


def test_a_moon_that_loses_the_match_has_no_worth():
    assert prices_at([80, 40, 70, 90]).moon[0] <= 0 < prices_at([60, 50, 70, 90]).moon[0]
    assert not prices_at([60, 50, 70, 90], rules={"moon": "none"}).moon.any()


@pytest.mark.parametrize("totals", [[0, 0, 0, 0], [20, 45, 31, 34], [60, 50, 70, 95]])
def test_the_rough_chance_is_near_the_measured_one(totals):
    assert prices_at(totals).chance.item() == pytest.approx(win_chances(totals)[0], abs=0.07)


def test_it_starts_from_v1_and_plays_nearly_as_that_did():
    earlier = load_agent("pretrained-v1").policy.network
    torch.manual_seed(0)
    grown = MatchShape().grown_from(earlier.shape).build()
    grown.load_state_dict(grown.adopted(earlier.state_dict()))
    sights = trial_sights(300)
    assert (grown.logits(sights).argmax(1) == earlier.logits(sights).argmax(1)).mean() > 0.95


@pytest.mark.parametrize("rules", RULE_SETS, ids=lambda rules: rules.name)
def test_training_play_and_export_compute_the_same(rules):
    torch.manual_seed(0)
    network, sights = MatchShape().build().requires_grad_(False), trial_sights(300, rules)
    for weight in network.parameters():
        weight.normal_(std=0.1)
    plain = Plain(*map(torch.from_numpy, inputs_of(sights).values()))
    exported = network.card_logits(Known(plain, Constants(rules))).numpy()
    wanted = network.logits(sights)
    assert np.isfinite(wanted).all()
    assert network.for_play()(sights) == pytest.approx(wanted, abs=1e-4)
    assert logits_by_slot(exported, sights) == pytest.approx(wanted, abs=1e-4)
    assert all(part.isfinite().all() for part in prices_of(torch.tensor(observations_of(sights))))


def test_a_stored_policy_still_gives_the_same_logits():
    logits = load_policy(DATA / "v2-policy-v1.safetensors").network.logits(trial_sights(64))
    wanted = [-0.0839, -0.1177, -0.0588, -0.0562, -0.0825, -0.0972, 0.2329, -0.0839]
    assert logits[:8, 0] == pytest.approx(wanted, abs=1e-3)
