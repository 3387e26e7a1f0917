"""A position for each named rule. Each is checked to be possible, and played by the whole agent."""

import pytest

from helpers import cards
from kafa.agents import load_agent
from kafa.agents.heuristic import agent as heuristic
from kafa.agents.heuristic import moon
from kafa.agents.heuristic.counting import relative_cost
from kafa.envs import Rules
from kafa.envs.cards import card_name, cards_in, parse_card
from kafa.envs.engine.hand import play_card, start_hand
from kafa.envs.engine.table import HOLD, new_tables
from kafa.envs.position import parse_position
from kafa.eval import evaluate
from kafa.eval.arena import measure_margin

OPENING = "2C 5C 9C AC "  # Seat 3 wins it.
THREAT = OPENING + "AD 2H 3D 4D  AH 3H 4H 5H "  # Seat 3 has five hearts, and nobody else has any.


def position(hand, plays=None, rules="maca-kizi"):
    """The view of the seat to act after `plays`, which seat 0 opens; with none, the pass."""
    if plays is None:
        return parse_position({"seat": 0, "pass_direction": "left", "hand": hand}, rules)
    table, seated = new_tables(Rules.load(rules))[0], []
    start_hand(table, HOLD)
    for card in cards(plays):
        seated.append([int(table["turn"]), card])
        play_card(table, card)
    values = {"seat": int(table["turn"]), "pass_direction": "hold", "hand": hand, "plays": seated}
    return parse_position(values, rules)


def choice(hand, plays=None, rules="maca-kizi", agent="heuristic"):
    return card_name(load_agent(agent, rules).act(position(hand, plays, rules)))


# fmt: off
HEURISTIC_RULES = [
    ("pass_an_unguarded_queen", None, "2S 3S QS 2C 3C 4C AC 2D 3D 4D AD 2H AH", "QS"),
    ("pass_unguarded_high_spades", None, "2S 3S KS 2C 3C 4C AC 2D 3D 4D AD 2H AH", "KS"),
    ("pass_costly_hearts", None, "2S 3S 4S 2C 3C 4C 5C 6C 7C 8C 9D 2H AH", "AH", "spot"),
    ("empty_a_suit", None, "2S 3S 4S 2C 3C 4C 5C 6C 7C 8C 9D 2H AH", "9D"),
    ("keep_small_spades", None, "JS 2C 3C 4C 5C 2D 3D 4D 9D 2H 3H 4H 5H", "9D"),
    ("keep_small_spades", None, "2S 3S 4S QS 2C 3C 4C AC 2D 3D 4D 5D 2H", "AC"),
    ("cash_the_jack", OPENING, "JD QD KD AD 3C 4C 2H 3H 4H 2S 3S 4S", "JD", "omnibus"),
    ("lead_a_queen_that_must_lose", OPENING, "2S 3S 4S 5S 6S 7S 8S 9S TS JS QS 4D", "QS"),
    ("smoke_out_the_queen", OPENING, "3C 6C 4D 9D KD 2H 7H TH JH 3S 5S 8S", "8S"),
    ("make_a_void_for_the_queen", OPENING, "QS 2S 3S 4S 4D KD 3C 4C 6C 7C 2H 3H", "KD"),
    ("drop_the_queen", OPENING + "AS", "2S QS KS 3C 4C 6C 2D 3D 4D 2H 3H 4H", "QS"),
    ("take_the_jack", OPENING + "JD", "3D AD 3C 4C 6C 2S 3S 4S 2H 3H 4H 5H", "AD", "omnibus"),
    ("duck_as_high_as_possible", OPENING + "JD", "3D 8D AD 3C 4C 2S 3S 4S 2H 3H 4H 5H", "8D"),
    ("win_without_the_queen", OPENING + "2S 3S 4S", "9S QS 3C 4C 6C 2D 3D 4D 2H 3H 4H 5H", "9S"),
    ("win_without_the_queen", OPENING + "2S", "5S AS 3C 4C 6C 2D 3D 4D 2H 3H 4H 5H", "5S"),
    ("win_without_the_queen", OPENING + "2D 2H", "5D AD 3C 4C 6C 2S 3S 4S 3H 4H 5H 6H", "5D"),
    ("win_without_the_queen", "2C", "3C KC 2D 3D 4D 2S 3S 4S 2H 3H 4H 5H 6H", "KC"),
    ("discard_the_queen", OPENING + "9D", "2S QS AS 3C 4C 6C KC 2H 3H 4H 5H AH", "QS"),
    ("discard_high_spades", OPENING + "9D", "2S 3S AS 3C 4C 6C KC 2H 3H 4H 5H AH", "AS"),
    ("take_a_heart_to_stop_the_moon", THREAT + "JH", "6H QH 3C 4C 6C 7C 2S 3S 4S 5S", "QH"),
    ("discard_against_the_moon", THREAT + "KD", "KH 3C 4C 6C 7C 8C 4S 5S 6S 7S", "3C"),
    ("discard_against_the_moon", THREAT + "2S AS", "KH 3C 4C 6C 7C 8C 5D 6D 7D 8D", "KH"),
    ("lead_a_heart_to_stop_the_moon", THREAT + "5D 6C KD 6D", "KH 6H 3C 4C 2D 2S 3S 4S 5S", "KH"),
]
MOON_RULES = [
    ("pass_losing_hearts", None, "2C 3C AC 2D KD AD 5H AH 2S 3S 4S KS AS", "5H"),
    ("shed_a_loser", OPENING + "9D", "2H 3H AH QS AS KS 4C KC QC JC 5H 6H", "4C"),
    ("lose_a_trick_early", OPENING, "4D AD KC QC JC AS KS QS AH KH QH JH", "4D"),
    ("cash_a_winner", OPENING, "KD AD KC QC JC AS KS QS AH KH QH JH", "AS"),
    ("force_out_a_stopper", OPENING, "2S 3S KS 2H 3H 4H 5H 6H 7H 8H 9H TH", "KS"),
    ("duck_a_clean_trick", "2C 9C", "3C AC 2D KD AD 5H AH 2S 3S 4S KS AS JD", "3C"),
    ("win_the_trick", OPENING + "9D 2H 3D", "2D TD AD 3C 4C 6C 2S 3S 4S 3H 4H 5H", "TD"),
    ("keep_the_queen", OPENING + "AS 2H", "JS QS 3C 4C 6C 2D 3D 4D 3H 4H 5H 6H", "JS"),
]
# fmt: on


def check_rule(agent, modules, rule, plays, hand, card, rules="maca-kizi"):
    function = next(getattr(module, rule) for module in modules if hasattr(module, rule))
    info = position(hand, plays, rules).info_states()[0]
    assert cards_in(function(info)) == (parse_card(card),)
    assert choice(hand, plays, rules, agent) == card


@pytest.mark.parametrize("case", HEURISTIC_RULES, ids=lambda case: f"{case[0]}-{case[3]}")
def test_heuristic_rule(case):
    check_rule("heuristic", (heuristic,), *case)


@pytest.mark.parametrize("case", MOON_RULES, ids=lambda case: case[0])
def test_moon_rule(case):
    check_rule("shooter", (moon,), *case)


def test_does_not_lead_a_high_spade_while_the_queen_is_out():
    assert choice("KS AS AD 2H 3H 4H 5H 6H 7H 8H 9H TH", OPENING) == "AD"


def test_leads_a_high_spade_once_the_queen_has_fallen():
    assert choice("KS AD 2H 3H 4H 5H 6H 7H 8H 9H TH", OPENING + "AS QS 2S 3S") == "KS"


def test_does_not_lead_a_suit_that_nobody_else_holds():
    assert choice("3C 4C 6C 7C 8C TC JC QC KC KD AD 2H", OPENING) == "KD"


def test_does_not_lead_the_guards_of_a_high_spade():
    assert choice("AS 2S 3S 9D TD JD QD 8C TC 2H 3H 4H", OPENING) == "8C"


@pytest.mark.parametrize(("rules", "card"), [("spot", "6H"), (Rules(moon="subtract"), "QH")])
def test_stops_a_moon_only_where_there_is_one(rules, card):
    assert choice("6H QH 3C 4C 6C 7C 2S 3S 4S 5S", THREAT + "JH", rules) == card


def test_no_moon_needs_stopping_once_two_seats_have_scored():
    plays = THREAT + "5D 7H KD 6D  JH"
    assert choice("6H QH 3C 4C 6C 7C 2S 3S 4S", plays) == "6H"


@pytest.mark.parametrize(
    ("hand", "rules", "card"),
    [
        ("AH KH QH 9H 5H AS KS 2C 9C TC 3D KD AD", "maca-kizi", "2C"),
        ("AH KH QH 9H 5H AS KS 2C 9C TC 3D KD AD", "spot", "AS"),
        ("AH KH QH 9H 5H QS KS 2C 9C TC 3D KD AD", "maca-kizi", "QS"),
        ("AH KH QH 9H 5D AS KS 2C 9C TC 3D KD AD", "maca-kizi", "AS"),
        ("AH KH JH 9H 5H AS KS 2C 9C TC 3D KD AD", "maca-kizi", "AS"),
    ],
    ids=["moon hand", "no moon", "no spade control", "short hearts", "gap in hearts"],
)
def test_goes_for_the_moon_only_with_long_high_hearts_and_spade_control(hand, rules, card):
    assert choice(hand, None, rules) == card


@pytest.mark.parametrize("agent", ["heuristic", "shooter"])
def test_gives_up_the_moon_once_another_seat_scores(agent):
    hand = "AH KH QH JH 9H AS 3S 3C 4C 4D 5D"
    assert choice(hand, OPENING + "9D 2D TD 3D  9S", agent=agent) == "AS"
    assert choice(hand, OPENING + "9D 2H TD 3D  9S", agent=agent) == "3S"


def test_weighs_hearts_by_the_rules():
    hand = "2S 3S 4S 2C 3C 4C 5C 6C 7C 8C 9D 2H AH"
    for rules, ratio in (("maca-kizi", 1), ("spot", 7)):
        info = position(hand, None, rules).info_states()[0]
        ace, two = (relative_cost(info, card) for card in cards("AH 2H"))
        assert ace == ratio * two


def test_a_free_queen_is_an_ordinary_card():
    hand = "2S QS AS 3C 4C 6C KC 7C 8C TC JC AH"
    assert choice(hand, OPENING + "9D", Rules(queen_points=0)) == "AH"


@pytest.mark.parametrize(("rules", "least"), [("maca-kizi", 1.5), ("spot", 3.0), ("omnibus", 1.5)])
def test_beats_duck(rules, least):
    margin = measure_margin(
        load_agent("heuristic"), load_agent("duck"), rules, deals=10_000, seed=0
    )
    assert margin.low > least


def test_concedes_fewer_moons_to_shooter_than_duck_does():
    to_duck, to_heuristic = (
        evaluate("shooter", defender, deals=1000).agents[0] for defender in ("duck", "heuristic")
    )
    assert 0.1 < to_heuristic.moon_rate.high < to_duck.moon_rate.low
