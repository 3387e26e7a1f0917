"""`kafa bench` is complete and consistent. How fast things are is no matter for a test."""

import json

import pytest

from kafa.agents import load_agent
from kafa.eval.speed import measuring as speed
from kafa.eval.speed import subjects
from kafa.eval.speed.subjects import Stopwatch, bytes_per_game, bytes_per_table

QUICK = ("--rounds", 1, "--seconds", 0.001, "--max-tables", 20, "--threads", 2, "--no-trainer")


def test_the_command_reports_rates_and_their_ratios(kafa, tmp_path):
    pytest.importorskip("pyspiel")
    status, text, _ = kafa("bench", *QUICK, "--json", tmp_path / "speed.json")
    result = json.loads((tmp_path / "speed.json").read_text())
    assert status == 0
    assert [row["tables"] for row in result["batch_sizes"]] == [1, 10, 20]
    assert [row["threads"] for row in result["threads"]] == [1, 2]
    assert result["batch_sizes"][-1]["bytes_per_table"] > 2 * 532 * 4
    assert 50e6 < result["warm_eval"]["peak_bytes"] < 2e9
    assert f"{result['warm_eval']['seconds']:.1f} s" in text
    assert {"pretrained.act(view)", "expert.act(view)"} <= {row["name"] for row in result["search"]}
    baseline = result["openspiel"]["steps_per_cpu_second"]
    for row in result["envs"] + result["batch_sizes"]:
        assert row["ratio"] == pytest.approx(row["steps_per_cpu_second"] / baseline)
        assert f"{row['steps_per_cpu_second']:,.0f}" in text
    ours, limit = result["batch_sizes"][-1], result["envs"][-1]
    assert result["share_of_limit"] == pytest.approx(ours["ratio"] / limit["ratio"])
    assert {row["unit"] for row in result["search"]} == {"deals", "steps", "positions", "moves"}
    for row in result["search"]:
        peer = row["peer_per_cpu_second"]
        assert row["ratio"] == (peer and pytest.approx(row["per_cpu_second"] / peer))
        assert f"{row['per_cpu_second']:,.0f}" in text


def test_without_openspiel_there_are_rates_and_a_hint(monkeypatch, capsys):
    monkeypatch.setattr(speed, "find_spec", lambda name: None)
    monkeypatch.setattr(speed, "_time_first_hand", lambda: 0.0)
    monkeypatch.setattr(speed, "measure_short_eval", lambda: {"seconds": 0, "peak_bytes": None})
    result = speed.measure_speed(rounds=1, seconds=0.001, max_tables=1, threads=1)
    assert result["batch_sizes"][0]["ratio"] is None
    speed.print_speed(result)
    assert 'pip install ".[openspiel]"' in capsys.readouterr().out


def test_playouts_count_cards_only():
    steps = subjects.playout_subject(200, load_agent("random"), 0)(Stopwatch())
    assert 60 < steps / 200 < 62


def test_positions_come_from_every_stage_of_a_hand():
    games = subjects.staggered_games(200, load_agent("duck"), 0)
    assert not games.is_over.any()
    assert {len(games.view(index).plays) // 4 for index in range(200)} == set(range(13))


@pytest.mark.parametrize("measure", [bytes_per_table, bytes_per_game])
def test_memory_grows_linearly(measure):
    assert measure(20_000) == pytest.approx(measure(2_000), rel=0.1)


@pytest.mark.parametrize("subject", [subjects.openspiel_subject, subjects.aec_subject])
def test_both_sides_count_cards_only(subject):
    pytest.importorskip("pyspiel")
    steps = subject(0)(Stopwatch())
    assert 58 < steps / subjects.RECORDED_HANDS < 64  # Three hands in four have a pass.


@pytest.mark.parametrize(
    "arguments",
    [
        ("--rounds", 0),
        ("--seconds", "nan"),
        ("--max-tables", 1_000_001),
        ("--threads", 0),
        ("--seed", -1),
        ("--json", "."),
    ],
)
def test_bad_options_are_refused_before_any_work(kafa, arguments):
    status, text, errors = kafa("bench", *arguments)
    assert (status, text) == (2, "")
    assert errors.startswith("Error: ")
