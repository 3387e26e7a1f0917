import csv
import json
import random
import signal
from pathlib import Path

import pytest

from kafa.agents import load_agent
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.envs.cards import QUEEN_OF_SPADES
from kafa.envs.position import parse_position
from kafa.eval import RunFailed, RunInterrupted, compare, evaluate, to_json

SHORT_MATCHES = {"rules": Rules(match_points=40), "matches": 20}


class Lowest:
    def act(self, view):
        return view.legal[0]


class Wanderer:
    def __init__(self):
        self.own = random.Random(1)

    def act(self, view):
        return self.own.choice(view.legal)


@pytest.mark.parametrize(
    "options",
    [{"deals": 100}, {"deals": 30, "seating": "all", "rules": "spot"}, SHORT_MATCHES],
    ids=["hands", "spot", "matches"],
)
def test_the_difference_is_that_of_two_evaluations(options):
    result = compare("heuristic", "duck", "random", seed=3, **options)
    a, b = (evaluate(name, "random", seed=3, **options) for name in ("heuristic", "duck"))
    assert [agent.margin.value for agent in result.agents] == pytest.approx(
        [a.margin.value, b.margin.value]
    )
    assert result.difference.value == pytest.approx(a.margin.value - b.margin.value)
    assert result.hands == a.hands + b.hands
    if "matches" in options:
        wins = a.agents[0].win_rate.value - b.agents[0].win_rate.value
        assert result.lead.value == pytest.approx(wins)


def test_pairing_shows_a_small_change_with_a_tenth_of_the_deals():
    class Changed:
        usual, other = load_agent("heuristic"), load_agent("duck")

        def act_batch(self, info_states, keys):
            cards, late = self.usual.act_batch(info_states, keys), info_states["num_played"] >= 36
            cards[late] = self.other.act_batch(info_states[late], keys[late])
            return cards

    result = compare(Changed(), "heuristic", "duck", deals=2000)
    separate = sum(agent.margin.half_width**2 for agent in result.agents)
    assert 0 < 10 * result.difference.half_width**2 < separate


@pytest.mark.parametrize("length", [{"deals": 12}, SHORT_MATCHES | {"matches": 2}])
def test_hands_in_which_they_agree_cancel_even_against_a_field_with_its_own_luck(length):
    class Reordered:
        def act(self, view):
            to_pass = view.hand[: 3 - len(view.passed)]
            return to_pass[-1] if view.is_passing else view.legal[0]

    result = compare(Lowest(), Reordered(), Wanderer(), **length)
    assert (result.difference.value, result.parted_hands, result.partings) == (0, 0, ())
    assert result.shared_hands == result.hands / 2
    assert result.difference.half_width > 0


def test_a_field_that_remembers_its_own_random_choices_is_not_contradicted():
    class Remembers(Wanderer):
        def act(self, view):
            if len(view.hand) == 13:
                self.mine = set(view.hand)
            card = self.own.choice(sorted(self.mine.intersection(view.legal)))
            self.mine.remove(card)
            return card

    result = compare("duck", "heuristic", Remembers(), deals=6)
    assert (result.hands, result.opponent.faults) == (48, 0)


def test_the_swings_of_all_partings_add_up_to_the_difference():
    class KeepsTheQueen:
        def act(self, view):
            return view.legal[-1] if QUEEN_OF_SPADES in view.legal else view.legal[0]

    result = compare(KeepsTheQueen(), Lowest(), Wanderer(), deals=12, positions=100)
    swings = [parting.swing for parting in result.partings]
    assert 0 < len(swings) == result.parted_hands < result.shared_hands == 48
    assert sum(swings) / 48 == pytest.approx(result.difference.value)
    assert swings == sorted(swings, key=abs, reverse=True)
    assert all(QUEEN_OF_SPADES in parting.view.legal for parting in result.partings)


@pytest.mark.parametrize("length", [["--deals", 40], ["--matches", 3, "--seating", "2v2"]])
def test_advise_reads_each_position_and_repeats_both_choices(kafa, tmp_path, length):
    agents, file = ("heuristic", "duck"), tmp_path / "position.json"
    status, printed, _ = kafa("compare", *agents, *length, "--json", file)
    result = json.loads(file.read_text())
    assert (status, len(result["positions"])) == (0, 10)
    assert {"difference", "difference_ci95", "deals", "significant"} <= result.keys()
    assert json.dumps(result["positions"][0]["position"]) in printed
    assert f"Difference: {result['difference']:+.2f}" in printed
    for entry in result["positions"]:
        file.write_text(json.dumps(entry["position"]))
        assert entry["cards"][0] != entry["cards"][1]
        for agent, cards in zip(agents, entry["cards"], strict=True):
            advice = json.loads(kafa("advise", file, "--agent", agent, "--json", "-")[1])
            assert sorted(advice["pass"] or [advice["card"]]) == sorted(cards)


@pytest.mark.parametrize(
    ("b", "options", "verdict"),
    [
        ("random", {}, "heuristic is better than random by"),
        ("random", SHORT_MATCHES | {"matches": 9999}, "wins significantly more matches"),
        ("heuristic", {}, "too small to matter: under 0.1 points a hand"),
        ("heuristic", {"rules": "spot", "negligible": 2}, "too small to matter: under 2 points"),
        ("heuristic", {"deals": 20}, "Undecided"),
    ],
)
def test_until_decided_stops_early_and_says_why(b, options, verdict):
    result = to_json(compare("heuristic", b, "duck", until_decided=True, **options))
    assert verdict in result["verdict"]
    assert result["complete"]
    assert result["deals"] < 500


def test_workers_stop_at_the_same_deal_with_the_same_positions(kafa):
    command = ["compare", "duck", "random", "--until-decided", "--batch", 2, "--json", "-"]
    one, two = (json.loads(kafa(*command, "--workers", count)[1]) for count in (1, 2))
    for agent in one["agents"] + two["agents"]:
        del agent["ms_per_decision"]
    assert one == two
    assert one["significant"]
    assert one["deals"] > 2


def test_a_failure_names_the_agent_and_keeps_the_finished_deals():
    class Tires:
        moves = 0

        def act(self, view):
            self.moves += 1
            return view.legal[0] if self.moves < 40 else None

    with pytest.raises(RunFailed, match="Agent 'Tires' failed in deal") as failure:
        compare("duck", Tires(), "random")
    result = failure.value.result
    assert result.difference == compare("duck", Lowest(), "random", deals=2).difference
    assert parse_position(str(failure.value).partition("Position: ")[2]).legal


def test_ctrl_c_keeps_the_finished_deals():
    with pytest.raises(RunInterrupted) as stop:
        compare("duck", "random", on_progress=lambda *_: signal.raise_signal(signal.SIGINT))
    result = stop.value.result
    assert result.partings == compare("duck", "random", deals=result.setup.deals).partings


def test_the_csv_has_each_agents_lead_over_the_other(kafa, tmp_path):
    kafa("compare", "duck", "random", "--deals", 20, "--csv", tmp_path / "result.csv")
    a, b = csv.DictReader(Path(tmp_path / "result.csv").read_text().splitlines())
    assert (a["agent"], b["agent"], b["opponent"]) == ("duck", "random", "heuristic")
    lead = float(a["margin"]) - float(b["margin"])
    assert [float(row["difference"]) for row in (a, b)] == pytest.approx([lead, -lead])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"negligible": 0.5}, "--until-decided"),
        ({"negligible": 0, "until_decided": True}, "above 0"),
        ({"negligible": float("nan"), "until_decided": True}, "above 0"),
        ({"positions": -1}, "number of positions"),
        ({"vs": "duk"}, "Did you mean 'duck'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(BadInput, match=message):
        compare("duck", "random", **options)
