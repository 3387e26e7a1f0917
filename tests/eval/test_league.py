"""A class competition: a folder of bots, ranked by one command that keeps its finished work."""

import csv
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import PROGRAM, ROOT, SHEBANG
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.eval import RunInterrupted, bots, run_tournament, to_json

BOT = """
import time

def count(name):
    with open(f"{{name}}.log", "a") as file:
        file.write(".")

class Bot:
    def __init__(self):
        {start}

    def act(self, view):
        {move}
        return view.legal[0]
"""
CLASS = {
    "sound": {},
    "slow": {"move": "time.sleep(0.0005)"},
    "crashes": {"move": "if view.legal == (0,): count('crashes'); 1 / 0"},
    "illegal": {"move": "count('illegal'); return 52"},
    "remembers": {
        "start": "self.mine = []",
        "move": "self.mine = list(view.hand) if len(view.hand) == 13 else self.mine; "
        "self.mine.remove(view.legal[0])",
    },
    "loops": {"move": "count('loops'); time.sleep(600)"},
    "never-starts": {"start": "count('never-starts'); time.sleep(600)"},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_bot(path, start="pass", move="pass"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(BOT.format(start=start, move=move))


def untimed(result):
    for agent in result["ranking"] + [each for pair in result["pairs"] for each in pair["agents"]]:
        del agent["ms_per_decision"]
    return result | {"pairs_played": None}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_a_class_of_eight_is_ranked_by_one_command_and_a_ninth_costs_eight_pairs(kafa, monkeypatch):
    monkeypatch.setattr(bots, "START_SECONDS", 0)
    for name, parts in CLASS.items():
        write_bot(f"bots/{name}.py", **parts)
    shutil.copy(ROOT / "examples/agents/my_agent.js", "bots/javascript.js")
    command = ["tournament", "bots", "--keep-going", "--deals", 1, "--move-timeout", 2]
    command += ["--out", "league", "--json", "result.json", "--csv", "result.csv"]

    status, printed, _ = kafa(*command, "--report", "league.html")
    result = json.loads(Path("result.json").read_text())
    assert (status, result["complete"], result["pairs_played"]) == (0, True, 28)
    faults = {agent["name"]: agent["faults"] for agent in result["ranking"]}
    logged = {path.stem: len(path.read_text()) for path in Path("bots").glob("*.log")}
    assert faults == dict.fromkeys([*CLASS, "javascript"], 0) | logged
    assert (logged["illegal"], logged["loops"], logged["never-starts"]) == (20, 3, 3)
    last = {(agent["name"], agent["rank"], agent["retired"]) for agent in result["ranking"][5:]}
    assert last == {(name, 6, True) for name in ("illegal", "loops", "never-starts")}
    assert result["ranking"][4]["name"] == "crashes"
    assert "ZeroDivisionError" in printed
    assert "ZeroDivisionError" in Path("league.html").read_text("utf-8")
    rows = list(csv.DictReader(Path("result.csv").read_text().splitlines()))
    assert {row["agent"]: int(row["faults"]) for row in rows[:8]} == faults

    write_bot("bots/a-newcomer/bot.py")
    assert kafa(*command)[0] == 0
    result = json.loads(Path("result.json").read_text())
    assert (len(result["ranking"]), result["pairs_played"]) == (9, 8)
    assert len(Path("bots/loops.log").read_text()) == 3


def test_only_the_pairs_of_a_changed_bot_are_played_again():
    Path("bots").mkdir()
    Path("bots/mine").write_text(f"{SHEBANG}exec(open('_pick.py').read())")
    Path("bots/_pick.py").write_text(PROGRAM)
    field = ["bots", "duck", "random"]
    first = run_tournament(field, deals=2, out="league")
    again = run_tournament(field, deals=2, out="league")
    assert (first.pairs_played, again.pairs_played) == (3, 0)
    assert to_json(again) == to_json(first) | {"pairs_played": 0}
    assert run_tournament(field[::-1], deals=2, out="league").pairs_played == 0
    Path("bots/_pick.py").write_text(f"{PROGRAM}# Changed.")
    assert run_tournament(field, deals=2, out="league").pairs_played == 2


def test_a_league_resumes_after_kill_9_to_the_result_of_one_run():
    field = ["duck", "random", "shooter", "heuristic"]
    # The run stops by itself after its second pair, so that the kill finds it unfinished.
    code = (
        "import time, pathlib; from kafa.eval import run_tournament\n"
        "def wait(*_):\n"
        "    if len(list(pathlib.Path('league/pairs').glob('*.npz'))) == 2:\n"
        "        print(flush=True); time.sleep(600)\n"
        f"run_tournament({field}, deals=100, out='league', on_progress=wait)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    resumed = run_tournament(field, deals=100, out="league")
    assert resumed.pairs_played == 4
    assert untimed(to_json(resumed)) == untimed(to_json(run_tournament(field, deals=100)))


def test_a_tournament_that_stops_ranks_those_whose_pairs_have_finished():
    def press_ctrl_c(finished, asked):
        if finished >= 6:
            signal.raise_signal(signal.SIGINT)

    field = ["duck", "random", "shooter", "heuristic"]
    with pytest.raises(RunInterrupted) as stop:
        run_tournament(field, deals=10, keep_going=True, on_progress=press_ctrl_c)
    partial, whole = stop.value.result, run_tournament(field[:3], deals=10)
    assert [each.margin for each in partial.ranking] == [each.margin for each in whole.ranking]
    assert "Only 3 of the 4 agents are ranked" in partial.setup.stopped


def test_results_against_a_retired_bot_count_for_no_one():
    class Quits:
        def act(self, view):
            return view.legal[0] if view.pass_direction != "hold" else None

    result = run_tournament(
        {"a": "duck", "quits": Quits(), "b": "random"}, deals=5, keep_going=True
    )
    *active, last = result.ranking
    assert (last.agent.name, last.rank, last.agent.retired) == ("quits", 3, True)
    assert active[0].margin == result.head_to_head(*(each.agent.name for each in active))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"rules": "spot"}, "rules = 'maca-kizi', and this run has rules = 'spot'"),
        ({"rules": Rules(tie_break=True)}, "this run has rules = 'custom'"),
        ({"seed": 1}, "seed = 0, and this run has seed = 1"),
        ({"deals": 3}, "deals = 2, and this run has deals = 3"),
        ({"deals": None, "matches": 2}, "deals = 2, and this run has matches = 2"),
        ({"seating": "all"}, "seating = '2v2'"),
    ],
)
def test_a_league_begun_on_other_terms_is_refused_and_kept(other, message):
    run_tournament(["duck", "random"], deals=2, out="league")
    with pytest.raises(BadInput, match=message):
        run_tournament(["duck", "random"], **{"deals": 2, "out": "league"} | other)
    assert run_tournament(["duck", "random"], deals=2, out="league").pairs_played == 0


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-40]], ids=["empty", "cut"]
)
def test_a_damaged_pair_is_played_again_and_a_damaged_league_refused(damage, caplog):
    run_tournament(["duck", "random"], deals=2, out="league")
    (pair,) = Path("league/pairs").iterdir()
    pair.write_bytes(damage(pair.read_bytes()))
    assert run_tournament(["duck", "random"], deals=2, out="league").pairs_played == 1
    assert "is damaged" in caplog.text
    Path("league/league.json").write_bytes(damage(Path("league/league.json").read_bytes()))
    with pytest.raises(BadInput, match="not the file of a league"):
        run_tournament(["duck", "random"], deals=2, out="league")


def test_a_retired_bot_keeps_its_faults_when_the_opponent_that_saw_them_changes_or_leaves():
    Path("wrong").write_text(f"{SHEBANG}while input(): print(52, flush=True)")

    def last(**others):
        field = others | {"wrong": "./wrong", "z": "random"}
        result = run_tournament(field, deals=2, keep_going=True, out="league")
        return result.ranking[-1].agent, result.pairs_played

    before, _ = last(a="duck")
    assert (before.name, before.faults, before.retired) == ("wrong", 20, True)
    for others, played in [({"a": "duck"}, 0), ({"a": "shooter"}, 2), ({}, 0)]:
        after, pairs_played = last(**others)
        assert (after.faults, after.first_fault, pairs_played) == (20, before.first_fault, played)


def test_a_damaged_policy_in_the_folder_is_retired_and_ends_no_league():
    Path("bots").mkdir()
    Path("bots/deniz.safetensors").write_text("junk")
    field = ["bots", "duck", "random"]
    last = run_tournament(field, deals=2, keep_going=True, out="league").ranking[-1].agent
    assert (last.name, last.faults, last.retired) == ("deniz", 3, True)
    assert "is damaged" in last.first_fault.reason
    for agents, keep_going in [(field, False), (["bots/deniz.safetensors", "duck"], True)]:
        with pytest.raises(BadInput, match="is damaged"):
            run_tournament(agents, deals=2, keep_going=keep_going)
