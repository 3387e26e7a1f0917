"""Small tools that tests in several folders share."""

import random
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from kafa.envs import Game
from kafa.envs.cards import parse_card

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
IS_WINDOWS = sys.platform == "win32"

SHEBANG = f"#!{'/usr/bin/env python3' if IS_WINDOWS else sys.executable} -S\n"
PROGRAM = f"""{SHEBANG}import sys
for line in sys.stdin:
    print(line.partition('"legal": ["')[2][:2], flush=True)
"""
"""A program that plays its first legal card."""

START_A_CHILD = """
import os, signal, subprocess, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sleep = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
for pid in os.getpid(), subprocess.Popen(sleep, stdout=subprocess.DEVNULL).pid:
    open(f"{pid}.pid", "w").close()
"""
"""Code that leaves a process behind, and notes both for `running_processes`."""


def not_on_windows(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {reason}")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def running_processes(folder="."):
    noted, running = [int(path.stem) for path in Path(folder).rglob("*.pid")], []
    assert noted
    for pid in noted:
        with suppress(psutil.NoSuchProcess):
            if psutil.pid_exists(pid) and (IS_WINDOWS or psutil.Process(pid).status() != "zombie"):
                running.append(pid)
    return running


def assert_no_process_is_left(folder="."):
    wait_until(lambda: not running_processes(folder), seconds=10)


def open_ports():
    """This process's end of each of its TCP sockets, as (address, port)."""
    return {each.laddr for each in psutil.Process().net_connections("tcp")}


def cards(text):
    """`"2C QS"` as `[0, 43]`."""
    return [parse_card(word) for word in text.split()]


def random_views(rules="maca-kizi", seed=0, *, is_match=False):
    """The view of the seat to act, at every move of one game of random play."""
    game, choices = Game(rules, seed, is_match=is_match), random.Random(seed)
    while not game.is_over:
        if game.is_hand_over:
            game.next_hand()
        view = game.view()
        yield view
        game.move(choices.choice(view.legal))
