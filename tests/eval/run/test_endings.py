"""A terminal that closes, memory that runs out, and agents that must be closed."""

import io
import json
import os
import pickle
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from kafa.eval import RunInterrupted, evaluate
from kafa.eval.api import plan_evaluation
from kafa.eval.arena import Duel
from kafa.eval.run import workers
from kafa.eval.run.failures import MoveNote
from kafa.eval.run.host import Host
from kafa.eval.run.jobs import Share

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


@pytest.fixture
def memory_for_one_batch(monkeypatch):
    def play(duel, on_hands=None, usual=Duel.play):
        return np.empty(1 << 58) if duel.deals.start else usual(duel, on_hands)

    monkeypatch.setattr(Duel, "play", play)


def test_memory_that_runs_out_costs_no_finished_deal(kafa, memory_for_one_batch):
    status, printed, error = kafa("eval", "duck", "--batch", 5, "--record", "hands", "--json", "-")
    assert (status, json.loads(printed)["deals"]) == (2, 5)
    assert error.startswith("Error: There is not enough memory. Try a smaller --batch")
    assert len(Path("hands").read_text().splitlines()) == 20


def test_a_worker_reports_its_lack_of_memory(memory_for_one_batch, monkeypatch):
    monkeypatch.setattr(workers.gc, "freeze", lambda: None)
    job, pipe = plan_evaluation(["duck", "duck"], "spot", None).job, io.BytesIO()
    workers._send_batches(Host(job, MoveNote(job)), Share(start=1), pipe)
    assert "not enough memory" in pickle.loads(pipe.getvalue())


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
