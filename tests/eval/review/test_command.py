import json
import signal
from contextlib import contextmanager

import numpy as np
import pytest

from helpers import DATA
from kafa.envs.position import parse_position
from kafa.eval.records.replay import replay_file
from kafa.eval.review import api
from kafa.eval.review.api import ReviewInterrupted, review_record
from kafa.eval.review.results import KINDS

QUICK = ("--deals", 4)


def reviewed(kafa, path, *options):
    status, out, err = kafa("review", path, *QUICK, "--json", "-", *options)
    assert (status, err) == (0, "")
    return json.loads(out)


@pytest.fixture
def two_hands(record, tmp_path):
    (path := tmp_path / "two.jsonl").write_text("\n".join(record.read_text().splitlines()[:2]))
    return path


def test_a_weak_player_s_loss_is_found_and_adds_up(record):
    review = review_record(record, player="RANDOM", deals=12)
    (random,) = review.agents
    assert (random.name, random.hands, random.decisions) == ("random", 8, len(review.decisions))
    assert random.loss_per_hand.value > 4
    assert list(review.mistakes) == [each for each in review.decisions if each.is_mistake]
    assert random.mistakes == len(review.mistakes) > 0
    assert review.hands[0].line == review.mistakes[0].line
    for kind in KINDS:
        total = sum(each.loss_to_pretrained for each in review.decisions if each.kind == kind)
        assert random.loss_by_kind[kind].value == pytest.approx(total / 8)
    parts = sum(part.value for part in random.loss_by_kind.values())
    assert random.loss_per_hand.value == pytest.approx(parts)

    own = np.mean([hand.scores[hand.names.index("random")] for hand in replay_file(record)])
    every = np.mean([sum(hand.scores) for hand in replay_file(record)])
    assert random.margin_per_hand.value == pytest.approx((every - own) / 3 - own)
    assert random.luck_per_hand.value - parts == pytest.approx(random.margin_per_hand.value)


def test_each_decision_is_a_position_and_the_worst_come_first(kafa, two_hands, tmp_path):
    result = reviewed(kafa, two_hands)
    assert [(each["name"], each["hands"]) for each in result["agents"]] == [
        ("pretrained", 6),
        ("random", 2),
    ]
    assert result["agents"][0]["loss_per_hand"] == 0
    losses = [each["loss"] for each in result["decisions"]]
    assert losses == sorted(losses, reverse=True)

    hands = [json.loads(line) for line in two_hands.read_text().splitlines()]
    for each in result["decisions"]:
        hand, position = hands[each["line"] - 1], each["position"]
        assert " ".join([*hand["passes"], hand["plays"]]).split()[each["move"] - 1] == each["card"]
        assert {each["card"], each["best"]} <= set(position["legal"])
        assert parse_position(position).seat == each["seat"]
        assert (each["card"] == each["best"]) == (set(each["cards"]) == set(each["best_cards"]))
        assert each["card"] != each["best"] or each["loss"] == 0
    (path := tmp_path / "worst.json").write_text(json.dumps(result["decisions"][0]["position"]))
    assert kafa("advise", path)[0] == 0


def test_a_mistake_has_the_move_that_the_expert_advises(kafa, two_hands, tmp_path):
    result = json.loads(kafa("review", two_hands, "--player", "random", "--json", "-")[1])
    worst = next(each for each in result["decisions"] if each["mistake"] and each["kind"] != "pass")
    (path := tmp_path / "worst.json").write_text(json.dumps(worst["position"]))
    advice = json.loads(kafa("advise", path, "--agent", "expert", "--json", "-")[1])
    assert advice["card"] == worst["best"]


def test_neither_workers_nor_the_other_players_change_a_result(kafa, two_hands):
    result = reviewed(kafa, two_hands)
    assert reviewed(kafa, two_hands, "--workers", 3) == result
    alone = reviewed(kafa, two_hands, "--player", "random")
    assert alone["agents"] == result["agents"][1:]
    assert alone["decisions"] == [e for e in result["decisions"] if e["player"] == "random"]
    assert reviewed(kafa, two_hands, "--player", "random", "--seed", 1) != alone | {"seed": 1}


def test_the_stored_result_s_fields_are_still_written(kafa, tmp_path):
    hand = json.loads((DATA / "record-v1.jsonl").read_text().splitlines()[3])
    (path := tmp_path / "hands").write_text(json.dumps(hand | {"agents": list("abcd")}) + "\n{")
    ours = json.loads(kafa("review", path, *QUICK, "--player", "a", "--json", "-")[1])
    stored = json.loads((DATA / "review-result-v1.json").read_text())
    assert stored.keys() <= ours.keys()
    assert stored["skipped"] == ours["skipped"]
    for name in ("agents", "decisions"):
        assert len(stored[name]) == len(ours[name])
        assert all(old.keys() <= new.keys() for old in stored[name] for new in ours[name])
    # A hand of a match is judged with the totals that stood before it.
    assert all(each["position"]["totals"] == [26, 24, 62, 17] for each in ours["decisions"])


def test_a_bad_hand_is_reported_and_skipped(kafa, two_hands, tmp_path):
    first, second = two_hands.read_text().splitlines()
    two_hands.write_text("\n".join([first[:-40], second]))
    status, out, err = kafa("review", two_hands, *QUICK, "--json", tmp_path / "out.json")
    result = json.loads((tmp_path / "out.json").read_text())
    assert (status, result["hands"], [each["line"] for each in result["skipped"]]) == (2, 1, [1])
    assert err.count("line 1") == 1
    assert "1 hand, 1 skipped" in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--player", "randon"], "Did you mean 'random'"),
        (["--deals", "1"], "from 2 to"),
        (["--workers", "0"], "from 1 to"),
        (["--report", "two.jsonl"], "another use"),
        (["--rules", "h.toml", "--json", "h.toml"], "another use"),
    ],
)
def test_refusals_come_before_the_work(options, message, kafa, two_hands, monkeypatch):
    monkeypatch.chdir(two_hands.parent)
    monkeypatch.setattr(api, "_review", None)
    status, out, err = kafa("review", two_hands, *options)
    assert (status, out, message in err) == (2, "", True)


def test_ctrl_c_keeps_what_is_finished(kafa, record, two_hands, tmp_path, monkeypatch):
    @contextmanager
    def interrupting():
        yield stop_after_two

    def stop_after_two(finished, _total):
        if finished == 2:
            signal.raise_signal(signal.SIGINT)

    expected = reviewed(kafa, two_hands, "--player", "random")
    monkeypatch.setattr("kafa.cli.review._progress", interrupting)
    outputs = ("--json", tmp_path / "out.json", "--report", tmp_path / "out.html")
    status, _, err = kafa("review", record, *QUICK, "--player", "random", *outputs)
    result = json.loads((tmp_path / "out.json").read_text())
    assert (status, result["complete"], "after 2 hands" in err) == (130, False, True)
    assert (result["agents"], result["decisions"]) == (expected["agents"], expected["decisions"])
    assert "before the review was stopped" in (tmp_path / "out.html").read_text()
    with pytest.raises(ReviewInterrupted) as interruption:
        review_record(record, player="random", deals=2, on_progress=stop_after_two)
    assert len(interruption.value.result.hands) == 2


def test_a_record_as_a_site_keeps_it_gets_the_same_review(kafa, two_hands, tmp_path):
    rows = ["Agents;Pass direction;Passes;Plays"]
    for hand in replay_file(two_hands):
        fields, seats = hand.fields, hand.table["players"]
        plays = (f"{'NESW'[s]}{card}" for s, card in zip(seats, fields.plays.split(), strict=True))
        cells = ["|".join(fields.agents), fields.pass_direction, "/".join(fields.passes)]
        rows.append(";".join([*cells, " ".join(plays)]))
    (path := tmp_path / "log.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    ours, theirs = (reviewed(kafa, each, "--player", "random") for each in (two_hands, path))
    assert theirs["agents"] == ours["agents"]
    assert theirs["decisions"] == [each | {"line": each["line"] + 1} for each in ours["decisions"]]
