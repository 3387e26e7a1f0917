"""However a run ends, it keeps what finished."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from kafa.eval import RunFailed, RunInterrupted, evaluate
from kafa.eval.arena import Duel
from kafa.eval.report import console


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
    assert (failure.value.result.hands, os.listdir()) == (40, [])


@pytest.mark.parametrize(
    ("command", "label"),
    [
        ("eval duck", "margin"),
        ("compare duck random", "difference"),
        ("tournament duck random", "duck over random"),
    ],
)
def test_the_progress_line_shows_the_running_margin_and_the_time_left(
    kafa, monkeypatch, command, label
):
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", 0)
    lines = kafa(*command.split(), "--deals", 200, "--batch", 100)[2].splitlines()
    assert re.fullmatch(
        rf"100 of 200 deals, {label} [-+][\d.]+ ± [\d.]+, 0:\d\d:\d\d left", lines[0]
    )


def test_names_given_to_agents_are_shown_and_repeated(kafa):
    command = ["eval", "mine=duck", "--vs", "theirs=random", "--deals", 5, "--json", "-"]
    result = json.loads(kafa(*command)[1])
    assert [agent["name"] for agent in result["agents"]] == ["mine", "theirs"]
    assert result["command"].startswith("kafa eval mine=duck --vs theirs=random ")
    assert "'mine' is named twice" in kafa("eval", "mine=duck", "--vs", "mine=random")[2]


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
