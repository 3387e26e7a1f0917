"""What a run writes of itself."""

import json
import os
import re
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import ROOT
from kafa import __version__
from kafa.agents.nets.policy_file import load_policy
from kafa.envs import Rules
from kafa.train import Recipe, train
from kafa.train import logging as run_log
from kafa.train.folder import RunFolder, read_rows
from kafa.train.plot import draw_curves


def test_a_run_writes_its_config_provenance_metrics_and_curve(train_tiny, tiny, monkeypatch):
    monkeypatch.setattr(run_log, "draw_curves", draw_curves)
    status, out, progress = train_tiny("--rules", "spot", "--minutes", 0.005)
    folder = RunFolder("runs/spot-1")
    assert status == 0
    assert str(folder.policy) in out
    assert "over heuristic" in progress
    assert Recipe.load(folder.config) == Recipe.load(tiny, rules="spot", minutes=0.005)
    assert load_policy(folder.path).rules == Rules.load("spot")
    assert folder.curve.read_bytes().startswith(b"\x89PNG")

    (start,) = read_rows(folder.provenance)
    assert (start["kafa_version"], start["workers"], start["device"]) == (__version__, 1, "cpu")
    assert start["machine"]["processor"]

    last = read_rows(folder.metrics)[-1]
    logged = EventAccumulator(str(folder.tensorboard)).Reload().Scalars("entropy")[-1]
    assert (logged.step, logged.value) == (last["update"], pytest.approx(last["entropy"]))


@pytest.mark.parametrize("goal", [{}, {"episode": "match-hand", "reward": "win"}])
def test_on_update_gets_each_row_and_the_docs_explain_every_field(tmp_path, tiny, goal):
    rows = []
    train(tiny, out=tmp_path, workers=1, on_update=rows.append, **goal)
    assert rows == list(map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines()))
    assert [row["update"] for row in rows] == [1, 2, 3, 4, 5, 6]

    page = (ROOT / "docs" / "training.md").read_text("utf-8").partition("## Metrics")[2]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", page.partition("\n## ")[0], re.MULTILINE))
    logged = {re.sub(r"^(margin_.*)_error$", r"\1", name) for row in rows for name in row}
    assert logged - set(re.findall(r"`(\w+)`", first_cells)) == set()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_log_on_a_full_disk_is_named(train_tiny, monkeypatch):
    open_path = Path.open

    def open_full(path, mode="r", *rest, **options):
        is_full = path.name == "metrics.jsonl" and "a" in mode
        return open_path(Path("/dev/full") if is_full else path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", open_full)
    status, _, error = train_tiny("--out", "run")
    assert status == 2
    assert "Cannot write run/metrics.jsonl. The disk is full. The last good checkpoint" in error
