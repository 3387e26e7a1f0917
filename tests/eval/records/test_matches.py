"""Records of matches under house rules, whose scores and totals depend on the hands before."""

import json
import random

import numpy as np
import pytest
import tomli_w

from kafa.envs import LAYOUT, Game, Rules
from kafa.eval.records.replay import replay_file, replay_lines
from kafa.eval.records.writing import format_tables

RULES = Rules(
    pass_cycle=["hold", "hold", "hold", "hold", "hold", "left"],
    moon="choose",
    reset_totals={52: 26},
    match_points=50,
    tie_break=True,
)
SUITS = [list(range(suit, 52, 4)) for suit in range(4)]


def moons(rules, shooters):
    """A match in which the given seats shoot the moon, one after another."""
    game, hands = Game(rules, is_match=True), []
    for seat in shooters:
        game.redeal(SUITS[-seat:] + SUITS[:-seat], "hold")
        while not game.is_hand_over:
            game.move(game.view().legal[0])
        hands.append(json.loads(format_tables(game.tables, "abcd")))
        if not game.is_over:
            game.next_hand()
    return hands


RESETS = moons(RULES, [0, 0])  # 0 26 26 26, twice.
CHOICES = moons(Rules(moon="choose", match_points=60), [0, 0, 1])  # The third moon subtracts.


def replayed(hands, rules=None):
    lines = enumerate(map(json.dumps, hands), 1)
    return [hand for batch in replay_lines(lines, rules) for hand in batch]


def without(hands, *fields):
    return [{key: value for key, value in hand.items() if key not in fields} for hand in hands]


def save(path, hands):
    path.write_text("\n".join(map(json.dumps, hands)))
    return path


def test_whole_matches_replay_with_the_totals_that_the_players_saw(kafa, tmp_path):
    rules = Rules.load(RULES, reset_totals=dict.fromkeys(range(20, 28), 10))
    choices, lines, expected = random.Random(0), b"", []
    for key in range(12):
        game = Game(rules, key, is_match=True)
        while not game.is_over:
            before = tuple(game.totals)
            while not game.is_hand_over:
                game.move(choices.choice(game.view().legal))
            lines += format_tables(game.tables, "abcd", numbers=key)
            expected.append((game.points, before))
            if not game.is_over:
                game.next_hand()
    (path := tmp_path / "hands").write_bytes(lines)
    assert kafa("replay", path, "--to-record", sheet := tmp_path / "hands.csv")[0] == 0
    assert [(hand.scores, hand.totals_before) for hand in replay_file(sheet)] == expected


def test_totals_must_show_a_reset():
    assert [hand["totals"] for hand in RESETS] == [[0, 26, 26, 26]] * 2
    assert [hand.totals_before for hand in replayed(RESETS)] == [(0, 0, 0, 0), (0, 26, 26, 26)]
    _, unreset = replayed([RESETS[0], RESETS[1] | {"totals": [0, 52, 52, 52]}])
    assert "but the scores add to [0, 26, 26, 26]" in unreset.fault.reason


def test_one_hand_is_taken_with_the_totals_of_its_match(kafa, tmp_path):
    # Alone, its totals of 26 may or may not have been reset.
    [alone] = replayed(RESETS[1:])
    assert (alone.scores, alone.totals_before) == ([0, 26, 26, 26], None)
    kafa("replay", save(tmp_path / "hands", RESETS), "--show", 2, "--to-arrays", tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as arrays:
        assert (arrays["observation"][0, LAYOUT["totals"]] * 50).round().tolist() == [0, 26, 26, 26]


@pytest.mark.parametrize(
    "hands",
    [
        CHOICES,
        CHOICES[2:],
        without(CHOICES, "totals", "scores"),
        without(CHOICES[2:], "totals"),
        without(CHOICES, "match", "hand"),
    ],
)
def test_a_chosen_moon_keeps_its_scores(hands, kafa, tmp_path):
    path, copy = save(tmp_path / "hands", hands), tmp_path / "copy"
    status, out, _ = kafa("replay", path, "--show", len(hands), "--to-record", copy)
    assert (status, "score 0 -26 0 0" in " ".join(out.split())) == (0, True)
    assert [hand.scores for hand in replay_file(copy)] == [[0, -26, 0, 0]]


def test_a_moon_that_chose_wrongly_or_cannot_be_scored_is_bad():
    added = CHOICES[2] | {"scores": [26, 0, 26, 26], "totals": [26, 52, 78, 78]}
    assert "but the plays score [0, -26, 0, 0]" in replayed([*CHOICES[:2], added])[2].fault.reason
    assert "do not fit the choice" in replayed([added])[0].fault.reason
    [unknown] = replayed(without(CHOICES[2:], "totals", "scores"))
    assert "could add or subtract" in unknown.fault.reason


def test_a_log_that_names_no_rules_is_scored_as_a_match_under_those_given():
    hands = replayed(without(CHOICES, "rules"), Rules(moon="choose", match_points=60))
    assert (hands[2].scores, hands[2].totals_before) == ([0, -26, 0, 0], (0, 52, 52, 52))


def test_hands_of_other_rules_convert_as_lone_ones(kafa, tmp_path):
    path, copy = save(tmp_path / "hands", moons("maca-kizi", [0, 0, 1])), tmp_path / "copy"
    (rules := tmp_path / "house.toml").write_text(tomli_w.dumps(CHOICES[0]["rules"]))
    assert kafa("replay", path, "--rules", rules, "--to-record", copy)[0] == 0
    assert [hand.scores for hand in replay_file(copy)][2] == [26, 0, 26, 26]


def test_a_hand_must_pass_as_the_cycle_says():
    [late] = replayed([RESETS[1] | {"hand": 5}])
    assert "by pass_cycle that of hand 5 is left" in late.fault.reason
    [outside] = replayed(RESETS[:1], Rules(pass_cycle=["left", "right"]))
    assert "direction is hold, but these rules pass left, right" in outside.fault.reason
