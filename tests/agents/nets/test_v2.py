"""The second architecture: what its prices say, and that it is one network however it is run."""

import numpy as np
import pytest
import torch

from helpers import DATA
from kafa.agents import load_agent, win_chances
from kafa.agents.logits import logits_by_slot, observations_of, trial_info_states
from kafa.agents.nets.belief_net import Reading
from kafa.agents.nets.belief_net import belief_inputs_of as reader_inputs_of
from kafa.agents.nets.match_features import prices_of
from kafa.agents.nets.policy_file import load_policy
from kafa.agents.nets.shape import MatchShape
from kafa.agents.nets.tensors import Constants, Known, Plain
from kafa.agents.onnx import graph_inputs_of
from kafa.agents.search.win_chances import _POWER_WITH_MOON
from kafa.envs import Rules
from kafa.envs.engine.table import PASSING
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
    # The formula is frozen with the weights, and knows nothing of the power fitted to their play.
    shares = [share ** (1 / _POWER_WITH_MOON) for share in win_chances(totals)]
    assert prices_at(totals).chance.item() == pytest.approx(shares[0] / sum(shares), abs=0.07)


def test_it_starts_from_v1_and_plays_as_that_did():
    earlier = load_agent("pretrained-v1").policy.network
    torch.manual_seed(0)
    grown = MatchShape().grown_from(earlier.shape).build()
    grown.load_state_dict(grown.adopted(earlier.state_dict()))
    info_states = trial_info_states(300)
    assert grown.logits(info_states) == pytest.approx(earlier.logits(info_states), abs=1e-4)


def known_of(info_states, rules):
    return Known(
        Plain(*map(torch.from_numpy, graph_inputs_of(info_states).values())), Constants(rules)
    )


def random_network():
    torch.manual_seed(0)
    network = MatchShape().build().requires_grad_(False)
    for weight in network.parameters():
        weight.normal_(std=0.1)
    return network


@pytest.mark.parametrize("rules", RULE_SETS, ids=lambda rules: rules.name)
def test_the_reader_is_told_the_same_in_play_and_in_an_export(rules):
    info_states = trial_info_states(600, rules)
    info_states = info_states[info_states["phase"] != PASSING]
    wanted, reading = reader_inputs_of(info_states), Reading(known_of(info_states, rules))
    for part in ("holdings", "suits", "rivals"):
        records = getattr(wanted, part)
        found = getattr(reading, part).contiguous().numpy().view(records.dtype)[..., 0]
        for name in records.dtype.names:
            np.testing.assert_allclose(found[name], records[name], atol=1e-6, err_msg=name)


@pytest.mark.parametrize("rules", RULE_SETS, ids=lambda rules: rules.name)
def test_its_features_are_the_same_in_play_and_in_an_export(rules):
    network, info_states = random_network(), trial_info_states(600, rules)
    wanted, found = (
        network.encoder()(info_states),
        network.encoding_of(known_of(info_states, rules)),
    )
    np.testing.assert_allclose(found.suits, wanted.suits, atol=1e-5)
    np.testing.assert_allclose(found.match, wanted.match, atol=1e-3)
    cards = found.cards.flatten(0, 1)[wanted.card_slots]
    np.testing.assert_allclose(cards, wanted.cards, atol=1e-3)


def test_a_lone_hand_has_no_prices():
    info_states = trial_info_states(100)
    assert random_network().encoder()(info_states).match.any()
    info_states["totals"] = 0
    assert not random_network().encoder()(info_states).match.any()


@pytest.mark.parametrize("rules", RULE_SETS, ids=lambda rules: rules.name)
def test_training_play_and_export_compute_the_same(rules):
    network, info_states = random_network(), trial_info_states(300, rules)
    exported = network.card_logits(known_of(info_states, rules)).numpy()
    wanted = network.logits(info_states)
    assert np.isfinite(wanted).all()
    assert network.for_play()(info_states) == pytest.approx(wanted, abs=1e-4)
    assert logits_by_slot(exported, info_states) == pytest.approx(wanted, abs=1e-4)
    assert all(
        part.isfinite().all() for part in prices_of(torch.tensor(observations_of(info_states)))
    )


def test_a_stored_policy_still_gives_the_same_logits():
    logits = load_policy(DATA / "v2-policy-v1.safetensors").network.logits(trial_info_states(64))
    wanted = [-25.443, 12.999, 54.169, 65.054, -52.143, 8.077, 9.787, -8.128]
    assert logits[:, 0].reshape(8, 8).sum(0) == pytest.approx(wanted, abs=5e-3)
