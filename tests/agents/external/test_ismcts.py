from dataclasses import replace

import pytest

from helpers import cards, random_views
from kafa.agents import load_agent
from kafa.agents.external.ismcts import openspiel_parameters, openspiel_state
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.envs.hidden import HiddenCards
from kafa.envs.position import parse_position

pyspiel = pytest.importorskip("pyspiel")

HOUSE_RULES = Rules(
    clean_first_trick=False,
    lead_any_club=True,
    lead_hearts_instead_of_queen=True,
    no_tricks_points=-5,
)


@pytest.mark.parametrize(
    "rules", ["maca-kizi", "omnibus", HOUSE_RULES], ids=["mk", "omni", "house"]
)
def test_the_rebuilt_state_has_the_same_turn_and_legal_cards(rules):
    game = pyspiel.load_game("hearts", openspiel_parameters(Rules.load(rules)))
    for seed in range(5):
        for view in random_views(rules, seed):
            if not view.is_passing:
                state = openspiel_state(game, HiddenCards(view), seed)
                assert (state.current_player(), *state.legal_actions()) == (view.seat, *view.legal)


def test_heuristic_passes_for_it_and_the_search_plays_legal_cards():
    agent, heuristic = load_agent("OpenSpiel:ISMCTS@10"), load_agent("heuristic")
    views = [view for seed in range(3) for view in random_views(seed=seed)]
    assert any(view.is_passing for view in views)
    for view in views:
        assert agent.act(view) in ([heuristic.act(view)] if view.is_passing else view.legal)


def test_a_decision_follows_from_the_seed_and_the_view():
    view, other = [view for view in random_views() if view.plays and len(view.legal) > 3][:2]
    first, second, third = (load_agent("openspiel:ismcts@100", seed=seed) for seed in (1, 1, 2))
    second.act(other)
    shares = [agent.probabilities(view).tolist() for agent in (first, second, third)]
    assert shares[0] == shares[1] != shares[2]
    assert sum(shares[0]) == pytest.approx(1)
    assert first.act(replace(view, passed=(), received=())) in view.legal


def test_it_finds_the_chance_to_drop_the_queen():
    plays = list(zip([0, 1, 2, 3, 3], cards("2C 5C 9C AC AS"), strict=True))
    hand = "QS KS 3C 4C 6C 2D 3D 4D 2H 3H 4H 5H"
    view = parse_position({"seat": 0, "pass_direction": "hold", "hand": hand, "plays": plays})
    assert [load_agent("openspiel:ismcts").act(view)] == cards("QS")


@pytest.mark.parametrize(
    ("name", "rules", "message"),
    [
        ("openspiel:ismcts", "spot", "cannot play spot rules.*heart_points"),
        ("openspiel:ismcts", Rules(moon="subtract"), "moon to be 'add'"),
        ("openspiel:ismcts", Rules(jack_points=-5), "jack_points to be 0 or -10"),
        ("openspiel:ismcts@0", "classic", "from 1 to 1,000,000"),
        ("openspiel:ismcts@many", "classic", "from 1 to 1,000,000"),
    ],
)
def test_refusals(name, rules, message):
    with pytest.raises(BadInput, match=message):
        load_agent(name, rules)
