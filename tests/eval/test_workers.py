"""Workers, ranks, failing agents and Ctrl-C, with real processes."""

import hashlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from helpers import IS_WINDOWS, START_A_CHILD, assert_no_process_is_left, open_ports, wait_until
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.envs.position import parse_position
from kafa.eval import evaluate, to_json

BOTS = f"""
import os, random, time

class Wanderer:
    "Draws from the global generator, and prints."
    def __init__(self):
        print("ready")
    def act(self, view):
        return random.choice(view.legal)

class Faulty:
    "Starts a child, and fails in the second deal, which passes to the right."
    def __init__(self):
        exec({START_A_CHILD!r})
    def act(self, view):
        is_due = view.pass_direction == "right" and self.is_due(view)
        return self.fail(view) if is_due else view.legal[0]
    def is_due(self, view): return view.plays

class Raises(Faulty):
    def fail(self, view): return 1 / 0
class Quits(Faulty):
    def fail(self, view): os._exit(3)
class Crashes(Faulty):
    def fail(self, view): os.kill(os.getpid(), 9)
class Sleeps(Faulty):
    def is_due(self, view): return True
    def fail(self, view):
        open("asleep", "w").close()
        time.sleep(60)
class Spins(Faulty):
    def fail(self, view):
        return sum(range(10**15))  # Never lets go of the interpreter's lock.
"""

PROGRAM = """
import json, os, sys, time
open(f"{os.getpid()}.pid", "w").close()
for position in map(json.loads, sys.stdin):
    if position["pass_direction"] == "right" and position["plays"]:
        time.sleep(60)
    print(position["legal"][0], flush=True)
"""
NEEDS_RANKS = pytest.mark.skipif(IS_WINDOWS, reason="torchrun is untried on Windows")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A user's project, with an `envs` and a `train` of its own."""
    (tmp_path / "bots.py").write_bytes(BOTS.encode())
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "envs").mkdir()
    for name in ("envs/__init__.py", "train.py"):
        (tmp_path / name).write_text("raise RuntimeError('not kafa')")
    monkeypatch.chdir(tmp_path)


def untimed(result):
    for agent in result["agents"]:
        del agent["ms_per_decision"]
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(*arguments):
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, "-m", "kafa", *arguments],
        capture_output=True,
        text=True,
        timeout=300,
    )


@NEEDS_RANKS
@pytest.mark.slow
def test_one_worker_two_workers_and_two_ranks_agree_for_a_bot_that_plays_at_random(kafa):
    command = ["eval", "bots.py:Wanderer", "--vs", "random", "--deals", "20", "--json", "-"]
    one = kafa(*command, "--record", "one.jsonl")[1]
    two = kafa(*command, "--record", "two.jsonl", "--workers", 2)[1]
    ranks = torchrun(*command, "--record", "ranks.jsonl")
    assert ranks.returncode == 0, ranks.stderr
    assert untimed(json.loads(one)) == untimed(json.loads(two)) == untimed(json.loads(ranks.stdout))
    assert len({Path(f"{name}.jsonl").read_text() for name in ("one", "two", "ranks")}) == 1
    assert json.loads(one)["agents"][0]["sha256"] == hashlib.sha256(BOTS.encode()).hexdigest()


def test_workers_agree_with_this_process_on_a_networks_matches():
    rules = Rules(match_points=30)
    one, two = (
        evaluate("pretrained@0.5", "random", rules, matches=3, workers=count) for count in (1, 2)
    )
    assert untimed(to_json(one)) == untimed(to_json(two))
    assert len(one.agents[0].sha256) == 64


def test_a_script_without_a_main_guard_sends_its_own_class_to_workers_and_needs_no_torch():
    Path("script.py").write_text(
        "import sys\n"
        "from kafa.eval import evaluate\n"
        "class Lowest:\n"
        "    def act(self, view): return view.legal[0]\n"
        "one, two = (evaluate(Lowest(), 'duck', deals=1, workers=n).margin for n in (1, 2))\n"
        "print(one == two, 'torch' in sys.modules)\n"
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "True False\n"


def test_an_object_that_cannot_be_copied_says_what_to_do():
    class Locked:
        def __init__(self):
            self.lock = threading.Lock()

        def act(self, view):
            return view.legal[0]

    with pytest.raises(BadInput, match="'Locked' cannot be copied to a worker"):
        evaluate(Locked(), "duck", deals=1, workers=2)


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        ("bots.py:Raises", r"ZeroDivisionError: division by zero \(.*bots.py, line \d+\)"),
        ("bots.py:Quits", "exited with status 3"),
        ("bots.py:Crashes", "status 9" if IS_WINDOWS else "signal 9"),
        ("bots.py:Spins", "move timeout of 1 s"),
        (f"exec:{sys.executable} program.py", "move timeout of 1 s"),
    ],
    ids=lambda value: value[-16:],
)
def test_a_failing_agent_is_named_with_its_position_and_finished_deals_are_kept(
    kafa, agent, reason
):
    options = ["--json", "result.json", "--record", "hands.jsonl"]
    options += ["--move-timeout", 1] if "timeout" in reason else []
    status, printed, error = kafa("eval", "duck", "--vs", agent, *options)
    assert status == 2
    assert f"Error: Agent {agent!r} failed in deal 1 (seed 0, seating " in error
    assert re.search(reason, error)
    assert parse_position(error.partition("Position: ")[2]).legal
    result = json.loads(Path("result.json").read_text())
    assert (result["deals"], result["complete"]) == (1, False)
    assert "1 of 1,000 deals" in printed
    assert len(Path("hands.jsonl").read_text().splitlines()) == 4
    assert_no_process_is_left()


def test_an_agent_that_cannot_start_replaces_no_file(kafa):
    Path("hands.jsonl").write_text("precious")
    status, printed, error = kafa("eval", "bots.py:Wonderer", "--record", "hands.jsonl")
    assert (status, printed) == (2, "")
    assert "could not start" in error
    assert "Did you mean 'Wanderer'" in error
    assert Path("hands.jsonl").read_text() == "precious"


@NEEDS_RANKS
def test_rank_0_reports_a_failure_on_another_rank_and_closes_its_port(kafa, monkeypatch):
    Path("ranked.py").write_text(
        "import os\n"
        "class Bot:\n"
        "    def act(self, view): return view.legal[0] if os.environ['RANK'] == '0' else None\n"
    )
    launch = {"RANK": 0, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    for name, value in launch.items():
        monkeypatch.setenv(name, str(value))
    arguments = ["eval", "ranked.py:Bot", "--json", "-"]
    command, environment = [sys.executable, "-m", "kafa", *arguments], os.environ | {"RANK": "1"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as other:
        try:
            status, printed, error = kafa(*arguments)
            assert launch["MASTER_PORT"] not in {port for _, port in open_ports()}
            assert "Error: Agent" not in other.communicate(timeout=120)[1]
        finally:
            other.kill()
    assert other.returncode == 0
    assert (status, json.loads(printed)["deals"]) == (2, 1)
    assert "Error: Agent 'ranked.py:Bot' failed in deal 1" in error


def test_ctrl_c_during_a_long_move_reports_what_finished_and_leaves_no_process(kafa):
    def press_ctrl_c():
        wait_until(Path("asleep").exists)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press_ctrl_c, daemon=True).start()
    status, printed, _ = kafa("eval", "bots.py:Sleeps", "--json", "-")
    assert (status, json.loads(printed)["deals"]) == (130, 1)
    assert_no_process_is_left()


def test_a_run_that_is_killed_leaves_no_process():
    agents = ["bots.py:Sleeps", "--vs", f"exec:{sys.executable} program.py"]
    command = [sys.executable, "-m", "kafa", "eval", *agents, "--workers", "2"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(Path("asleep").exists)
        finally:
            process.kill()
    assert_no_process_is_left()


def test_workers_agree_on_when_a_bot_is_retired():
    class Fails:
        def act(self, view):
            return view.legal[0] if view.pass_direction == "left" else None

    one, two = (
        evaluate(Fails(), "duck", deals=12, keep_going=True, workers=count) for count in (1, 2)
    )
    assert one.agents[0].retired
    assert untimed(to_json(one)) == untimed(to_json(two))
