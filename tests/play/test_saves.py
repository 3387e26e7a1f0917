"""Matches on disk."""

import json
import os
import shutil

import pytest
from starlette.testclient import TestClient

from helpers import DATA
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.play import lobby as lobbies
from kafa.play.app import create_app
from kafa.play.saves import format_match, read_match

SAMPLE = DATA / "match-v1.json"
HOUSE_SAMPLE = DATA / "match-v2.json"
HINTED_SAMPLE = DATA / "match-v3.json"
HOUSE_RULES = Rules(
    pass_cycle=["across", "hold"], moon="choose", reset_totals={100: 50}, tie_break=True
)
SAMPLE_ID = "a" * 22


def deal(site, **wish):
    return site.deal(rules="spot", opponents=["random", "duck", "heuristic"], **wish)["id"]


def plant(saves, **changes):
    saves.mkdir(exist_ok=True)
    path = saves / f"match-{SAMPLE_ID}.json"
    path.write_text(json.dumps(json.loads(SAMPLE.read_text()) | changes))
    return path


def test_restarts_change_nothing_in_a_match(site, saves):
    def is_in_second_hand(state):
        return state["hand_number"] == 1 and state["cards_played"] == 9

    table = deal(site)
    for step in (0, 1, 7, 53, 54):
        state = site.play_until(table, lambda state, step=step: state["step"] == step)
        site.start()
        assert site.api.get(f"/tables/{table}").json() == state
    ends = [site.play_until(table, is_in_second_hand) | {"id": ""}]
    ends.append(site.play_until(twin := deal(site), is_in_second_hand) | {"id": ""})
    assert ends[0] == ends[1]
    assert len({site.api.get(f"/tables/{each}/record").text for each in (table, twin)}) == 1
    assert saves.stat().st_mode & 0o077 == 0


def test_the_first_format_still_opens():
    match = read_match(SAMPLE)
    assert (match.step, match.phase, match.game.totals) == (63, "play", [25, 78, 26, 0])
    assert match.opponents == ["random", "duck", "heuristic"]
    assert json.loads(format_match(match))["hands"] == json.loads(SAMPLE.read_text())["hands"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 4, "more": 1}, "format version 4"),
        ({"deals": 1}, "hand 1: .* does not hold"),
        ({"deals": -1}, "deals cannot be -1"),
        ({"hands": ["", ""]}, "hand 2: Out of turn"),
        ({"hands": ["1X"]}, "not a card"),
        ({"hints": {"1": "QS"}}, "hints"),
        ({"hints": {"1.0": "QX"}}, "hint 1.0: .*not a card"),
        ({"opponents": ["duck"]}, "opponents"),
        ({"hands": [" " * 4_000_000]}, "too large"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(saves, changes, cause):
    with pytest.raises(BadInput, match=cause):
        read_match(plant(saves, **changes))


def test_the_page_is_not_told_what_is_in_a_damaged_file_and_the_file_stays(site, saves, caplog):
    first_card = json.loads(SAMPLE.read_text())["hands"][0][:2]
    path = plant(saves, hands=[first_card])
    answer = site.api.get(f"/tables/{SAMPLE_ID}")
    assert (answer.status_code, path.exists()) == (422, True)
    assert "hand 1" not in answer.text
    assert "hand 1: The pass is not complete" in caplog.text


def test_a_saved_name_loads_only_an_agent_on_offer(site, saves, tmp_path):
    (tmp_path / "bot.py").write_text(
        "from kafa.agents.baselines import DuckAgent\n"
        f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
    )
    name = f"{tmp_path / 'bot.py'}:DuckAgent"
    plant(saves, opponents=["duck", name, "duck"])
    step = site.play_until(SAMPLE_ID, lambda state: state["phase"] == "wait")["step"]
    url = f"/tables/{SAMPLE_ID}"
    assert site.api.post(f"{url}/advance", json={"step": step}).status_code == 424
    assert site.api.get(f"{url}/record").status_code == 200
    assert not (tmp_path / "ran").exists()
    site.start([name])
    assert site.api.post(f"{url}/advance", json={"step": step}).status_code == 200


def test_house_rules_are_saved():
    match = read_match(HOUSE_SAMPLE)
    assert match.rules == HOUSE_RULES
    assert [row.pass_direction for row in match.sheet] == ["across", "hold"]
    assert json.loads(format_match(match))["hands"] == json.loads(HOUSE_SAMPLE.read_text())["hands"]


def test_hints_are_saved():
    match = read_match(HINTED_SAMPLE)
    assert [(place, len(cards)) for place, cards in match.hints.items()] == [
        ((1, 0), 3),
        ((1, 1), 1),
    ]
    assert format_match(match) == HINTED_SAMPLE.read_text()


@pytest.mark.parametrize("sample", [SAMPLE, HOUSE_SAMPLE], ids=["v1", "v2"])
def test_a_match_that_lacks_a_rule_is_refused(saves, sample):
    saved = json.loads(sample.read_text())
    for key in saved["rules"]:
        rules = {name: value for name, value in saved["rules"].items() if name != key}
        with pytest.raises(BadInput, match=f"rules.{key} is missing"):
            read_match(plant(saves, **saved | {"rules": rules}))


def test_a_stale_server_never_rolls_a_match_back(site, other_site, saves):
    stale = site.play_until(table := deal(site), lambda state: state["phase"] == "play")
    newer = other_site.play_until(table, lambda state: state["hand_number"] == 1)
    saved = (saves / f"match-{table}.json").read_text()
    move = {"step": stale["step"], "card": stale["legal"][0]}
    assert site.api.post(f"/tables/{table}/play", json=move).status_code == 409
    assert (saves / f"match-{table}.json").read_text() == saved
    assert site.api.get(f"/tables/{table}").json() == newer

    latest = site.play_until(table, lambda state: state["phase"] == "play")
    assert other_site.api.get(f"/tables/{table}").json() == latest
    other_site.api.delete(f"/tables/{table}")
    assert site.api.get(f"/tables/{table}").status_code == 404


def test_no_number_of_new_matches_deletes_an_old_one(site, saves):
    for number in range(120):
        os.utime(shutil.copy(SAMPLE, plant(saves).with_stem(f"match-{number:022}")), (1, number))
    first = deal(site)
    second = deal(site, replaces=first)
    listed = site.api.get("/tables").json()
    assert [each["id"] for each in listed["matches"][:4]] == [
        second,
        first,
        SAMPLE_ID,
        f"{119:022}",
    ]
    assert len(listed["matches"]) + listed["more"] == 123
    last = site.api.get("/tables?skip=120").json()
    assert (last["matches"][-1]["totals"], last["more"]) == ([25, 78, 26, 0], 0)


def test_a_damaged_match_is_listed_and_can_be_deleted_but_no_other_file(site, saves):
    path = plant(saves, hands=["1X"])
    shutil.copy(SAMPLE, saves / "match-notes.json")
    (listed,) = site.api.get("/tables").json()["matches"]
    assert (listed["id"], listed["phase"]) == (SAMPLE_ID, "unreadable")
    for name in (SAMPLE_ID, "notes"):
        site.api.delete(f"/tables/{name}")
    assert (path.exists(), (saves / "match-notes.json").exists()) == (False, True)


def test_a_guest_on_the_network_is_shown_only_the_matches_that_it_knows(site):
    _, known = deal(site), deal(site)
    app = create_app(site.lobby, "0.0.0.0")
    for address, count in [("192.0.2.7", 1), ("127.0.0.1", 2)]:
        client = TestClient(app, base_url="http://127.0.0.1", client=(address, 1))
        assert len(client.get(f"/api/tables?known={known}").json()["matches"]) == count


def test_a_match_outlives_its_folder(site, saves):
    table = deal(site)
    shutil.rmtree(saves)
    state = site.play_until(table, lambda state: state["step"] == 2)
    assert read_match(saves / f"match-{table}.json").step == state["step"]


def test_a_table_that_made_room_comes_back(site, monkeypatch):
    monkeypatch.setattr(lobbies, "MAX_TABLES", 1)
    monkeypatch.setattr(lobbies, "IDLE_SECONDS", 0)
    state = site.play_until(deal(site), lambda state: state["step"] == 5)
    deal(site)
    assert site.api.get(f"/tables/{state['id']}").json() == state


def test_play_goes_on_with_one_warning_where_nothing_can_be_saved(site, saves, caplog):
    saves.write_text("A file is in the way.")
    state = site.play_until(deal(site), lambda state: state["step"] == 5)
    assert caplog.text.count("will not survive a restart") == 1
    deal(site, replaces=state["id"])
    assert state["id"] in site.api.get("/tables").text
    assert site.api.get(f"/tables/{state['id']}").json() == state


@pytest.mark.parametrize("retry", ["state", "stop"])
def test_moves_made_while_the_folder_was_away_are_saved_once_it_is_back(site, saves, retry):
    table = deal(site)
    away = saves.rename(saves.with_name("away"))
    saves.write_text("A file is in the way.")
    assert not site.play_until(table, lambda state: state["step"] == 5)["is_saved"]
    saves.unlink()
    away.rename(saves)
    assert site.api.get("/tables").json()["matches"][0]["saved_at"] is None
    if retry == "state":
        assert site.api.get(f"/tables/{table}").json()["is_saved"]
    else:
        site.stop()
    assert read_match(saves / f"match-{table}.json").step == 5
