"""A terminal that closes, and agents that must be closed."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kafa.eval import RunInterrupted, evaluate

BOTS = """
import os, signal, time
from kafa.eval.run import failures

failures.SECONDS_TO_CLOSE = 0

class Lingers:
    def act(self, view): return view.legal[0]
    def close(self): time.sleep(600)

class AsOnWindows:
    "There `os.kill` runs no handler, and no signal can be sent to a thread."
    def __init__(self):
        vars(signal).pop("pthread_kill", None)
        os.kill = lambda *_: os._exit(1)
    def act(self, view):
        LOG.write(".")
        return view.legal[0]

LOG = open("log", "w", buffering=1 << 24)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "bots.py").write_text(BOTS)
    monkeypatch.chdir(tmp_path)


def test_a_close_that_hangs_ends_the_run_and_costs_no_deal(kafa):
    options = ["--deals", 6, "--batch", 6, "--move-timeout", 1, "--json", "-"]
    status, printed, error = kafa("eval", "bots.py:Lingers", *options)
    assert (status, json.loads(printed)["deals"]) == (2, 6)
    assert "'bots.py:Lingers' failed in close(). It exceeded the move timeout" in error


def test_a_worker_that_is_dismissed_flushes_its_agents_files_without_posix_signals():
    with pytest.raises(RunInterrupted):
        evaluate("bots.py:AsOnWindows", "duck", on_progress=lambda *_: signal.raise_signal(15))
    assert len(Path("log").read_text()) >= 64


def test_a_terminal_that_closes_leaves_the_files():
    terminal, its_end = pty.openpty()
    files = ["--json", "result.json", "--csv", "result.csv", "--record", "hands.jsonl"]
    start = (
        "import signal, kafa.cli.main as m; signal.signal(signal.SIGHUP, signal.SIG_DFL); m.main()"
    )
    command = [sys.executable, "-c", start, "eval", "duck", "--deals", "1000000000", *files]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=its_end, stderr=its_end, env=environment) as process:
        try:
            os.close(its_end)
            while not list(Path().glob(".hands.jsonl*")):
                os.read(terminal, 4096)
            os.close(terminal)
            for _ in range(2):
                process.send_signal(signal.SIGHUP)
                time.sleep(0.01)
            process.wait(120)
        finally:
            process.kill()
    result = json.loads(Path("result.json").read_text())
    assert not result["complete"]
    assert len(Path("hands.jsonl").read_text().splitlines()) == result["hands"] > 0
    assert len(Path("result.csv").read_text().splitlines()) == 3
