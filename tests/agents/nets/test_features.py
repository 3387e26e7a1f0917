"""The features: that their numba and torch forms agree, and what they say of worked positions."""

import numpy as np
import pytest
import torch

from helpers import cards
from kafa.agents import FeatureEncoder, win_chances
from kafa.agents.logits import observations_of, trial_info_states
from kafa.agents.nets.features.batch import features_of
from kafa.agents.nets.features.layout import column_names, layout_of, width_of
from kafa.agents.nets.features.match import MATCH_DELTAS, write_deltas
from kafa.agents.nets.features.match_torch import win_chance_and_scale
from kafa.agents.nets.features.rivals import (
    HOLDING_INPUTS,
    RIVAL_INPUTS,
    SUIT_INPUTS,
    belief_inputs_of,
)
from kafa.agents.nets.features.rivals_torch import BeliefInputTensors
from kafa.agents.nets.features.tensors import InfoTensors
from kafa.configs.errors import BadInput
from kafa.envs import Game
from kafa.envs.engine.table import PASSING
from kafa.envs.position import parse_position


def observed(info_states):
    return torch.from_numpy(observations_of(info_states))


def assert_same_columns(found, wanted, names):
    """Says which features differ."""
    assert found.shape == wanted.shape
    differs = ~np.isclose(found, wanted, atol=1e-5).reshape(-1, len(names)).all(0)
    assert [name for name, is_wrong in zip(names, differs, strict=True) if is_wrong] == []


def test_the_numba_and_torch_forms_agree(info_states):
    encoder, observation = FeatureEncoder(), observed(info_states)
    in_numba = encoder(observation)
    in_torch = encoder(observation.requires_grad_())
    for group, names in encoder.names.items():
        assert getattr(in_torch, group).requires_grad
        assert_same_columns(getattr(in_torch, group).detach(), getattr(in_numba, group), names)


def test_the_belief_networks_inputs_agree_in_both_forms(info_states):
    info_states = info_states[info_states["phase"] != PASSING]
    in_numba = belief_inputs_of(info_states)
    in_torch = BeliefInputTensors(InfoTensors.from_observation(observed(info_states)))
    for part, record in [
        ("holdings", HOLDING_INPUTS),
        ("suits", SUIT_INPUTS),
        ("rivals", RIVAL_INPUTS),
    ]:
        names = column_names(layout_of(record))
        assert_same_columns(getattr(in_torch, part).flatten(0, -2), getattr(in_numba, part), names)


def test_the_tensors_give_the_engines_observation_and_legal_cards(info_states):
    info = InfoTensors.from_observation(observed(info_states))
    np.testing.assert_array_equal(info.observation(), observations_of(info_states))
    np.testing.assert_array_equal(info.legal, info_states["legal"][:, None] >> np.arange(52) & 1)


@pytest.mark.parametrize(("instead", "choices"), [(False, 1), (True, 12)])
def test_the_tensors_know_a_lead_from_only_hearts_and_the_queen(instead, choices):
    position = {
        "seat": 0,
        "pass_direction": "hold",
        "plays": [[3, "2C"], [0, "AC"], [1, "3C"], [2, "4C"]],
        "hand": "2H 3H 4H 5H 6H 7H 8H 9H TH JH QH QS",
        "rules": {"lead_hearts_instead_of_queen": instead},
    }
    view = parse_position(position)
    info = InfoTensors.from_observation(torch.from_numpy(view.observation())[None])
    assert info.legal[0].nonzero().ravel().tolist() == sorted(view.legal)
    assert len(view.legal) == choices


def test_the_encoder_reads_observations_as_the_trainer_reads_tables(info_states):
    table, suits, by_card = FeatureEncoder()(observed(info_states))
    wanted, is_legal = (
        features_of(info_states, False),
        info_states["legal"][:, None] >> np.arange(52) & 1,
    )
    np.testing.assert_array_equal(table, np.hstack([wanted.table, wanted.match]))
    np.testing.assert_array_equal(suits, wanted.suits)
    np.testing.assert_array_equal(by_card[is_legal == 1], wanted.cards)
    assert not by_card[is_legal == 0].any()


def test_a_worked_position():
    position = {"seat": 1, "pass_direction": "hold", "plays": [[0, "2C"]]}
    view = parse_position(position | {"hand": "3C 9C KC 4D JD 2H 7H TH AH 3S 5S 8S QS"})
    encoder = FeatureEncoder()
    features = encoder(torch.from_numpy(view.observation())[None])

    def feature(group, name):
        columns = [column.partition("[")[0] == name for column in encoder.names[group]]
        return getattr(features, group)[0][..., columns]

    assert feature("table", "winning_rival").tolist() == [0, 0, 1]
    assert feature("table", "points_held").item() == pytest.approx(17 / 26)
    assert feature("suits", "holds_top")[0].tolist() == [0, 1, 0, 0, 0]
    assert feature("suits", "held_more_than")[2].tolist() == [1, 1, 1, 1, 0, 0]
    assert (feature("cards", "unseen_above")[cards("3C 9C KC"), 0] * 4).tolist() == [9, 4, 1]
    assert feature("cards", "is_lowest_overtake").nonzero()[:, 0].tolist() == cards("3C")


def test_features_stay_small(info_states):
    info_states["totals"] = np.minimum(
        info_states["totals"], info_states["rules"]["match_points"][:, None]
    ).clip(0)
    assert max(np.abs(part).max() for part in features_of(info_states, False)[:4]) <= 3.25


def test_a_seat_that_is_not_to_act_has_no_card_features():
    game = Game("maca-kizi", 0, pass_direction="hold")
    observation = torch.from_numpy(game.view((game.view().seat + 1) % 4).observation())[None]
    for given in (observation, observation.clone().requires_grad_()):
        features = FeatureEncoder()(given)
        assert features.suits.any()
        assert not features.cards.any()


@pytest.mark.parametrize(
    "observation",
    [
        torch.zeros(3, 532),
        torch.rand(3, 532, generator=torch.Generator().manual_seed(0)),
        torch.zeros(0, 532),
        torch.zeros(3, 532, device="meta"),
        torch.zeros(3, 532, dtype=torch.float64),
    ],
    ids=["zeros", "noise", "empty", "meta", "double"],
)
def test_the_encoder_takes_the_dummy_inputs_that_libraries_try(observation):
    encoder, size = FeatureEncoder(), len(observation)
    table, suit, card = encoder.widths
    features = encoder(observation)
    assert [part.shape for part in features] == [(size, table), (size, 4, suit), (size, 52, card)]
    for part in features:
        assert (part.device, part.dtype) == (observation.device, observation.dtype)
        assert part.is_meta or part.isfinite().all()


@pytest.mark.parametrize("observation", [np.zeros((3, 532)), torch.zeros(532), torch.zeros(3, 5)])
def test_the_encoder_names_the_shape_that_it_takes(observation):
    with pytest.raises(BadInput, match=r"torch.Tensor of shape \(B, 532\), not a"):
        FeatureEncoder()(observation)


@pytest.mark.parametrize(
    ("drop", "columns"),
    [
        (["void"], ["suits void[0]", "suits void[1]", "suits void[2]"]),
        (" Void[1] ", ["suits void[1]"]),
        (["cards.points", "table.lead[0]"], ["table lead[0]", "cards points"]),
        (["points"], [*(f"table points[{place}]" for place in range(4)), "cards points"]),
    ],
)
def test_dropped_columns_are_zero_and_the_rest_stay(drop, columns):
    encoder, observation = FeatureEncoder(drop), observed(trial_info_states(104))
    changed = []
    for group, whole, part in zip(
        encoder.names, FeatureEncoder()(observation), encoder(observation), strict=True
    ):
        for column, name in enumerate(encoder.names[group]):
            if not torch.equal(whole[..., column], part[..., column]):
                changed.append(f"{group} {name}")
                assert not part[..., column].any()
    assert changed == columns


def test_an_unknown_feature_gets_the_nearest_names():
    with pytest.raises(BadInput, match=r"Unknown feature 'voids'\. The nearest are 'void', "):
        FeatureEncoder(drop=["held", "voids"])


def deltas_at(totals, **rules):
    """Seat 0 holds the queen, and is to follow the king of spades."""
    position = {
        "seat": 0,
        "pass_direction": "hold",
        "plays": [[0, "2C"], [1, "5C"], [2, "9C"], [3, "AC"], [3, "KS"]],
        "hand": "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS",
    }
    info_states = parse_position(position | {"totals": totals, "rules": rules}).info_states()
    features = features_of(info_states, True)
    match = np.zeros((1, width_of(MATCH_DELTAS)), np.float32)
    write_deltas(info_states, match, 0, features.cards, FeatureEncoder().widths[2])
    return match.view(MATCH_DELTAS)[0, 0]


def test_a_lone_hand_has_no_deltas():
    assert not any(np.any(part) for part in deltas_at([0, 0, 0, 0]).item())


def test_a_queen_that_ends_the_match_is_good_only_for_the_leader():
    trailing, leading = deltas_at([60, 50, 70, 95]), deltas_at([50, 60, 70, 95])
    assert trailing["queen_delta"][3] < 0 < leading["queen_delta"][3]
    assert trailing["queen_delta"].argmax() == 1


def test_a_moon_that_would_lose_the_match_has_worth_only_if_the_shooter_may_choose():
    behind = [80, 40, 70, 90]
    adding, choosing = (deltas_at(behind, moon=moon)["moon_delta"][0] for moon in ("add", "choose"))
    assert adding < -1 < 0 < choosing
    ahead = [60, 50, 70, 90]
    assert deltas_at(ahead, moon="choose")["moon_delta"][0] == deltas_at(ahead)["moon_delta"][0]
    assert not deltas_at(ahead, moon="none")["moon_delta"].any()


@pytest.mark.parametrize("totals", [[0, 0, 0, 0], [20, 45, 31, 34], [60, 50, 70, 95]])
def test_the_rough_win_chance_is_near_the_measured_one(totals):
    chance, _ = win_chance_and_scale(torch.tensor(totals)[:, None] / 26, torch.tensor([100 / 26]))
    assert chance.item() == pytest.approx(win_chances(totals)[0], abs=0.1)
