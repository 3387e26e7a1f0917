import json
import re
import socket
import sys

import pytest
from starlette.testclient import TestClient

from kafa.envs.cards import CARD_NAMES, card_name
from kafa.eval.records.replay import replay_file
from kafa.play import lobby as lobbies
from kafa.play.app import STATIC, create_app
from kafa.play.lobby import MAX_TABLES, Lobby

WISH = {"rules": "maca-kizi", "opponents": ["duck", "random", "duck"]}


@pytest.fixture
def lobby():
    return Lobby(["duck"], seed=1, adviser="duck")


def connect(lobby, host="127.0.0.1"):
    return TestClient(create_app(lobby, host), base_url="http://127.0.0.1:8452")


@pytest.fixture
def client(lobby):
    with connect(lobby) as client:
        yield client


def sit(client, **wish):
    return client.post("/api/tables", json=WISH | wish).json()


def send(client, state, action, **body):
    return client.post(f"/api/tables/{state['id']}/{action}", json={"step": state["step"]} | body)


def step(client, state):
    action, body = {
        "pass": ("pass", {"cards": state["hand"][:3]}),
        "play": ("play", {"card": (state["legal"] or [None])[0]}),
        "wait": ("advance", {}),
        "hand_over": ("next-hand", {}),
    }[state["phase"]]
    return send(client, state, action, **body).raise_for_status().json()


def until(client, state, is_reached):
    while not is_reached(state):
        state = step(client, state)
    return state


def refusal(client, state, response):
    """The status and the reason, having checked that the table is as it was."""
    assert client.get(f"/api/tables/{state['id']}").json() == state
    return response.status_code, response.json()["error"]


def test_a_whole_match_never_shows_a_hidden_card(client, lobby, tmp_path):
    state = sit(client, rules="spot")
    match, url = lobby.match(state["id"]), f"/api/tables/{state['id']}"
    while state["phase"] != "match_over":
        state = step(client, state)
        told = json.dumps(state) + (client.get(f"{url}/hint").text if state["legal"] else "")
        hidden = {card_name(card) for hand in match.game.hands[1:] for card in hand}
        assert hidden.isdisjoint(re.findall(r'"(\w\w)"', told))
        assert str(match.game.table["key"]) not in told
        assert match.record.count(b"\n") == len(state["sheet"])
    (tmp_path / "record").write_bytes(client.get(f"{url}/record").content)
    replayed = [hand.scores for hand in replay_file(tmp_path / "record")]
    assert replayed == [row["scores"] for row in state["sheet"]]
    assert refusal(client, state, send(client, state, "next-hand"))[0] == 409


def test_moving_hidden_cards_changes_nothing_that_is_sent(client, lobby):
    state = sit(client)
    url, table = f"/api/tables/{state['id']}", lobby.match(state["id"]).game.table
    hint = client.get(f"{url}/hint").json()
    table["hands"][1:] = table["hands"][[2, 3, 1]]
    table["key"] += 1
    lobby.table(state["id"])._hints.clear()
    assert (client.get(url).json(), client.get(f"{url}/hint").json()) == (state, hint)
    assert len(hint["best"]) == 3
    assert client.get(f"{url}/record").status_code == 409


def test_a_bad_pass_is_refused_whole(client):
    state = sit(client)
    hand = state["hand"]
    stranger = next(name for name in CARD_NAMES if name not in hand)
    for cards, reason in [
        (hand[:2], "three different"),
        (hand[:4], "three different"),
        (hand[:1] * 3, "three different"),
        ([*hand[:2], stranger], "does not hold"),
        ([*hand[:2], 1.5], "not a card"),
    ]:
        status, error = refusal(client, state, send(client, state, "pass", cards=cards))
        assert status == 400
        assert reason in error


def test_illegal_repeated_and_out_of_turn_plays_are_refused(client):
    state = until(client, sit(client), lambda s: 0 < len(s["legal"]) < len(s["hand"]))
    illegal = next(name for name in state["hand"] if name not in state["legal"])
    assert refusal(client, state, send(client, state, "play", card=illegal))[0] == 400
    for action in ("advance", "next-hand"):
        answer = refusal(client, state, send(client, state, action))
        assert answer == (409, "Out of turn: it is your turn to play.")
    later = step(client, state)
    assert "repeated" in refusal(client, later, send(client, state, "play", card=illegal))[1]
    later = until(client, later, lambda s: s["phase"] == "wait")
    assert refusal(client, later, send(client, later, "play", card=later["hand"][0]))[0] == 409
    assert refusal(client, later, client.get(f"/api/tables/{later['id']}/hint"))[0] == 409


@pytest.mark.parametrize(
    ("content", "media_type", "status"),
    [
        (b"{", "application/json", 400),
        (b"\xff", "application/json", 400),
        (b"[]", "application/json", 400),
        (b"[" * 9000, "application/json", 400),
        (b'{"step": false, "cards": []}', "application/json", 400),
        (b'{"step": 0, "cards": ["\\ud800"]}', "application/json", 400),
        (b'{"step": 0, "crds": []}', "application/json", 400),
        (b" " * 20_000, "application/json", 413),
        (b"{}", "text/plain", 415),
    ],
    ids=range(9),
)
def test_malformed_and_oversized_requests_are_refused(client, content, media_type, status):
    state = sit(client)
    url = f"/api/tables/{state['id']}/pass"
    response = client.post(url, content=content, headers={"Content-Type": media_type})
    assert refusal(client, state, response)[0] == status


@pytest.mark.parametrize(
    ("headers", "listening", "status"),
    [
        ({"Host": "localhost:8452", "Origin": "http://localhost:8452"}, "127.0.0.1", 200),
        ({"Host": "[::1]:8452"}, "::1", 200),
        ({"Host": "192.0.2.7:8452"}, "0.0.0.0", 200),
        ({"Host": "192.0.2.7:8452"}, "127.0.0.1", 403),
        ({"Host": "other.example"}, "0.0.0.0", 403),
        ({"Host": "localhost.other.example"}, "127.0.0.1", 403),
        ({"Host": "["}, "127.0.0.1", 403),
        ({"Origin": "http://other.example"}, "127.0.0.1", 403),
        ({"Origin": "http://127.0.0.1:9000"}, "127.0.0.1", 403),
        ({"Origin": "null"}, "127.0.0.1", 403),
        ({"Sec-Fetch-Site": "cross-site"}, "127.0.0.1", 403),
    ],
)
def test_only_our_own_host_and_origin_are_served(lobby, headers, listening, status):
    with connect(lobby, listening) as client:
        assert client.post("/api/tables", json=WISH, headers=headers).status_code == status


@pytest.mark.parametrize(
    "wish",
    [
        {"opponents": ["duck", "duck", "exec:true"]},
        {"opponents": ["duck", "duck", "kafa.agents.baselines:DuckAgent"]},
        {"opponents": ["duck", "duck", "policy.safetensors"]},
        {"rules": "configs/rules/spot.toml"},
    ],
)
def test_the_page_chooses_only_from_the_menu(client, wish):
    assert sit(client, **wish)["error"].startswith("Unknown")


def test_tables_are_limited_and_idle_ones_make_room(client, monkeypatch):
    first, second, *_ = [sit(client) for _ in range(MAX_TABLES)]
    assert first["hand"] != second["hand"]
    assert client.post("/api/tables", json=WISH).status_code == 429
    assert "id" in sit(client, replaces=second["id"])
    assert client.get(f"/api/tables/{second['id']}").status_code == 404
    monkeypatch.setattr(lobbies, "IDLE_SECONDS", 0)
    assert "id" in sit(client)
    assert client.get(f"/api/tables/{first['id']}").status_code == 404


def test_a_failing_agent_changes_nothing_and_gives_no_card_away(tmp_path):
    (tmp_path / "bot.py").write_text(
        "class Bot:\n    def act(self, view):\n        raise ValueError(f'I hold {view.hand}')\n"
    )
    name = f"{tmp_path / 'bot.py'}:Bot"
    with connect(Lobby([name], adviser="duck")) as client:
        state = sit(client, opponents=["duck", "duck", name])
        status, error = refusal(client, state, send(client, state, "pass", cards=state["hand"][:3]))
    assert status == 502
    assert "I hold" not in error


@pytest.mark.parametrize("adviser", ["pretrained", "expert@8"])
def test_a_hint_ranks_every_legal_card(adviser):
    with connect(Lobby(["duck"], seed=2, adviser=adviser)) as client:
        state = until(client, sit(client), lambda s: s["phase"] == "play" and len(s["legal"]) > 2)
        hint = client.get(f"/api/tables/{state['id']}/hint").json()
    shares = [entry["probability"] for entry in hint["ranking"]]
    assert {entry["card"] for entry in hint["ranking"]} == set(state["legal"])
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(1, abs=1e-3)


def test_the_page_loads_nothing_from_the_network(client):
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]
    texts = "".join(path.read_text("utf-8") for path in STATIC.rglob("*.*"))
    assert set(re.findall(r"https?://[^\"']+", texts)) == {"http://www.w3.org/2000/svg"}


def test_a_busy_port_is_named(kafa):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        status, _, err = kafa("play", "--port", port, "--no-browser")
    assert status == 2
    assert f"Port {port} is already in use" in err


def test_a_misspelt_agent_stops_the_command(kafa):
    status, out, err = kafa("play", "duk", "--hints", "duck", "--port", 0, "--no-browser")
    assert (status, out) == (2, "")
    assert "Did you mean 'duck'" in err


def test_a_missing_extra_is_named(kafa, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    status, _, err = kafa("play", "--no-browser")
    assert status == 2
    assert 'pip install ".[play]"' in err
