import io
import json

import pytest

from helpers import DATA, ROOT, cards
from kafa.agents.advice import advise
from kafa.envs import Game
from kafa.envs.position import read_position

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
    assert (result["card"], result["purpose"]["code"]) == ("QS", "drop_queen")
    ranks = [(row["rank"], row["card"], row["probability"]) for row in result["ranking"]]
    assert ranks == [(1, "QS", None), (2, "7S", None), (3, "2S", None), (4, "AS", None)]


def test_prints_text_and_writes_json(kafa, tmp_path):
    status, out, _ = kafa("advise", POSITION, "--agent", "duck", "--json", tmp_path / "out.json")
    assert status == 0
    assert "duck plays QS on KS.\nDrop Q♠ now" in out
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


def test_the_expert_gives_figures_and_a_reason_for_every_card(kafa):
    result = advice(kafa, POSITION, "--agent", "expert@64")
    best, *others = result["ranking"]
    assert (result["card"], result["deals"], result["is_exact"]) == ("QS", 64, False)
    assert (best["loss"], best["loss_ci95"], len(others)) == (0, 0, 3)
    assert others[-1]["expected_points"] > best["expected_points"] + best["points_ci95"]
    assert 0 < others[-1]["win_chance"] < best["win_chance"] < 1
    assert others[-1]["reason"]["text"].startswith("takes Q♠ in")
    assert others[-1]["reason"]["against"] == ["QS"]
    assert (result["danger"], result["measure"]) == (
        [max(others, key=lambda row: row["loss"])["card"]],
        "points",
    )


def test_the_expert_shows_an_ending_without_intervals(kafa):
    ending = DATA / "endings" / "spot-match-03.json"
    status, out, _ = kafa("advise", ending, "--agent", "expert")
    assert status == 0
    assert "match with this hand in 100% of deals, against 0% with" in out
    assert "Played out in all 3 deals that fit." in out
    assert "±" not in out


def test_the_expert_shows_whole_passes_and_ranks_each_card_by_its_best(kafa, tmp_path):
    hand = "2C 3C 4C 5C 2D 3D 4D 5D 2H 2S QS KS AS"
    (tmp_path / "p.json").write_text(
        json.dumps({"seat": 2, "pass_direction": "left", "hand": hand})
    )
    status, out, _ = kafa(
        "advise", tmp_path / "p.json", "--agent", "expert@16", "--json", tmp_path / "out.json"
    )
    result = json.loads((tmp_path / "out.json").read_text())
    assert (status, result["pass"]) == (0, result["passes"][0]["pass"])
    assert f" 2  {' '.join(result['passes'][1]['pass'])} " in out
    assert result["passes"][1]["reason"]["against"] == result["pass"]
    assert sorted(row["card"] for row in result["ranking"]) == sorted(hand.split())
    assert all(row["card"] in row["pass"] and row["win_chance"] > 0 for row in result["ranking"])


def test_the_function_takes_a_name():
    assert advise("duck", read_position(POSITION)).card == cards("QS")[0]


@pytest.mark.parametrize("victim", ["p.json", "rules.toml", "bot.py"])
def test_the_json_never_replaces_an_input(kafa, tmp_path, victim):
    (tmp_path / "p.json").write_text(POSITION.read_text())
    (tmp_path / "rules.toml").write_text("passing = true")
    agent = user_agent(tmp_path, "def act(self, view): return view.legal[0]")
    before = (tmp_path / victim).read_text()
    inputs = tmp_path / "p.json", "--rules", tmp_path / "rules.toml", "--agent", agent
    status, _, err = kafa("advise", *inputs, "--json", tmp_path / victim)
    assert (status, "another use" in err) == (2, True)
    assert (tmp_path / victim).read_text() == before


def test_only_the_best_pass_takes_three_questions():
    class Counting:
        asked = 0

        def act(self, view):
            self.asked += 1
            return max(view.legal)

    agent, view = Counting(), Game(pass_direction="left").view()
    assert advise(agent, view, only_best=True).cards_to_pass == view.hand[:-4:-1]
    assert agent.asked == 3
