"""The levels: how they err, how they do not, and what they are called."""

import numpy as np
import pytest

from calibrate_levels import MistakeCounter, chances_and_mistakes
from helpers import DATA, ROOT, cards, random_views
from kafa.agents import load_agent
from kafa.agents.levels import LEVELS, as_remembered, at_level, natural_cards, sensible_cards
from kafa.configs.errors import BadInput
from kafa.envs import Game, Rules
from kafa.envs.cards import card_names, cards_in
from kafa.envs.engine.rng import derive_range
from kafa.envs.engine.table import TABLE
from kafa.envs.position import parse_position, read_position
from kafa.eval import evaluate
from kafa.eval.arena import measure_margin

GAMES = ("maca-kizi", "spot")
OPENING = "0:2C 1:5C 2:9C 3:AC"


def view_of(seat, hand, plays="", direction="hold", **rules):
    pairs = [[int(play[0]), play[2:]] for play in plays.split()]
    position = {"seat": seat, "hand": hand, "pass_direction": direction, "plays": pairs}
    return parse_position(position, Rules(**rules))


def many_info_states():
    views = [view for seed in range(6) for view in random_views(seed=seed)]
    return np.concatenate([view.info_states() for view in views], dtype=TABLE)


@pytest.mark.parametrize("rules", GAMES)
def test_easy_ties_with_the_heuristic_and_medium_is_half_way_to_hard(rules):
    """If a new `pretrained` fails this, run scripts/calibrate_levels.py."""
    rival = load_agent("heuristic")
    easy, medium, hard = (
        measure_margin(load_agent(name, rules), rival, rules, deals=1_000, seed=0).value
        for name in LEVELS
    )
    assert abs(easy) < hard / 6
    assert 1 / 3 < (medium - easy) / (hard - easy) < 2 / 3


def cards_ever_chosen(name, view):
    return card_names(np.flatnonzero(load_agent(name, view.rules).probabilities(view)))


@pytest.mark.parametrize("name", ["easy", "medium", "pretrained@level=0.8"])
@pytest.mark.parametrize(
    ("path", "card"),
    [
        (DATA / "levels" / "queen-medium-1.json", "2S"),
        (DATA / "levels" / "queen-medium-2.json", "3S"),
        (DATA / "levels" / "jack-medium-1.json", "JD"),
        (DATA / "levels" / "moon-medium-1.json", "AH"),
        (ROOT / "examples" / "agents" / "position.json", "QS"),
    ],
)
def test_a_level_sees_what_lies_on_the_table(name, path, card):
    assert cards_ever_chosen(name, read_position(path)) == card


@pytest.mark.parametrize(
    ("rules", "hand", "plays", "sensible"),
    [
        ({"jack_points": -10}, "3D JD KD", "3:2D 0:QD", "3D KD"),  # It is not given away,
        ({"jack_points": -10}, "3D QD KD", "3:2D 0:JD", "QD KD"),  # nor left to a rival,
        ({"jack_points": 10}, "3D JD KD", "3:2D 0:QD", "JD"),  # unless it is a penalty.
        ({"jack_points": 10}, "3D JD KD", "3:2D 0:4D", "3D KD"),
        ({}, "3D JD KD", "3:9D 0:QS", "3D"),
        ({"queen_points": 0}, "3D JD KD", "3:9D 0:QS", "3D JD KD"),
        ({"heart_points": "rank"}, "3D JD KD", "3:9D 0:2H", "3D"),
    ],
)
def test_the_sensible_cards_follow_the_rules_points(rules, hand, plays, sensible):
    view = view_of(1, f"{hand} 4C TC 4H 9H JH 2S 7S 8S AS", f"{OPENING} {plays}", **rules)
    assert card_names(cards_in(sensible_cards(view.info_states()[0]))) == sensible


@pytest.mark.parametrize("rules", ["maca-kizi", "spot", "omnibus"])
@pytest.mark.parametrize("name", ["easy", "medium"])
def test_a_level_makes_no_plain_mistake(name, rules):
    agent = MistakeCounter(load_agent(name, rules))
    measure_margin(agent, load_agent("heuristic"), rules, deals=500, seed=0)
    mistakes = ["wins with Q♠", "keeps Q♠", *["holds back J♦"] * (rules == "omnibus")]
    assert min(agent.chances[mistake] for mistake in mistakes) > 50
    assert [agent.mistakes[mistake] for mistake in mistakes] == [0] * len(mistakes)


def test_a_level_stops_a_plain_moon_as_hard_does():
    views = [
        view
        for seed in range(300)
        for view in shooters_views(seed)
        if chances_and_mistakes(view.info_states(), np.zeros(1, int))["lets a moon by"][0].all()
    ]
    assert len(views) >= 5
    hard = [card_names([load_agent("hard").act(view)]) for view in views]
    for name in ("easy", "medium"):
        assert [cards_ever_chosen(name, view) for view in views] == hard


def shooters_views(seed):
    """One hand in which seat 0 goes for the moon, and the others let it."""
    game, shooter, duck = Game("maca-kizi", seed), load_agent("shooter"), load_agent("duck")
    while not game.is_over:
        view = game.view()
        if len(view.trick) == 3 and len(view.plays) > 16:
            yield view
        game.move((duck if view.seat else shooter).act(view))


def test_easy_shoots_fewer_moons_and_stops_fewer():
    easy, hard = (
        evaluate(name, "shooter", deals=400, workers=1).agents[0] for name in ("easy", "hard")
    )
    assert easy.moon_rate.value < hard.moon_rate.value / 3
    assert easy.moon_conceded_rate.value > hard.moon_conceded_rate.value


@pytest.mark.parametrize(
    ("seat", "hand", "plays", "natural"),
    [
        (0, "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS", f"{OPENING} 3:KS", "QS"),
        (0, "4C TC 3D 8D KD 4H 9H JH 2S 7S JS QS", f"{OPENING} 3:8S", "7S JS"),
        (0, "4C TC 3D 8D KD 4H 9H JH 2S 7S KS AS", f"{OPENING} 3:8S", "7S"),
        (0, "4C TC JC QC KC 4H 9H JH 2S 7S QS AS", f"{OPENING} 3:8D", "QS"),
        (0, "4C TC JC QC KC 3H 4H 5H 2S 7S TS JS", f"{OPENING} 3:8D", "KC"),
        (1, "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS", f"{OPENING} 3:9D 0:AH", "8D"),
        (1, "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS", f"{OPENING} 3:2D 0:AH", "3D"),
        (3, "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS", OPENING, "3D 4C"),
    ],
)
def test_the_cards_that_come_naturally(seat, hand, plays, natural):
    (info,) = view_of(seat, hand, plays).info_states()
    assert card_names(cards_in(natural_cards(info, sensible_cards(info)))) == natural


def test_old_tricks_of_small_cards_are_forgotten_but_no_points():
    small, costly = "0:2C 1:3C 2:4C 3:5C", "3:2D 0:3D 1:4D 2:2H"
    high, last = "1:AD 2:KC 3:KD 0:QD", "1:2S 2:3S 3:4S 0:5S"
    view = view_of(0, "6C 7C 8C 9C 5D 6D 7D 8D 9D", f"{small} {costly} {high} {last}")
    (memory,) = as_remembered(view.info_states(), 12.0, 1.0)
    kept = [play[2:] for play in f"{costly} {high} {last}".split()]
    assert memory["plays"][: memory["num_played"]].tolist() == cards(" ".join(kept))
    for field in ("hands", "legal", "points", "turn", "hearts_broken"):
        assert np.array_equal(memory[field], view.info_states()[0][field])


def test_with_no_fading_all_is_remembered():
    info_states = many_info_states()
    assert (as_remembered(info_states, 0.0, 0.0) == info_states).all()


def test_a_level_is_the_same_however_confident_the_policy_is():
    class Timid:
        def logits(self, info_states):
            return policy.logits(info_states) / 10

    policy, info_states = load_agent("pretrained"), many_info_states()
    keys = derive_range(0, 0, len(info_states))
    usual, timid = (
        at_level(each, "easy").act_batch(info_states, keys) for each in (policy, Timid())
    )
    assert (usual == timid).mean() > 0.99
    assert (usual == policy.act_batch(info_states, keys)).mean() < 0.9


def test_probabilities_are_how_often_it_chooses_each_card():
    view = view_of(1, "3C 9C KC 4D JD 2H 7H TH AH 3S 5S 8S AS", direction="left")
    easy = load_agent("easy")
    chosen = easy.act_batch(view.info_states().repeat(2_000), derive_range(0, 0, 2_000))
    assert len(set(chosen)) > 1
    shares = np.bincount(chosen, minlength=52) / len(chosen)
    assert shares == pytest.approx(easy.probabilities(view), abs=0.04)


def test_a_level_goes_by_any_of_its_names():
    info_states = many_info_states()
    keys = derive_range(0, 0, len(info_states))

    def played(name):
        return load_agent(name).act_batch(info_states, keys).tolist()

    assert played("hard") == played("pretrained") == played("pretrained@level=1")
    assert played("Medium") == played("pretrained@MEDIUM") == played("pretrained@level = 0.5")
    assert played("medium") != played("pretrained@0.5")
    released = DATA / "export-v1" / "policy.onnx"
    easy = load_agent(f"{released}@easy", "spot")
    assert easy.sha256 == load_agent(released, "spot").sha256
    assert easy.faults.temperature > 0


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pretrained@level=1.5", "from 0 to 1"),
        ("pretrained@level=nan", "from 0 to 1"),
        ("pretrained@level", "from 0 to 1"),
        ("easy@0.5", "no setting"),
        ("heuristic@easy", "no setting"),
    ],
)
def test_a_wrong_level_is_refused(name, cause):
    with pytest.raises(BadInput, match=cause):
        load_agent(name)
