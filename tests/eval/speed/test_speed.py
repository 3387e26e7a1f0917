"""`kafa bench` is complete and consistent. How fast things are is no matter for a test."""

import json

import pytest

from kafa.eval.speed import measuring as speed
from kafa.eval.speed import subjects as speed_subjects
from kafa.eval.speed.terminal import print_speed

QUICK = ("--rounds", 1, "--seconds", 0.001, "--max-tables", 20, "--threads", 2, "--no-trainer")


def test_the_command_reports_rates_and_their_ratios(kafa, tmp_path):
    pytest.importorskip("pyspiel")
    status, text, _ = kafa("bench", *QUICK, "--json", tmp_path / "speed.json")
    result = json.loads((tmp_path / "speed.json").read_text())
    assert status == 0
    assert [row["tables"] for row in result["batch_sizes"]] == [1, 10, 20]
    assert [row["threads"] for row in result["threads"]] == [1, 2]
    assert result["batch_sizes"][-1]["bytes_per_table"] > 2 * 532 * 4
    baseline = result["openspiel"]["steps_per_cpu_second"]
    for row in result["envs"] + result["batch_sizes"]:
        assert row["ratio"] == pytest.approx(row["steps_per_cpu_second"] / baseline)
        assert f"{row['steps_per_cpu_second']:,.0f}" in text


def test_without_openspiel_there_are_rates_and_a_hint(monkeypatch, capsys):
    monkeypatch.setattr(speed, "find_spec", lambda name: None)
    monkeypatch.setattr(speed, "_time_first_hand", lambda: 0.0)
    result = speed.measure_speed(rounds=1, seconds=0.001, max_tables=1, threads=1)
    assert result["batch_sizes"][0]["ratio"] is None
    print_speed(result)
    assert 'pip install ".[openspiel]"' in capsys.readouterr().out


@pytest.mark.parametrize("subject", [speed_subjects.openspiel_subject, speed_subjects.aec_subject])
def test_both_sides_count_cards_only(subject):
    pytest.importorskip("pyspiel")
    steps = subject(0)(speed_subjects.Stopwatch())
    assert 58 < steps / speed_subjects.RECORDED_HANDS < 64  # Three hands in four have a pass.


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
