import io
import json
import subprocess
import sys

import pytest

from helpers import ROOT, random_views
from kafa.agents import bot, load_agent
from kafa.envs import Rules
from kafa.envs.cards import card_name
from kafa.envs.position import MAX_POSITION_CHARACTERS, position_of
from kafa.eval import evaluate

POSITION = json.dumps(json.loads((ROOT / "examples" / "agents" / "position.json").read_text()))


@pytest.fixture
def ask(kafa, monkeypatch):
    def run(typed, *arguments):
        typed = typed if isinstance(typed, bytes) else typed.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed)))
        status, out, errors = kafa("bot", *arguments)
        return status, out.splitlines(), errors

    return run


def test_a_policy_plays_the_same_as_a_program():
    program = f"exec:{sys.executable} -m kafa bot pretrained"
    result = evaluate(program, "pretrained", deals=4, seating="1v3", workers=1)
    assert (result.margin.value, result.agents[0].penalty_per_hand.value) == (
        0,
        result.agents[1].penalty_per_hand.value,
    )


def test_each_position_is_played_under_its_own_rules(ask, monkeypatch):
    monkeypatch.setattr(bot, "MAX_LOADED", 1)
    pairs = zip(random_views("spot"), random_views(Rules(match_points=101)), strict=False)
    views = [view for pair in pairs for view in pair]
    _, answers, _ = ask("\n".join(json.dumps(position_of(view)) for view in views), "heuristic")
    assert answers == [card_name(load_agent("heuristic", view.rules).act(view)) for view in views]


def test_a_bad_line_gets_an_error_and_the_next_is_answered(ask):
    bad = [b"{", b"\xff\xfe", b"[" * 200_000, POSITION.replace("4C", "2C").encode(), b"[" * 9_000]
    lines = [b"\xef\xbb\xbf" + POSITION.encode(), b"", *bad, POSITION.encode()]
    status, answers, _ = ask(b"\r\n".join(lines), "duck")
    errors = [json.loads(answer)["error"] for answer in answers[1:-1]]
    assert (status, answers[0], answers[-1]) == (0, "QS", "QS")
    assert [error[:6] for error in errors] == [f"Line {number}" for number in range(3, 8)]
    assert "too long" in errors[2]
    assert "2C" in errors[3]


def test_only_a_line_feed_ends_a_line(ask):
    longest = POSITION.replace(", ", ",\r", 1).ljust(MAX_POSITION_CHARACTERS)
    _, answers, _ = ask(f"{longest}\r\n{longest} \nno\rno\x0bno\u2028no\n", "duck")
    assert [answer[:25] for answer in answers] == [
        "QS",
        '{"error": "Line 2 is too ',
        '{"error": "Line 3 is not ',
    ]


def test_advice_is_that_of_kafa_advise_and_names_the_card_that_it_plays(ask, kafa, tmp_path):
    (tmp_path / "position.json").write_text(POSITION)
    _, wanted, _ = kafa("advise", tmp_path / "position.json", "--agent", "expert@16", "--json", "-")
    _, (advice,), _ = ask(POSITION, "expert@16", "--advice")
    assert json.loads(advice) == json.loads(wanted)
    assert ask(POSITION, "expert@16")[1] == [json.loads(advice)["card"]]


def test_an_agents_prints_and_failures_do_not_break_the_protocol(ask, tmp_path):
    (tmp_path / "noisy.py").write_text(
        "class Bot:\n"
        "    calls = 0\n"
        "    def act(self, view):\n"
        "        print('thinking')\n"
        "        self.calls += 1\n"
        "        return view.legal[0] if self.calls > 1 else 1 / 0\n"
    )
    _, answers, errors = ask(f"{POSITION}\n{POSITION}\n", f"{tmp_path / 'noisy.py'}:Bot")
    assert "ZeroDivisionError" in json.loads(answers[0])["error"]
    assert (answers[1:], errors.count("thinking")) == (["2S"], 2)


def test_an_unknown_agent_is_refused_before_any_line(ask):
    status, answers, errors = ask("", "exprt")
    assert (status, answers) == (2, [])
    assert "expert" in errors


def test_what_an_agents_native_code_prints_is_no_answer(tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import os\n"
        "class Bot:\n"
        "    def act(self, view):\n"
        "        os.write(1, b'thinking\\n')\n"
        "        return view.legal[0]\n"
    )
    command = [sys.executable, "-m", "kafa", "bot", tmp_path / "noisy.py"]
    done = subprocess.run(command, input=POSITION, capture_output=True, text=True, check=True)
    assert (done.stdout, "thinking" in done.stderr) == ("2S\n", True)
