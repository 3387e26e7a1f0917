"""No output costs an input or another output, and names stay whole in all of them."""

import csv
import io
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from helpers import DATA
from kafa.agents import load_agent
from kafa.configs.errors import BadInput
from kafa.eval import evaluate, run_tournament, to_csv
from kafa.eval.report.terminal import print_result


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "eval run --json run/policy.safetensors",
        "eval run/policy.safetensors@0.5 --csv run/policy.safetensors",
        "eval duck --vs run --record run/policy.safetensors",
        "tournament duck run@1 --report run/policy.safetensors",
        "compare duck random --vs run --json run/policy.safetensors",
        "compare duck bot:Bot --csv bot.py",
    ],
)
def test_an_output_never_replaces_an_agent(kafa, command):
    Path("run").mkdir()
    Path("bot.py").write_text("class Bot:\n    def act(self, view): return view.legal[0]\n")
    shutil.copy(DATA / "policy-v1.safetensors", "run/policy.safetensors")
    *words, output = command.split()
    before = Path(output).read_bytes()
    status, _, error = kafa(*words, output, "--deals", 1)
    assert (status, Path(output).read_bytes()) == (2, before)
    assert f"Cannot write {output}: this command has another use" in error


def test_an_agent_that_is_a_loop_of_links_is_named_as_one(kafa):
    Path("loop").symlink_to("loop")
    status, _, error = kafa("eval", "loop")
    assert (status, "symbolic links" in error) == (2, True)


def test_a_record_never_replaces_an_input_from_python():
    Path("rules.toml").write_text("passing = false")
    with pytest.raises(BadInput, match="another use"):
        evaluate("duck", "duck", "rules.toml", record="rules.toml", deals=1)


def test_an_output_on_a_full_disk_is_named_and_costs_no_other(kafa, monkeypatch):
    failures = iter([OSError(28, "No space left on device")])

    def fail_once(_):
        for failure in failures:
            raise failure

    monkeypatch.setattr(os, "fsync", fail_once)
    files = ["--csv", "result.csv", "--report", "report.html", "--json", "result.json"]
    status, printed, error = kafa("tournament", "duck", "random", "--deals", 5, *files)
    assert (status, error) == (2, "Error: Cannot write result.csv: No space left on device.\n")
    assert "| Rank |" in printed
    assert json.loads(Path("result.json").read_text())["deals"] == 5
    assert sorted(os.listdir()) == ["report.html", "result.json"]


def test_a_dash_prints_the_csv_alone(kafa):
    command = ["eval", "duck", "--deals", 5]
    status, printed, _ = kafa(*command, "--csv", "-", "--json", "result.json")
    assert (status, os.listdir()) == (0, ["result.json"])
    assert [row["agent"] for row in csv.DictReader(io.StringIO(printed))] == ["duck", "heuristic"]
    status, printed, error = kafa(*command, "--csv", "-", "--json", "-")
    assert (status, printed, "Only one of --json and --csv" in error) == (2, "", True)


def field_of(*names):
    return run_tournament(dict.fromkeys(names, load_agent("duck")), deals=2)


def test_a_name_stays_in_its_cell_of_the_csv():
    text = to_csv(field_of("a\r=1+1", "b\n=2", " =3"))
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [row["agent"] for row in rows[:3]] == ["a\r=1+1", "b\n=2", "' =3"]
    assert len(rows) == 3 + 2 * 3


def test_a_name_stays_in_its_cell_of_the_markdown(capsys):
    print_result(field_of("a|b", "c\\|d", "e\rf\x1b[2J"))
    printed = capsys.readouterr().out
    ranking = [line for line in printed.split("\n") if line.startswith("|")][:5]
    assert {line.replace("\\\\", "").replace("\\|", "").count("|") for line in ranking} == {7}
    assert "a\\|b" in printed
    assert "e\\rf\\x1b[2J" in printed
    assert not {"\r", "\x1b"} & set(printed)


@pytest.mark.parametrize(("encoding", "sign"), [("cp1252", "±"), ("ascii", "+/-")])
def test_a_console_that_lacks_a_letter_still_gets_the_table(monkeypatch, encoding, sign):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    print_result(field_of("Ayşe", "Can"))
    print_result(evaluate("duck", "random", deals=2))
    sys.stdout.seek(0)
    printed = sys.stdout.read()
    assert "Ay\\u015fe" in printed
    assert "\\xb1" not in printed
    assert sign in printed
