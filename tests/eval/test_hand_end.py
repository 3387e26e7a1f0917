"""A bot is told how its hand ended, and only what its seat saw."""

import json
import shlex
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from kafa.agents.baselines import DuckAgent
from kafa.envs import Rules
from kafa.envs.cards import card_name
from kafa.envs.position import parse_position
from kafa.eval import RunFailed, benchmark_deal, compare, evaluate, run_tournament


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Lowest:
    def act(self, view):
        return view.legal[0]


@pytest.mark.parametrize("base", [Lowest, DuckAgent], ids=["act", "act_batch"])
def test_each_seat_is_told_each_hand_as_the_record_has_it(base):
    told = []

    class Watcher(base):
        def on_hand_end(self, view, scores):
            assert (view.hand, view.legal) == ((), ())
            plays = " ".join(card_name(card) for _, card in view.plays)
            passed = sorted(map(card_name, view.passed))
            told.append((view.seat, plays, passed, list(scores), list(view.totals)))

    evaluate(Watcher(), "random", Rules(match_points=40), matches=2, record="hands.jsonl")
    recorded = []
    for hand in map(json.loads, Path("hands.jsonl").read_text().splitlines()):
        seat, before = hand["agents"].index("Watcher"), np.subtract(hand["totals"], hand["scores"])
        passed = sorted(hand["passes"][seat].split())
        recorded.append((seat, hand["plays"], passed, hand["scores"], before.tolist()))
    assert sorted(told) == sorted(recorded)


def test_a_program_gets_its_last_hand_with_the_first_position_of_its_next():
    Path("bot.py").write_text(
        "import json, os, sys\n"
        "with open(f'{os.getpid()}.log', 'w') as log:\n"
        "    for line in sys.stdin:\n"
        "        log.write(line)\n"
        "        print(json.loads(line)['legal'][0], flush=True)\n"
    )
    evaluate(f"exec:{shlex.quote(sys.executable)} -S bot.py", "duck", deals=3, record="hands.jsonl")
    hands = [json.loads(line) for line in Path("hands.jsonl").read_text().splitlines()]
    logs = [path.read_text().splitlines() for path in Path().glob("*.log")]
    assert len(logs) == 4
    for lines in logs:
        assert [number for number, line in enumerate(lines) if "last_hand" in line] == [16, 32]
        seat, last = parse_position(lines[16]).seat, json.loads(lines[16])["last_hand"]
        assert (list(last), last["seat"]) == (["seat", "plays", "scores"], seat)
        assert " ".join(card for _, card in last["plays"]) == hands[seat]["plays"]
        assert last["scores"] == hands[seat]["scores"]


@pytest.mark.parametrize(
    "run",
    [
        lambda bot: evaluate(bot, "duck", deals=5, seating="all"),
        lambda bot: evaluate(bot, [bot, "duck", bot], deals=3),
        lambda bot: evaluate(bot, "duck", Rules(match_points=30), matches=2),
        lambda bot: compare("duck", "heuristic", bot, deals=4),
        lambda bot: run_tournament({"a": "duck", "bot": bot, "b": "random"}, deals=4),
    ],
    ids=["eval", "mixed", "matches", "compare", "tournament"],
)
def test_a_bot_that_remembers_everything_cannot_name_a_hidden_card(run):
    told, recalled = [], []

    class Remembers(Lowest):
        """It looks for its hand in every deal that it has been shown, from any seat."""

        def __init__(self):
            self.deals = []

        def act(self, view):
            mine = set(view.hand + view.passed) - set(view.received)
            if len(mine) == 13:
                recalled.extend(
                    deal for deal in self.deals if any(len(mine & x) >= 10 for x in deal)
                )
            return super().act(view)

        def on_hand_end(self, view, scores):
            told.append(view)
            self.deals.append([{c for s, c in view.plays if s == seat} for seat in range(4)])

    run(Remembers())
    assert told
    assert recalled == []


def test_the_bot_above_would_know_a_deal_that_it_met_again():
    ends = []

    class Watcher(Lowest):
        def on_hand_end(self, view, scores):
            ends.append(view)

    evaluate(Watcher(), "duck", deals=1)
    for seat, dealt in enumerate(benchmark_deal(0)["deal"]):
        assert len(set(dealt) & {card for s, card in ends[0].plays if s == seat}) == 10


def test_a_hook_that_raises_is_that_bots_fault():
    class Raises(Lowest):
        def on_hand_end(self, view, scores):
            return 1 / (view.pass_direction != "right")

    message = r"'Raises' failed in deal 1 .* In on_hand_end: It raised ZeroDivisionError.*line \d+"
    with pytest.raises(RunFailed, match=message) as failure:
        evaluate("duck", Raises(), deals=3)
    assert failure.value.result.setup.deals == 1
    duck, raises = evaluate("duck", Raises(), deals=3, keep_going=True).agents
    assert (duck.faults, raises.faults) == (0, 12)
    assert raises.penalty_by_direction["right"].value == 26


def test_a_hook_that_is_late_is_that_bots_fault():
    class Dawdles:
        def act(self, view):
            return view.legal[0]

        def on_hand_end(self, view, scores):
            time.sleep(600)

    with pytest.raises(RunFailed, match=r"In on_hand_end: It exceeded the move timeout of 1 s"):
        evaluate(Dawdles(), "duck", deals=1, move_timeout=1)
