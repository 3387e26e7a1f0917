"""Up to four different agents at one table."""

import csv
import io
import json
import shlex
from collections import Counter
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pytest

from kafa.envs import Rules
from kafa.eval import RunFailed, evaluate, to_csv
from kafa.eval.arena import MIXED_SEATINGS

LENGTHS = [{"deals": 40}, {"matches": 6, "rules": Rules(match_points=40)}]


def test_any_two_of_four_hold_any_two_seats_once():
    for seats in permutations(range(4), 2):
        found = Counter(map(tuple, MIXED_SEATINGS[4][:, seats].tolist()))
        assert found == dict.fromkeys(permutations(range(4), 2), 1)


def test_two_opponents_share_three_seats_and_both_sides_of_a_evenly():
    for seats in permutations(range(4), 2):
        found = Counter(map(tuple, MIXED_SEATINGS[3][:, seats].tolist()))
        assert found[0, 1] == found[0, 2] == found[1, 0] == found[2, 0] == 3
        assert (found[1, 2], found[1, 1]) == (found[2, 1], found[2, 2])


@pytest.mark.parametrize("copies", [2, 3])
@pytest.mark.parametrize("length", LENGTHS, ids=["deals", "matches"])
def test_a_table_of_copies_agrees_with_one_opponent(copies, length):
    mixed, plain = (evaluate("heuristic", b, **length) for b in (["duck"] * copies, "duck"))
    assert vars(mixed.margin) == pytest.approx(vars(plain.margin))
    assert mixed.lead.value == pytest.approx(plain.lead.value)
    assert mixed.agents[0].penalty_per_hand.value == plain.agents[0].penalty_per_hand.value
    assert evaluate("heuristic", ["duck"], **length).margin == plain.margin


@pytest.mark.parametrize("length", LENGTHS, ids=["deals", "matches"])
def test_four_copies_of_a_deterministic_agent_get_equal_figures(length):
    result = evaluate("heuristic", ["heuristic"] * 3, **length)
    first, *others = (replace(agent, ms_per_decision=0) for agent in result.agents)
    assert others == [first] * 3
    assert [margin.value for margin in result.margins] == [0] * 4


def test_the_command_gives_each_agents_figures_in_the_order_given(kafa, tmp_path):
    names, record = ["duck", "heuristic", "random", "shooter"], tmp_path / "hands.jsonl"
    command = ["eval", "duck", *(word for name in names[1:] for word in ("--vs", name))]
    command += ["--deals", 30]
    status, printed, _ = kafa(*command, "--record", record, "--json", tmp_path / "result.json")
    result = json.loads((tmp_path / "result.json").read_text())
    assert (status, result["hands"], "D: shooter" in printed) == (0, 360, True)
    points = Counter()
    for hand in map(json.loads, Path(record).read_text().splitlines()):
        points.update(dict(zip(hand["agents"], hand["scores"], strict=True)))
    penalties = {agent["name"]: agent["penalty_per_hand"] for agent in result["agents"]}
    assert list(penalties) == names
    assert penalties == pytest.approx({name: points[name] / 360 for name in names})
    own, *others = penalties.values()
    assert result["margin"] == pytest.approx(sum(others) / 3 - own)
    again = json.loads(kafa(*shlex.split(result["command"])[1:], "--json", "-")[1])
    assert again["margin_ci95"] == result["margin_ci95"]
    rows = csv.DictReader(io.StringIO(to_csv(evaluate(names[0], names[1:], deals=30))))
    margins = [agent["margin"] for agent in result["agents"]]
    assert [float(row["margin"]) for row in rows] == margins


def test_a_fault_is_laid_at_the_right_door():
    class Fails:
        def act(self, view):
            return None if len(view.hand) == 1 else view.legal[0]

    with pytest.raises(RunFailed, match=r"'Fails' failed in deal 0 \(seed 0, seating [A-D]{4}\)"):
        evaluate("duck", ["random", Fails(), "duck"], deals=2)
    result = evaluate("duck", ["random", Fails(), "duck"], deals=2, keep_going=True)
    assert [bool(agent.faults) for agent in result.agents] == [False, False, True, False]
    assert result.agents[2].first_fault.opponent == "duck, random, duck"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval duck" + " --vs duck" * 4, "one to three opponents (--vs), not 4"),
        ("eval duck --vs duck --vs random --seating 2v2", "leave out --seating"),
        ("compare duck random --vs duck --vs random", "A comparison has one field"),
    ],
)
def test_a_table_that_cannot_be_is_refused(kafa, command, message):
    status, _, error = kafa(*command.split())
    assert (status, message in error) == (2, True)
