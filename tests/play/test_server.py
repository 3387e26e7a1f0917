"""Slow agents, stalled connections and Ctrl-C."""

import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from kafa.agents import load_agent
from kafa.play import server
from kafa.play.saves import format_match, read_match

HEAD = b"POST /api/tables HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
HALF_SENT = HEAD + b"Content-Length: 90\r\n\r\n{"
WHOLE = b"GET /api/menu HTTP/1.1\r\nHost: localhost\r\n\r\n"

SLOW_BOT = """
import pathlib, time

class Bot:
    def act(self, view):
        folder = pathlib.Path({folder!r})
        while (folder / "hold").exists():
            (folder / "thinking").touch()
            time.sleep(0.02)
        return view.legal[0]
"""


class SlowBot:
    """Thinks for as long as a test holds it."""

    def __init__(self, folder):
        (folder / "slow.py").write_text(SLOW_BOT.format(folder=str(folder)))
        self.name, self._folder = f"{folder / 'slow.py'}:Bot", folder

    def hold(self):
        (self._folder / "hold").touch()

    def release(self):
        (self._folder / "hold").unlink(missing_ok=True)

    def wait_until_thinking(self):
        deadline = time.monotonic() + 60
        while not (self._folder / "thinking").exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.fixture
def slow(tmp_path):
    bot = SlowBot(tmp_path)
    yield bot
    bot.release()


@pytest.fixture
def later(slow):
    """Runs a call on another thread."""
    with ThreadPoolExecutor() as threads:
        yield threads.submit
        slow.release()


def pass_three(api, state):
    return api.post(f"/tables/{state['id']}/pass", json={"step": 0, "cards": state["hand"][:3]})


def test_a_slow_bot_delays_only_its_own_move(site, slow, later, saves):
    site.start([slow.name])
    state = site.deal()
    slow.hold()
    move = later(pass_three, site.api, state)
    slow.wait_until_thinking()
    assert site.api.get(f"/tables/{state['id']}").json() == state
    assert site.api.get(f"/tables/{state['id']}/hint").status_code == 200
    site.play_until(site.deal(opponents=["duck"] * 3)["id"], lambda other: other["step"] == 9)
    assert site.api.delete(f"/tables/{state['id']}").status_code == 200
    assert not move.done()

    slow.release()
    assert move.result().status_code == 404
    assert not (saves / f"match-{state['id']}.json").exists()


def test_a_move_that_another_server_overtakes_is_not_saved(site, slow, later):
    site.start([slow.name])
    state = site.deal()
    slow.hold()
    move = later(pass_three, site.api, state)
    slow.wait_until_thinking()
    newer = read_match(path := site.saves / f"match-{state['id']}.json")
    newer.pass_cards(0, newer.game.hands[0][-3:], [load_agent("duck")] * 3)
    path.write_text(format_match(newer))
    slow.release()
    assert move.result().status_code == 409
    assert path.read_text() == format_match(newer)


def test_the_first_hint_is_begun_before_it_is_asked_for(site, slow):
    site.start(adviser=slow.name)
    slow.hold()
    site.deal()
    slow.wait_until_thinking()


def test_a_slow_hint_does_not_delay_the_match(site, slow, later):
    site.start(adviser=slow.name)
    slow.hold()
    state = site.deal()
    hint = later(site.api.get, f"/tables/{state['id']}/hint?step=0")
    slow.wait_until_thinking()
    site.play_until(state["id"], lambda state: state["step"] == 9)
    slow.release()
    assert set(hint.result().json()["best"]) <= set(state["hand"])
    assert site.api.get(f"/tables/{state['id']}/hint?step=0").status_code == 409


@pytest.mark.parametrize("sent", [b"", HEAD, HALF_SENT, WHOLE + b"G"], ids=range(4))
def test_a_stalled_connection_is_closed(site, monkeypatch, capfd, sent):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 0.2)
    with socket.create_connection(("127.0.0.1", site.port), timeout=30) as connection:
        connection.sendall(sent)
        while connection.recv(1 << 16):
            pass
    site.stop()
    assert capfd.readouterr().err == ""


def test_a_slow_answer_is_no_stalled_connection(site, slow, later, monkeypatch):
    site.start([slow.name])
    state = site.deal()
    slow.hold()
    monkeypatch.setattr(server, "REQUEST_SECONDS", 1)
    with httpx.Client(base_url=site.api.base_url, timeout=60, trust_env=False) as api:
        move = later(pass_three, api, state)
        slow.wait_until_thinking()
        time.sleep(1.2)
        slow.release()
        assert move.result().status_code == 200


def test_ctrl_c_is_quiet_with_a_request_half_sent_and_a_bot_that_hangs(site, slow, later):
    earlier = site.deal()["id"]
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from kafa.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "play", slow.name, "--hints", "duck", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--no-browser"], **pipes) as process:
        try:
            url, port = re.search(r"(http://127.0.0.1:(\d+)/)", process.stdout.readline()).groups()
            assert process.stdout.readline() == f"Your last match is at {url}?table={earlier}\n"
            with (
                httpx.Client(base_url=f"{url}api", timeout=60, trust_env=False) as api,
                socket.create_connection(("127.0.0.1", int(port))) as connection,
            ):
                state = api.post("/tables", json=api.get("/menu").json()["defaults"]).json()
                connection.sendall(HALF_SENT)
                slow.hold()
                later(pass_three, api, state)
                slow.wait_until_thinking()
                process.send_signal(signal.SIGINT)
                assert process.communicate(timeout=60) == ("", "")
            assert process.returncode == 0
        finally:
            process.kill()
