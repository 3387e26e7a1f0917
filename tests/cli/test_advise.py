import io
import json

import pytest

from helpers import ROOT

POSITION = ROOT / "examples" / "agents" / "position.json"


def user_agent(folder, body):
    (folder / "bot.py").write_text(f"class Bot:\n    {body}\n")
    return f"{folder / 'bot.py'}:Bot"


def advice(kafa, *arguments):
    status, out, err = kafa("advise", *arguments, "--json", "-")
    assert status == 0, err
    return json.loads(out)


def test_ranks_every_legal_card(kafa):
    result = advice(kafa, POSITION, "--agent", "heuristic")
    assert result["card"] == "QS"
    ranks = [(row["rank"], row["card"], row["probability"]) for row in result["ranking"]]
    assert ranks == [(1, "QS", None), (2, "7S", None), (3, "2S", None), (4, "AS", None)]


def test_prints_text_and_writes_json(kafa, tmp_path):
    status, out, _ = kafa("advise", POSITION, "--agent", "duck", "--json", tmp_path / "out.json")
    assert status == 0
    assert "duck plays QS on KS" in out
    assert json.loads((tmp_path / "out.json").read_text())["card"] == "QS"


def test_a_pass_from_standard_input_names_all_three_cards(kafa, monkeypatch):
    hand = "2C 3C 4C 5C 2D 3D 4D 5D 2H 2S QS KS AS"
    typed = json.dumps({"seat": 2, "pass_direction": "left", "hand": hand, "rules": "spot"})
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
    result = advice(kafa, "-", "--agent", "heuristic")
    assert (result["card"], result["pass"], result["rules"]) == ("QS", ["QS", "AS", "KS"], "spot")
    assert len(result["ranking"]) == 13


def test_shows_probabilities_and_keeps_the_agents_prints_out_of_the_json(kafa, tmp_path):
    body = (
        "def act(self, view): return 3\n"
        "    def probabilities(self, view):\n"
        "        print('thinking')\n"
        "        return [{3: 0.75, 51: 0.25}.get(card, 0) for card in range(52)]"
    )
    result = advice(kafa, POSITION, "--agent", user_agent(tmp_path, body))
    chances = [(row["card"], row["probability"]) for row in result["ranking"]]
    assert chances == [("2S", 0.75), ("AS", 0.25), ("7S", 0), ("QS", 0)]


def test_an_agent_that_names_only_one_card_leaves_the_rest_unranked(kafa):
    result = advice(kafa, POSITION, "--agent", "exec:sh -c 'while read line; do echo 7S; done'")
    assert result["card"] == "7S"
    assert [row["rank"] for row in result["ranking"]] == [1, None, None, None]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def act(self, view): return 8", "must follow suit"),
        ("def act(self, view): 1 / 0", "ZeroDivisionError"),
        ("act = probabilities = lambda self, view: 3", "52 finite numbers"),
    ],
)
def test_a_failing_agent_is_named(kafa, tmp_path, body, message):
    status, out, err = kafa("advise", POSITION, "--agent", user_agent(tmp_path, body))
    assert (status, out) == (2, "")
    assert "bot.py:Bot" in err
    assert message in err


def test_an_impossible_position_exits_with_2(kafa, tmp_path):
    (tmp_path / "bad.json").write_text(POSITION.read_text().replace("4C", "2C"))
    status, _, err = kafa("advise", tmp_path / "bad.json")
    assert status == 2
    assert "bad.json is impossible. 2C is repeated" in err


def test_the_default_agent_is_the_shipped_policy(kafa):
    result = advice(kafa, POSITION)
    chances = [row["probability"] for row in result["ranking"]]
    assert (result["agent"], result["card"]) == ("pretrained", result["ranking"][0]["card"])
    assert chances == sorted(chances, reverse=True)
    assert sum(chances) == pytest.approx(1, abs=1e-4)
