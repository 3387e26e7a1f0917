"""Matches on disk."""

import json
import os
import shutil

import pytest

from helpers import DATA
from kafa.configs.errors import BadInput
from kafa.play import lobby as lobbies
from kafa.play import saves as saving
from kafa.play.saves import format_match, read_match

SAMPLE = DATA / "match-v1.json"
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
        ({"format_version": 2, "more": 1}, "format version 2"),
        ({"deals": 1}, "hand 1: .* does not hold"),
        ({"deals": -1}, "deals cannot be -1"),
        ({"hands": ["", ""]}, "hand 2: Out of turn"),
        ({"hands": ["1X"]}, "not a card"),
        ({"opponents": ["duck"]}, "opponents"),
        ({"hands": [" " * 2_000_000]}, "too large"),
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


def test_only_the_latest_matches_are_kept_and_other_files_stay(site, saves, monkeypatch):
    monkeypatch.setattr(saving, "MAX_SAVES", 2)
    os.utime(plant(saves), (1, 1))
    os.utime(shutil.copy(SAMPLE, saves / "match-notes.json"), (0, 0))
    second = deal(site)
    deal(site, replaces=second)
    assert not (saves / f"match-{second}.json").exists()
    deal(site, replaces="notes")
    assert (saves / "match-notes.json").exists()
    assert len(site.lobby.saves.table_ids()) == 2
    assert {second, SAMPLE_ID}.isdisjoint(site.lobby.saves.table_ids())


def test_a_table_that_made_room_comes_back(site, monkeypatch):
    monkeypatch.setattr(lobbies, "MAX_TABLES", 1)
    monkeypatch.setattr(lobbies, "IDLE_SECONDS", 0)
    state = site.play_until(deal(site), lambda state: state["step"] == 5)
    deal(site)
    assert site.api.get(f"/tables/{state['id']}").json() == state


def test_play_goes_on_with_one_warning_where_nothing_can_be_saved(site, saves, caplog):
    saves.write_text("A file is in the way.")
    site.play_until(deal(site), lambda state: state["step"] == 5)
    assert caplog.text.count("will not survive a restart") == 1
