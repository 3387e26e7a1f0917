"""Worked examples of the house rules. docs/rules.md shows the same ones."""

import json
import pickle
import tomllib
from collections import Counter

import gymnasium
import numpy as np
import pytest
import tomli_w

from helpers import random_views
from kafa.configs.errors import BadInput
from kafa.envs import LAYOUT, BatchEnv, Game, GameBatch, Rules, decode_observation, hearts_v0
from kafa.envs.engine.scoring import add_lone_hand, match_outcomes
from kafa.envs.engine.table import new_tables, rules_of
from kafa.envs.position import parse_position, position_of

# Each seat holds a whole suit, so seat 0 leads clubs and takes every trick.
ONE_SUIT_EACH = [list(range(suit, 52, 4)) for suit in range(4)]
ALL_FOUR = Rules(
    pass_cycle=["right", "right", "hold"],
    moon="choose",
    reset_totals={50: 0, 26: -5},
    tie_break=True,
    match_points=60,
)


def play_hand(game):
    while not game.is_hand_over:
        game.move(game.view().legal[0])
    return game


def moon_by_seat_0(totals, **fields):
    game = Game(Rules(**fields), is_match=True, deal=ONE_SUIT_EACH, pass_direction="hold")
    game.table["totals"] = totals
    return play_hand(game)


def directions(game, hands):
    seen = []
    for _ in range(hands):
        seen.append(game.pass_direction)
        play_hand(game).next_hand()
    return " ".join(seen)


@pytest.mark.parametrize(
    ("cycle", "first", "expected"),
    [
        ("left hold", None, "left hold left hold left"),
        ("right right across", None, "right right across right right"),
        ("right right across", "across", "across right right across right"),
        ("left right across hold", "across", "across hold left right across"),
        ("hold " * 15 + "right", None, "hold " * 15 + "right hold"),
    ],
)
def test_a_match_follows_the_pass_cycle(cycle, first, expected):
    rules = Rules(pass_cycle=cycle.split(), match_points=10_000)
    game = Game(rules, is_match=True, pass_direction=first)
    assert directions(game, len(expected.split())) == expected


def test_a_lone_hand_draws_an_entry_of_the_cycle():
    step = BatchEnv(3_000, Rules(pass_cycle=["right", "hold", "right"])).reset()
    hold, left, across, right = step.observation[:, LAYOUT["pass_direction"]].mean(0)
    assert (hold, left, across, right) == pytest.approx((1 / 3, 0, 0, 2 / 3), abs=0.03)
    assert left == across == 0


def test_a_direction_outside_the_cycle_is_refused():
    env = hearts_v0.env(Rules(pass_cycle=["left", "hold"]))
    with pytest.raises(BadInput, match="pass left, hold, so the direction cannot be 'across'"):
        env.reset(options={"pass_direction": "across"})


CHOICES = [
    # Nobody reaches the limit.
    ([70, 30, 30, 73], {}, [0, 26, 26, 26], [70, 56, 56, 99], []),
    # Adding ends the match, and the shooter wins it, alone or shared.
    ([50, 30, 30, 74], {}, [0, 26, 26, 26], [50, 56, 56, 100], [0]),
    ([56, 30, 40, 74], {}, [0, 26, 26, 26], [56, 56, 66, 100], [0, 1]),
    # Adding would hand the match to seat 1.
    ([57, 30, 40, 74], {}, [-26, 0, 0, 0], [31, 30, 40, 74], []),
    # Under the other house rules it would not end the match.
    ([57, 30, 40, 74], {"reset_totals": {100: 50}}, [0, 26, 26, 26], [57, 56, 66, 50], []),
    ([57, 30, 30, 74], {"tie_break": True}, [0, 26, 26, 26], [57, 56, 56, 100], []),
    # The jack counts in the choice.
    ([60, 30, 40, 74], {"jack_points": -10}, [-10, 26, 26, 26], [50, 56, 66, 100], [0]),
]


@pytest.mark.parametrize(("before", "fields", "scores", "after", "winners"), CHOICES)
def test_the_shooter_chooses(before, fields, scores, after, winners):
    game = moon_by_seat_0(before, moon="choose", **fields)
    assert (game.points, game.totals, game.winners) == (scores, after, winners)

    # The kernels that look ahead agree with the game.
    rules = game.table["rules"]
    lone = play_hand(Game(game.rules, deal=ONE_SUIT_EACH, pass_direction="hold")).table["points"]
    assert add_lone_hand(rules, np.int32(before), lone, 0, 1) == (tuple(after), bool(winners))
    outcome = match_outcomes(rules, before, [scores, scores])
    assert (outcome.totals.tolist(), outcome.is_over[1]) == ([after, after], bool(winners))
    assert np.flatnonzero(outcome.win_shares[1]).tolist() == winners

    # So does the finished hand's observation, though the totals that decided it are gone.
    view = game.view(2)
    assert (view.observation()[LAYOUT["points"]] * 26).round().tolist() == scores[2:] + scores[:2]
    decoded = decode_observation(view.observation(), 2, game.rules)
    assert (decoded, decoded.scores) == (view, tuple(scores))


def test_a_chosen_moon_adds_in_a_lone_hand_and_shows_both_flags():
    rules = Rules(moon="choose", match_points=20, jack_points=30)
    game = play_hand(Game(rules, deal=ONE_SUIT_EACH, pass_direction="hold"))
    assert game.points == [30, 26, 26, 26]
    assert game.view().observation()[LAYOUT["rules"]][7:9].tolist() == [1, 1]


def test_a_search_from_a_view_makes_the_same_choice():
    game = Game(Rules(moon="choose"), is_match=True, deal=ONE_SUIT_EACH, pass_direction="hold")
    game.table["totals"] = [57, 30, 40, 74]
    for _ in range(48):
        game.move(game.view().legal[0])
    assert GameBatch.sample(game.view(), 1).play_out("random").tolist() == [[-26, 0, 0, 0]]


@pytest.mark.parametrize(
    ("before", "resets", "after", "is_over"),
    [
        ([10, 74, 20, 30], {100: 50}, [10, 50, 46, 56], False),
        ([10, 75, 20, 30], {100: 50}, [10, 101, 46, 56], True),
        ([10, 74, 75, 30], {100: 50}, [10, 50, 101, 56], True),
        # Once: 100 becomes 50 and stays. Seat 0 scored nothing, so it keeps its 50.
        ([50, 74, 24, 30], {100: 50, 50: 0}, [50, 50, 0, 56], False),
    ],
)
def test_an_exact_total_resets(before, resets, after, is_over):
    game = moon_by_seat_0(before, reset_totals=resets)
    assert (game.points, game.totals, game.is_over) == ([0, 26, 26, 26], after, is_over)


def test_a_tie_for_the_lowest_total_plays_on():
    assert moon_by_seat_0([43, 17, 78, 44]).winners == [0, 1]
    game = moon_by_seat_0([43, 17, 78, 44], tie_break=True)
    assert (game.totals, game.is_over) == ([43, 43, 104, 70], False)
    game.next_hand()
    game.redeal(ONE_SUIT_EACH, "hold")
    assert (play_hand(game).totals, game.winners) == ([43, 69, 130, 96], [0])


def test_a_position_in_a_tie_break():
    position = {
        "seat": 1,
        "pass_direction": "hold",
        "plays": [[0, "2C"]],
        "hand": "4C 8C AC 5D QD 3H 6H 9H KH 2S 6S 9S JS",
        "totals": [104, 43, 43, 70],
    }
    assert parse_position(position, Rules(tie_break=True)).legal == (8, 24, 48)
    with pytest.raises(BadInput, match="tie_break is off"):
        parse_position(position)
    with pytest.raises(BadInput, match="would have ended the match"):
        parse_position(position | {"totals": [104, 43, 44, 70]}, Rules(tie_break=True))


def test_views_carry_the_house_rules_and_observations_hide_them():
    for view in list(random_views(ALL_FOUR, 3, is_match=True))[::17]:
        assert parse_position(json.dumps(position_of(view))) == view
        assert decode_observation(view.observation(), view.seat, ALL_FOUR) == view
        shown = decode_observation(view.observation()).rules
        assert shown.differences(ALL_FOUR) == ["pass_cycle", "reset_totals", "tie_break"]


def test_every_env_pays_one_winner_under_a_tie_break():
    rules = Rules.load(ALL_FOUR, match_points=10)
    env, wins = BatchEnv(200, rules, episode="match", reward="win"), Counter()
    step = env.reset()
    for _ in range(400):
        step = env.step(step.action_mask.argmax(1))
        wins.update(step.rewards[step.done].max(1).tolist())
    assert set(wins) == {1.0}

    env = gymnasium.make_vec(
        "kafa/Hearts-v0", 200, opponents="random", rules=rules, episode="match", reward="win"
    )
    observation, paid = env.reset(seed=0)[0], set()
    for _ in range(50):
        observation, rewards, *_ = env.step(observation["action_mask"].argmax(1))
        paid |= set(rewards.tolist())
    assert paid == {0.0, 1.0}


def test_house_rules_survive_every_way_of_storing_them(tmp_path):
    path = tmp_path / "house.toml"
    path.write_text(tomli_w.dumps(ALL_FOUR.model_dump()))
    for stored in (
        Rules.load(path),
        Rules.model_validate_json(ALL_FOUR.model_dump_json()),
        pickle.loads(pickle.dumps(ALL_FOUR)),
        rules_of(new_tables(ALL_FOUR)[0]),
    ):
        assert (stored, hash(stored)) == (ALL_FOUR, hash(ALL_FOUR))
    assert ALL_FOUR.reset_totals == {26: -5, 50: 0}


def test_unused_house_rules_are_not_written():
    assert list(Rules().model_dump())[-1] == "match_points"
    assert repr(Rules()).endswith("match_points=100)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pass_cycle = []", "1 to 16 directions"),
        ('pass_cycle = "left"', "1 to 16 directions"),
        (f"pass_cycle = {['left'] * 17}", "1 to 16 directions"),
        ('pass_cycle = ["lift"]', "Did you mean 'left'"),
        ("reset_totals = [100, 50]", "such as { 100 = 50 }"),
        ("reset_totals = { many = 50 }", "whole numbers.*'many'"),
        ("reset_totals = { 100 = 1.5 }", "whole numbers.*1.5"),
        ("reset_totals = { 100 = 40000 }", "within ±10,000"),
        ("reset_totals = { 100 = 1, 0100 = 2 }", "twice"),
        ("[reset_totals]\n" + "".join(f"{n} = 0\n" for n in range(9)), "at most 8"),
    ],
)
def test_a_bad_house_rule_names_the_cause(text, message):
    with pytest.raises(BadInput, match=message):
        Rules.load("maca-kizi", **tomllib.loads(text))
