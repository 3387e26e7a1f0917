"""The policy as an agent, its facts, and its file."""

import dataclasses
import json
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

from helpers import DATA, cards, random_views
from kafa.agents import load_agent
from kafa.agents.nets.features import features_of
from kafa.agents.nets.layout import as_vectors
from kafa.agents.nets.policy_file import FORMAT, Policy, load_policy, pack, save_policy, unpack
from kafa.agents.nets.shape import NetworkShape
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import FOLDERS, SHIPPED, pretrained_path
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.envs.engine.rng import derive_range
from kafa.envs.position import parse_position
from kafa.eval.arena import measure_margin

STORED = DATA / "run-v1" / "policy.safetensors"
FOLLOWING_CLUBS = {
    "seat": 1,
    "pass_direction": "hold",
    "plays": [[0, "2C"]],
    "hand": "3C 9C KC 4D JD 2H 7H TH AH 3S 5S 8S QS",
}


def info_states_of_views(views):
    return np.concatenate([view.info_states() for view in views])


@pytest.mark.parametrize("rules", SHIPPED)
def test_single_and_batched_moves_agree_and_are_the_most_probable(rules):
    agent, views = load_agent("pretrained", rules), list(random_views(rules, 3))
    batched = agent.act_batch(info_states_of_views(views), derive_range(0, 0, len(views)))
    for view, card in zip(views, batched, strict=True):
        probabilities = agent.probabilities(view)
        assert agent.act(view) == card == probabilities.argmax()
        assert probabilities[list(view.legal)].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "widths",
    [
        {"trunk_blocks": 0},
        {"suit_width": 80, "trunk_width": 160, "trunk_blocks": 2},
        {"suit_width": 5, "trunk_width": 131, "card_width": 4},
    ],
)
def test_compiled_play_matches_torch_and_does_not_depend_on_the_batch(widths):
    network, generator = NetworkShape(**widths).build(), torch.Generator().manual_seed(0)
    for weights in network.requires_grad_(False).parameters():
        weights.normal_(0, 0.15, generator=generator)
    agent = PolicyAgent(Policy(network, Rules()))
    info_states = info_states_of_views(random_views(seed=4, is_match=True))
    np.testing.assert_allclose(
        agent.logits(info_states), network.logits(info_states), rtol=1e-4, atol=1e-4
    )
    singly = np.concatenate(
        [agent.logits(info_states[row : row + 1]) for row in range(len(info_states))]
    )
    assert np.array_equal(singly, agent.logits(info_states))


@pytest.mark.parametrize("temperature", [1.0, 4.0])
def test_a_temperature_samples_the_flattened_probabilities(temperature):
    agent, view = load_agent("pretrained", temperature=temperature), next(random_views(seed=1))
    drawn = agent.act_batch(np.repeat(view.info_states(), 4000), derive_range(5, 0, 4000))
    expected = agent.probabilities(view).astype(float) ** (1 / temperature)
    assert np.bincount(drawn, minlength=52) / 4000 == pytest.approx(
        expected / expected.sum(), abs=0.03
    )


def test_totals_do_not_derail_a_policy_trained_on_single_hands():
    agent = load_agent(STORED)
    for view in random_views(seed=2):
        behind = dataclasses.replace(view, totals=(99, 3, 50, 70))
        assert (agent.probabilities(view) == agent.probabilities(behind)).all()


def test_clubs_and_diamonds_are_alike_to_the_network():
    agent = load_agent("pretrained")
    hands = ("3C 9C KC 4D JD 2H 7H TH AH 3S 5S 8S QS", "3D 9D KD 4C JC 2H 7H TH AH 3S 5S 8S QS")
    first, swapped = (
        agent.probabilities(parse_position({"seat": 0, "pass_direction": "left", "hand": hand}))[
            cards(hand)
        ]
        for hand in hands
    )
    assert first == pytest.approx(swapped, abs=1e-5)


def test_features_of_a_worked_position():
    features = features_of(parse_position(FOLLOWING_CLUBS).info_states())
    table, (clubs, _, hearts, _) = features.table[0], features.suits[0]
    assert table["winning_rival"].tolist() == [0, 0, 1]
    assert table["points_held"] == pytest.approx(17 / 26)
    assert clubs["holds_top"].tolist() == [0, 1, 0, 0, 0]
    assert hearts["held_more_than"].tolist() == [1, 1, 1, 1, 0, 0]
    assert (features.cards["unseen_above"] * 4).tolist() == [9, 4, 1]
    assert features.cards["is_lowest_overtake"].tolist() == [1, 0, 0]


@pytest.mark.parametrize("rules", ["spot", "omnibus"])
def test_features_stay_small_through_a_match(rules):
    features = features_of(info_states_of_views(random_views(rules, 4, is_match=True)))
    for part in (features.table, features.match, features.suits, features.cards):
        assert np.abs(as_vectors(part)).max() <= 3.25


@pytest.mark.parametrize("rules", SHIPPED)
def test_shipped_policies_are_small_and_strong(rules):
    path = FOLDERS["pretrained"] / f"{rules}.safetensors"
    assert path.stat().st_size <= 5_000_000
    assert load_policy(path).rules == Rules.load(rules)
    assert holds_its_own("pretrained", rules)
    assert not holds_its_own({"maca-kizi": "pretrained@4", "spot": "pretrained@6"}[rules], rules)


@pytest.mark.parametrize(("totals", "drops_her"), [([0, 0, 0, 0], True), ([60, 50, 70, 95], False)])
def test_pretrained_keeps_the_queen_where_she_would_end_a_match_that_it_trails(totals, drops_her):
    position = {
        "seat": 0,
        "pass_direction": "hold",
        "plays": [[0, "2C"], [1, "5C"], [2, "9C"], [3, "AC"], [3, "KS"]],
        "hand": "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS",
        "totals": totals,
    }
    card = load_agent("pretrained").act(parse_position(position))
    assert (card in cards("QS")) == drops_her


@pytest.mark.parametrize(
    ("rules", "nearest", "difference"),
    [
        (Rules(jack_points=-5), "maca-kizi", "jack_points"),
        (Rules.load("spot", moon="add"), "spot", "moon"),
    ],
)
def test_other_rules_get_the_nearest_policy_and_a_notice(caplog, rules, nearest, difference):
    assert pretrained_path(rules).stem == nearest
    assert f"Using the nearest, {nearest}, whose rules differ in {difference}." in caplog.text


@pytest.mark.parametrize("edition", FOLDERS)
def test_rules_that_a_shipped_policy_has_learnt_need_no_notice(caplog, edition):
    recipe = load_policy(pretrained_path("maca-kizi", edition)).training["recipe"]
    for rules in ("omnibus", "classic"):
        caplog.clear()
        assert pretrained_path(rules, edition).stem == "maca-kizi"
        assert bool(caplog.text) == (rules not in recipe.get("other_rules", {}))


def test_a_stored_policy_of_version_1_still_gives_its_probabilities():
    stored = json.loads((DATA / "policy-v1-probabilities.json").read_text())
    agent = load_agent(DATA / "policy-v1.safetensors")
    for case in stored:
        view = parse_position(case["position"])
        probabilities = agent.probabilities(view)[list(view.legal)]
        assert probabilities == pytest.approx(case["probabilities"], abs=1e-5)


def test_saving_a_loaded_policy_gives_the_same_tensors_and_steady_bytes(tmp_path):
    policy = load_policy(STORED)
    for name in ("first", "second"):
        save_policy(policy, tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    saved = safetensors.torch.load_file(tmp_path / "first")
    torch.testing.assert_close(saved, safetensors.torch.load_file(STORED))


def test_loading_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    load_policy(STORED)
    assert torch.equal(torch.get_rng_state(), before)


def repacked(tensors=None, **metadata):
    stored_tensors, stored_metadata = unpack(STORED.read_bytes(), STORED, FORMAT, 1)
    return pack(stored_tensors | (tensors or {}), stored_metadata | metadata)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "is damaged, or is not a safetensors policy"),
        (lambda: STORED.read_bytes()[:-100], "is damaged, or is not a safetensors policy"),
        (lambda: pickle.dumps({"weights": 1}), "is damaged, or is not a safetensors policy"),
        (lambda: STORED.read_bytes()[:-2] + b"??", "do not match their checksum"),
        (lambda: safetensors.torch.save({"w": torch.zeros(1)}), "but not a kafa policy"),
        (lambda: repacked(format_version="2"), "format version '2'; this kafa reads 1"),
        (lambda: repacked(env_version="hearts_v9"), "was trained on 'hearts_v9'"),
        (lambda: repacked(network='{"architecture": "v9"}'), "Unknown architecture 'v9'"),
        (lambda: repacked(rules="{"), "rules or network shape cannot be read"),
        (lambda: repacked(network='{"card_width": 12}'), "do not fit its network shape"),
        (lambda: repacked(network='{"trunk_width": 1000000}'), "trunk_width cannot be"),
        (lambda: repacked({"actor.card_logit.weight": torch.full((1, 8), torch.nan)}), "finite"),
    ],
)
def test_a_bad_policy_file_names_its_fault(tmp_path, content, message):
    (tmp_path / "bad.safetensors").write_bytes(content())
    with pytest.raises(BadInput, match=message):
        PolicyAgent.load(tmp_path / "bad.safetensors")


def holds_its_own(name, rules):
    """Against the frozen yardstick. In Maça Kızı, a three-minute policy is a point behind it."""
    agents = (load_agent(each, rules) for each in (name, "pretrained-v1"))
    margin = measure_margin(*agents, rules, deals=200, seed=0, seating="2v2")
    return margin.value > {"maca-kizi": -0.4, "spot": -1.2}[rules]
