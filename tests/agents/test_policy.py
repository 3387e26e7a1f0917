"""A policy as an agent, and the policies that ship."""

import dataclasses

import numpy as np
import pytest

from helpers import DATA, cards, random_views
from kafa.agents import load_agent
from kafa.agents.nets.policy_file import load_policy
from kafa.agents.pretrained import FOLDERS, SHIPPED, pretrained_path
from kafa.envs import Rules
from kafa.envs.engine.rng import derive_range
from kafa.envs.position import parse_position
from kafa.eval.arena import measure_margin

STORED = DATA / "run-v1" / "policy.safetensors"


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


def test_rules_that_no_observation_shows_need_no_notice(caplog):
    rules = Rules(pass_cycle=["left"], tie_break=True, reset_totals={100: 50})
    load_agent("pretrained", rules), load_agent(pretrained_path("maca-kizi"), rules)
    assert not caplog.text


@pytest.mark.parametrize("edition", FOLDERS)
def test_rules_that_a_shipped_policy_has_learnt_need_no_notice(caplog, edition):
    recipe = load_policy(pretrained_path("maca-kizi", edition)).training["recipe"]
    for rules in ("omnibus", "classic"):
        caplog.clear()
        assert pretrained_path(rules, edition).stem == "maca-kizi"
        assert bool(caplog.text) == (rules not in recipe.get("other_rules", {}))


def holds_its_own(name, rules):
    """Against the frozen yardstick. In Maça Kızı, a three-minute policy is a point behind it."""
    agents = (load_agent(each, rules) for each in (name, "pretrained-v1"))
    margin = measure_margin(*agents, rules, deals=200, seed=0, seating="2v2")
    return margin.value > {"maca-kizi": -0.4, "spot": -1.2}[rules]
