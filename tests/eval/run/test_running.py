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
import time
from pathlib import Path

import pytest

from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.envs.position import parse_position
from kafa.eval import RunFailed, RunInterrupted, evaluate, to_json
from kafa.eval.run import workers

BOTS = """
import os, random, re, signal, subprocess, sys, time

class Wanderer:
    "Draws from its own generator and from the global one, and prints."
    def __init__(self):
        self.own = random.Random(7)
        print("ready")
    def act(self, view):
        return self.own.choice([self.own, random]).choice(view.legal)

class Faulty:
    "Starts a child, and fails in the second batch."
    made = 0
    def __init__(self):
        Faulty.made += 1
        child = subprocess.Popen(["sleep", "60"])
        with open("pids", "a") as file:
            print(os.getpid(), child.pid, file=file)
    def act(self, view):
        return self.fail(view) if Faulty.made > 1 and view.plays else view.legal[0]

class Raises(Faulty):
    def fail(self, view): return 1 / 0
class Quits(Faulty):
    def fail(self, view): os._exit(3)
class Crashes(Faulty):
    def fail(self, view): os.kill(os.getpid(), signal.SIGKILL)
class Sleeps(Faulty):
    def fail(self, view):
        open("asleep", "w").close()
        time.sleep(60)
class Spins(Faulty):
    def fail(self, view):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        return sum(range(10**15))  # Never lets go of the interpreter's lock.
"""

PROGRAM = """
import json, os, sys, time
is_second = os.path.exists("pids")
with open("pids", "a") as file:
    print(os.getpid(), file=file)
for line in sys.stdin:
    if is_second and json.loads(line)["plays"]:
        time.sleep(60)
    print(json.loads(line)["legal"][0], flush=True)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A user's project, with an `envs` and a `train` of its own."""
    (tmp_path / "bots.py").write_text(BOTS)
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "envs").mkdir()
    for name in ("envs/__init__.py", "train.py"):
        (tmp_path / name).write_text("raise RuntimeError('not kafa')")
    monkeypatch.chdir(tmp_path)


def untimed(result):
    for agent in result["agents"]:
        del agent["ms_per_decision"]
    return result


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_no_process_is_left():
    def is_running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    pids = Path("pids").read_text().split()
    assert pids
    wait_until(lambda: not any(map(is_running, pids)), seconds=10)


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


def test_one_worker_two_workers_and_two_ranks_agree_even_for_a_stateful_agent(kafa):
    command = ["eval", "bots.py:Wanderer", "--vs", "random", "--deals", "45", "--json", "-"]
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


def test_isolation_shows_an_agent_each_deal_from_one_seat_only():
    class Collector:
        def __init__(self):
            self.first_hands = []

        def act(self, view):
            if len(view.hand) == 13 and not view.received:
                self.first_hands.append(view.hand)
            assert len(self.first_hands) <= 1
            return view.legal[0]

    assert evaluate("duck", Collector(), deals=1, isolate=True).hands == 4
    with pytest.raises(RunFailed, match="AssertionError"):
        evaluate("duck", Collector(), deals=1)


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        ("bots.py:Raises", r"ZeroDivisionError: division by zero \(.*bots.py, line \d+\)"),
        ("bots.py:Quits", "exited with status 3"),
        ("bots.py:Crashes", "signal 9"),
        ("bots.py:Spins", "move timeout of 1 s"),
        (f"exec:{sys.executable} program.py", "move timeout of 1 s"),
    ],
    ids=lambda value: value[-16:],
)
def test_a_failing_agent_is_named_with_its_position_and_finished_deals_are_kept(
    kafa, monkeypatch, agent, reason
):
    monkeypatch.setattr(workers, "SECONDS_TO_CLOSE", 0.2)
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


def test_a_failure_on_another_rank_is_reported_by_rank_0(kafa, monkeypatch):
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
            assert "Error: Agent" not in other.communicate(timeout=120)[1]
        finally:
            other.kill()
    assert (status, json.loads(printed)["deals"]) == (2, 1)
    assert "Error: Agent 'ranked.py:Bot' failed in deal 1" in error


def test_ctrl_c_during_a_long_move_reports_what_finished_and_leaves_no_process(kafa):
    def press_ctrl_c():
        wait_until(Path("asleep").exists)
        time.sleep(0.5)  # For the first batch to arrive.
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press_ctrl_c, daemon=True).start()
    status, printed, _ = kafa("eval", "bots.py:Sleeps", "--json", "-")
    assert (status, json.loads(printed)["deals"]) == (130, 1)
    assert_no_process_is_left()


def test_a_run_that_is_killed_leaves_no_process():
    command = [sys.executable, "-m", "kafa", "eval", "bots.py:Sleeps"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(Path.cwd())}) as process:
        try:
            wait_until(Path("asleep").exists)
        finally:
            process.kill()
    assert_no_process_is_left()


def test_an_interrupted_run_equals_a_shorter_one():
    def press_ctrl_c(finished, asked):
        if finished > 100:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(RunInterrupted) as stop:
        evaluate("random", "duck", deals=10**9, record="hands.jsonl", on_progress=press_ctrl_c)
    result = stop.value.result
    assert result.margin == evaluate("random", "duck", deals=result.setup.deals).margin
    assert len(Path("hands.jsonl").read_text().splitlines()) == result.hands
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_full_disk_loses_the_record_but_not_the_result(monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(RunFailed, match=r"Cannot write hands\.jsonl: No space") as failure:
        evaluate("random", "duck", deals=10, record="hands.jsonl")
    assert failure.value.result.hands == 40
