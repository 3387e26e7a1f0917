"""The contract with outside agents, and what happens when they fail."""

import json
import random
import shlex
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from kafa.agents import load_agent
from kafa.agents.baselines import DuckAgent
from kafa.envs import Rules
from kafa.envs.cards import QUEEN_OF_SPADES
from kafa.envs.position import parse_position
from kafa.eval import RunFailed, bots, compare, evaluate, run_tournament, to_json

# In a run of four deals, the pass direction tells the deal. The spy fails if it gets a second look
# at one, which would show it hidden cards, or if a move does not follow from its last.
SPY = """
import json, sys

class Spy:
    def __init__(self):
        self.dealt, self.hand = {}, []

    def see(self, direction, hand, passed):
        if len(hand) == 13 and not passed:
            assert len(self.hand) <= 1, "Its last hand is unfinished."
            assert direction not in self.dealt, "It meets a deal again."
            self.dealt[direction] = hand
        elif len(hand) < 13:
            assert list(hand) == self.hand[:self.place] + self.hand[self.place + 1:]
        self.hand = list(hand)

    def choose(self, direction, hand, passed, legal):
        self.see(direction, hand, passed)
        self.place = self.hand.index(legal[0])
        return legal[0]

    def act(self, view):
        return self.choose(view.pass_direction, view.hand, view.passed, view.legal)

if __name__ == "__main__":
    spy = Spy()
    for line in map(json.loads, sys.stdin):
        print(spy.choose(*map(line.get, ("pass_direction", "hand", "passed", "legal"))), flush=True)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


class Lowest:
    def act(self, view):
        return view.legal[0]


@pytest.mark.parametrize("form", ["file", "program", "object"])
def test_an_instance_meets_a_deal_once_and_plays_one_hand_at_a_time(form):
    Path("spy.py").write_text(SPY)
    program = f"exec:{shlex.quote(sys.executable)} -S spy.py"
    spy = {"file": "spy.py", "program": program, "object": load_agent("spy.py")}[form]
    assert evaluate("duck", spy, deals=4).margin == evaluate("duck", Lowest(), deals=4).margin
    assert compare("duck", "heuristic", spy, deals=4).hands == 32
    assert run_tournament({"a": "duck", "spy": spy, "b": "random"}, deals=4).hands == 72


def test_a_factory_that_always_gives_the_same_object_has_it_copied():
    Path("spy.py").write_text(SPY + "ONLY = Spy()\ndef make(): return ONLY")
    wanted = evaluate(Lowest(), "duck", deals=4).margin
    assert evaluate("spy.py:make", "duck", deals=4).margin == wanted


def test_the_spy_would_notice_a_second_look():
    Path("spy.py").write_text(SPY + "Spy.__deepcopy__ = lambda self, memo: self")
    with pytest.raises(RunFailed, match="AssertionError"):
        evaluate(load_agent("spy.py"), "duck", deals=4)


def test_an_instance_plays_the_hands_of_a_match_in_order():
    class Follows(Lowest):
        totals = (0, 0, 0, 0)

        def act(self, view):
            assert sum(view.totals) - sum(self.totals) in (0, 26, 78) or not any(view.totals)
            self.totals = view.totals
            return super().act(view)

    assert evaluate(Follows(), "duck", Rules(match_points=40), matches=3).matches_played == 12


@pytest.mark.parametrize("is_object", [False, True], ids=["files", "objects in workers"])
def test_bots_never_share_a_helper_module(is_object):
    for side, choice in (("a", "min"), ("b", "max")):
        Path(side).mkdir()
        Path(side, "strategy.py").write_text(f"choose = {choice}")
        Path(side, "bot.py").write_text(
            "class Bot:\n    def act(self, view):\n"
            "        import strategy\n        return strategy.choose(view.legal)"
        )

    class Highest:
        def act(self, view):
            return view.legal[-1]

    agents = [load_agent(name) if is_object else name for name in ("a/bot.py", "b/bot.py")]
    expected = evaluate(Lowest(), Highest(), deals=5).margin
    assert evaluate(*agents, deals=5, move_timeout=60).margin == expected


def test_a_file_is_loaded_once_with_an_instance_for_each_seat_and_then_closed():
    Path("bot.py").write_text(
        "LOG = open('log', 'w', buffering=1 << 20)\n"
        "LOG.write('load ')\n"
        "class Bot:\n"
        "    def __init__(self): LOG.write('start ')\n"
        "    def act(self, view): return view.legal[0]\n"
        "    def close(self): LOG.write('close ')\n"
    )
    evaluate("bot.py", "duck", deals=40)
    assert Path("log").read_text().split() == ["load", *["start"] * 4, *["close"] * 4]


def test_each_instance_of_a_program_gets_a_seed_that_follows_from_the_runs():
    Path("bot.sh").write_text(
        'echo $KAFA_SEED >>seeds\nwhile read -r line; do line=${line#*\'"legal": ["\'}\n'
        'echo "${line%%\\"*}"; done'
    )
    for seed in (1, 1, 2):
        evaluate("bot.sh", "duck", deals=1, seed=seed)
    first, again, other = np.loadtxt("seeds", int).reshape(3, 4).tolist()
    assert first == again
    assert len({*first, *other}) == 8


def test_an_object_plays_in_this_process_and_leaves_its_generators_alone():
    threads = set()

    class Wanders:
        def act(self, view):
            threads.add(threading.current_thread())
            return random.choice(view.legal)

    before = random.getstate()
    one, again = (evaluate(Wanders(), "duck", deals=3).margin for _ in range(2))
    assert (one, threads, random.getstate()) == (again, {threading.current_thread()}, before)


def test_an_object_that_cannot_be_copied_says_what_to_do():
    agent = Lowest()
    agent.lock = threading.Lock()
    with pytest.raises(RunFailed, match=r"'Lowest' could not start.*class attribute"):
        evaluate(agent, "duck", deals=1)


@pytest.mark.parametrize("method", ["act_batch", "act_observations"])
@pytest.mark.parametrize(
    "run",
    [
        lambda agent: evaluate(agent, "random", deals=500).margin,
        lambda agent: run_tournament({"a": "random", "b": agent}, deals=500).pairs[0].margin,
        lambda agent: compare("random", agent, deals=500).difference,
    ],
    ids=["eval", "tournament", "compare"],
)
def test_a_batched_agent_gets_many_deals_in_a_call_and_scores_as_ours(run, method):
    rows = []

    def act(self, first, second):
        rows.append(len(first))
        return getattr(DuckAgent(), method)(first, second)

    assert run(type("Batched", (), {method: act})()) == run("duck")
    assert np.mean(rows) > 10


def test_a_batched_instance_holds_one_seat():
    class OneSeat:
        def __init__(self):
            self.seats = set()

        def act_batch(self, info_states, keys):
            self.seats.update(info_states["turn"].tolist())
            assert len(self.seats) == 1
            return DuckAgent().act_batch(info_states, keys)

    assert evaluate("random", OneSeat(), deals=20, seating="all").hands == 280


def test_a_call_on_many_observations_has_one_move_timeout():
    class Hangs:
        def act_observations(self, observation, action_mask):
            time.sleep(10)  # Less than a timeout for each row.
            return action_mask.argmax(axis=1)

    with pytest.raises(RunFailed, match=r"'Hangs' failed in deal 0 .* move timeout of 0\.2 s"):
        evaluate(Hangs(), "duck", move_timeout=0.2)


def test_an_illegal_card_among_many_is_traced_to_its_deal_and_alone_replaced():
    class LastIsWrong:
        calls = 0

        def act_observations(self, observation, action_mask):
            cards = action_mask.argmax(axis=1)
            if not LastIsWrong.calls:
                cards[-1] = action_mask[-1].argmin()
            LastIsWrong.calls += 1
            return cards

    with pytest.raises(RunFailed, match=r"(?s)failed in deal 9 .*not hold that card.*Position: "):
        evaluate(LastIsWrong(), "duck", deals=10)
    LastIsWrong.calls = 0
    agent = evaluate(LastIsWrong(), "duck", deals=10, keep_going=True).agents[0]
    assert (agent.faults, agent.first_fault.deal) == (1, 9)
    assert agent.penalty_by_source["faults"].value <= 26 / 40


def test_a_search_reports_after_every_deal():
    agent, finished = DuckAgent(), []
    agent.is_slow = True
    evaluate(agent, "duck", deals=5, on_progress=lambda deals, _: finished.append(deals))
    assert finished == [1, 2, 3, 4, 5]


def test_a_close_that_hangs_costs_no_result(monkeypatch, caplog):
    class Lingers:
        def act(self, view):
            return view.legal[0]

        def close(self):
            time.sleep(600)

    monkeypatch.setattr(bots, "CLOSE_SECONDS", 0)
    assert evaluate(Lingers(), "duck", deals=2, move_timeout=2).hands == 8
    assert "'Lingers' failed in close(). It exceeded the move timeout" in caplog.text


class TakesTheQueen:
    """Plays far worse than at random. If told to, it fails rather than lead the queen."""

    def __init__(self, fails):
        self.fails = fails

    def act(self, view):
        if view.is_passing:
            return view.legal[0]
        if QUEEN_OF_SPADES in view.legal and not view.trick:
            return None if self.fails else QUEEN_OF_SPADES
        return view.legal[-1]


@pytest.mark.parametrize("length", [{"deals": 40}, {"matches": 4, "seating": "2v2"}], ids=str)
def test_failing_never_pays(length):
    sound, failing = (
        evaluate(TakesTheQueen(fails), "random", Rules(match_points=40), keep_going=True, **length)
        for fails in (False, True)
    )
    agent = failing.agents[0]
    assert (sound.agents[0].faults, agent.faults > 0, agent.retired) == (0, True, False)
    assert failing.margin.value < sound.margin.value
    assert failing.lead.value < sound.lead.value
    parts = sum(part.value for part in agent.penalty_by_source.values())
    assert parts == pytest.approx(agent.penalty_per_hand.value)
    assert QUEEN_OF_SPADES in parse_position(agent.first_fault.position).legal


def test_a_run_that_keeps_going_shows_the_faults_and_records_legal_hands(kafa):
    Path("bot.py").write_text(
        "class Bot:\n"
        "    def act(self, view):\n"
        "        if view.legal == (0,): raise ValueError('no \\x1b[2J clubs')\n"
        "        return view.legal[-1]\n"
    )
    options = ["--keep-going", "--deals", 5, "--json", "result.json", "--record", "hands.csv"]
    status, printed, _ = kafa("eval", "duck", "--vs", "bot.py", *options)
    result = json.loads(Path("result.json").read_text())
    faults = [agent["faults"] for agent in result["agents"]]
    assert (status, result["complete"], faults[0], faults[1] > 0) == (0, True, 0, True)
    assert f"bot.py had {faults[1]} faults. The first, against duck in deal 0" in printed
    assert "ValueError: no \\x1b[2J clubs" in printed
    assert "--keep-going" in result["command"]
    assert kafa("replay", "hands.csv")[0] == 0


def test_a_comparison_counts_the_faults_of_all_three():
    result = to_json(
        compare(TakesTheQueen(True), "duck", TakesTheQueen(True), deals=8, keep_going=True)
    )
    assert [bool(each["faults"]) for each in (*result["agents"], result["field"])] == [1, 0, 1]
