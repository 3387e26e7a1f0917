"""Runs survive being stopped, killed and starved, keep honest time, and come in seeds."""

import errno
import io
import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest
import torch

from helpers import not_on_windows
from kafa.agents import load_agent
from kafa.agents.nets.policy_file import load_policy
from kafa.configs.errors import BadInput
from kafa.train import Recipe, ppo, run, train, train_seeds, validation
from kafa.train.folder import RunFolder, read_rows
from kafa.train.logging import RunLog
from kafa.train.throughput import measure_throughput
from killed_runs import killed_run


def signal_at(update, number=signal.SIGINT):
    """An `on_update` that sends this process a real signal, which stops the run at `update`."""
    return lambda row: row["update"] == update - 1 and signal.raise_signal(number)


@pytest.mark.parametrize(
    ("optimizer", "number"), [("soap", signal.SIGINT), ("adam", signal.SIGTERM)]
)
def test_a_resumed_run_ends_like_an_unbroken_one(
    tmp_path, tiny, monkeypatch, optimizer, number, files_in
):
    monkeypatch.setattr(ppo, "LEAST_DECISIONS", 0)
    recipe = Recipe.load(tiny, optimizer=optimizer, revive_for=1.0)
    train(recipe, out=tmp_path / "whole", workers=1)
    stopped = train(recipe, out=tmp_path / "broken", workers=1, on_update=signal_at(3, number))
    assert (stopped.updates, stopped.is_finished, stopped.stop_signal) == (3, False, number)

    resumed = train(out=tmp_path / "broken", resume=True, workers=1)
    assert (resumed.updates, resumed.is_finished) == (6, True)
    assert resumed.seconds > stopped.seconds
    assert files_in(tmp_path / "broken", "*.safetensors") == files_in(
        tmp_path / "whole", "*.safetensors"
    )


def test_a_run_resumes_after_kill_9_and_leaves_no_worker(tmp_path, tiny, files_in):
    folder = killed_run(tiny, tmp_path, workers=2)
    assert train(out=folder.path, resume=True, workers=2).updates == 6
    train(tiny, out=tmp_path / "whole", workers=2)
    assert files_in(folder.path, "*.safetensors") == files_in(tmp_path / "whole", "*.safetensors")
    updates = [row["update"] for row in read_rows(folder.metrics)]
    assert updates == [1, 2, 3, 4, 5, 6]


def test_evaluating_saving_and_hooks_cost_no_training_time(tmp_path, tiny, monkeypatch):
    now = [0.0]

    def taking(seconds, function):
        def timed(*arguments):
            now[0] += seconds
            return function(*arguments)

        return timed

    monkeypatch.setattr(run, "perf_counter", lambda: now[0])
    monkeypatch.setattr(run, "ppo_update", taking(10, run.ppo_update))
    monkeypatch.setattr(validation, "_margin", taking(100, validation._margin))
    monkeypatch.setattr(RunFolder, "write_checkpoint", taking(100, RunFolder.write_checkpoint))
    result = train(
        tiny, minutes=1, snapshots=8, on_update=taking(100, len), out=tmp_path, workers=1
    )
    assert (result.updates, result.seconds) == (6, 60)


def test_under_updates_no_clock_decides_where_the_curve_has_points(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(validation, "_LEAST_EPISODES_BETWEEN", 3 * 16)
    for seconds in (0.001, 1_000):
        clock, rows = (seconds * tick for tick in range(1_000)), []
        monkeypatch.setattr(run, "perf_counter", clock.__next__)
        out = tmp_path / str(seconds)
        train(tiny, updates=8, snapshots=2, on_update=rows.append, out=out, workers=1)
        hands = [row["hands"] for row in rows if "margin_over_yardstick" in row]
        assert hands == [16 * update for update in (1, 3, 4, 6, 8)]


def test_snapshots_are_policies_that_meet_in_a_tournament(tmp_path, tiny, kafa):
    train(tiny, out=tmp_path, workers=1)
    snapshots = RunFolder(tmp_path).snapshots()
    assert [load_policy(path).training["update"] for path in snapshots] == [6, 4, 2]
    assert snapshots[0].read_bytes() == (tmp_path / "latest.safetensors").read_bytes()
    status, out, _ = kafa("tournament", *snapshots, "--deals", 4, "--workers", 1)
    assert (status, "update-000000004" in out) == (0, True)


def test_a_hook_that_raises_stops_the_run_and_loses_nothing(tmp_path, tiny):
    with pytest.raises(BadInput, match=r"on_update raised ZeroDivisionError.* is intact"):
        train(tiny, out=tmp_path, workers=1, on_update=lambda row: 1 / (row["update"] - 3))
    rows = []
    assert train(out=tmp_path, resume=True, workers=1, on_update=rows.append).is_finished
    assert [row["update"] for row in rows] == [4, 5, 6]


def test_each_seed_is_the_run_that_it_would_be_alone(train_tiny, files_in):
    status, out, _ = train_tiny("--seeds", "3, 1", "--updates", 2, "--out", "base", "--json", "-")
    assert status == 0
    assert [each["recipe"]["seed"] for each in json.loads(out)["runs"]] == [3, 1]
    train_tiny("--seed", 1, "--updates", 2, "--out", "alone")
    alone, one, three = (
        files_in(f, "*.safetensors") for f in ("alone", "base/seed-1", "base/seed-3")
    )
    assert alone == one != three

    before = files_in("base")
    status, _, error = train_tiny("--seeds", "0,1", "--out", "base")
    assert (status, files_in("base")) == (2, before)
    assert "seed-1 already holds a run" in error


def test_stopped_seeds_go_on_with_their_own_recipe(tmp_path, tiny, kafa):
    (stopped,) = train_seeds(
        [0, 1], tiny, out=tmp_path, updates=3, workers=1, on_update=signal_at(2)
    )
    assert (stopped.updates, (tmp_path / "seed-1").exists()) == (2, False)
    assert "add --seeds" in kafa("train", "--resume", "--out", tmp_path)[2]
    assert "holds runs of --seeds" in kafa("train", "--updates", 1, "--out", tmp_path)[2]
    assert kafa("train", "--resume", "--seeds", "0,1", "--out", tmp_path, "--workers", 1)[0] == 0
    first, second = RunFolder(tmp_path).inner_runs()
    assert first.read_recipe().differences(second.read_recipe()) == ["seed (0, not 1)"]
    assert [len(read_rows(each.metrics)) for each in (first, second)] == [3, 3]


def test_a_policy_is_at_home_under_the_other_rules_of_its_recipe(tmp_path, caplog):
    small = {"tables": 8, "validation_deals": 2, "snapshots": 1, "workers": 1, "updates": 1}
    policy = train(other_rules={"omnibus": 0.5}, out=tmp_path, **small).policy
    load_agent(policy, "omnibus")
    assert "was trained under" not in caplog.text
    load_agent(policy, "classic")
    assert "was trained under maca-kizi rules" in caplog.text


def test_a_full_disk_stops_the_run_with_its_checkpoint_intact(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_EVERY_SECONDS", 0)
    folder, fsync = RunFolder(tmp_path), os.fsync

    def fill_up(descriptor):
        if len(folder.checkpoints()) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        with pytest.raises(BadInput, match=r"The disk is full\. The last good checkpoint"):
            train(tiny, out=tmp_path, updates=3, workers=1)
    assert not list(tmp_path.rglob("*.partial"))
    assert train(out=tmp_path, resume=True, workers=1).is_finished


def test_a_loss_that_is_not_finite_is_never_saved(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_EVERY_SECONDS", 0)
    folder, returns = RunFolder(tmp_path), ppo.lambda_returns

    def spoil(*arguments):
        return returns(*arguments) * (float("nan") if len(folder.checkpoints()) == 3 else 1)

    monkeypatch.setattr(ppo, "lambda_returns", spoil)
    with pytest.raises(BadInput, match="no longer finite"):
        train(tiny, out=tmp_path, workers=1)
    assert folder.checkpoints()[0].name == "update-000000002.safetensors"
    assert load_policy(folder.latest_policy).training["update"] == 2


@not_on_windows("SIGHUP")
@pytest.mark.parametrize("number", [errno.EIO, errno.EPIPE], ids=["terminal", "pipe"])
def test_a_hang_up_saves_a_checkpoint_though_nothing_can_be_shown(train_tiny, monkeypatch, number):
    class Gone(io.StringIO):
        def write(self, _text):
            raise OSError(number, os.strerror(number))

    add = RunLog.add

    def hang_up(self, *arguments):
        if self._learner.counts.updates == 2:
            signal.raise_signal(signal.SIGHUP)
            monkeypatch.setattr(sys, "stderr", Gone())
        return add(self, *arguments)

    monkeypatch.setattr(RunLog, "add", hang_up)
    # Under nohup the tests inherit an ignored SIGHUP, which training leaves ignored.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        assert train_tiny("--out", "run")[0] == 128 + signal.SIGHUP
    finally:
        signal.signal(signal.SIGHUP, inherited)
    assert RunFolder("run").checkpoints()[0].stem == "update-000000003"


def test_torchs_lack_of_memory_is_named(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(ppo, "lambda_returns", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(BadInput, match=r"not enough memory\. Lower `tables`"):
        train(tiny, out=tmp_path, workers=1)


def test_a_failing_opponent_is_named_and_its_printing_stays_off_stdout(tmp_path, kafa):
    bot = tmp_path / "bot.py"
    bot.write_text("print('loading')\nclass Bot:\n    def act(self, view): return 1 / 0\n")
    status, out, error = kafa(
        "train", "--vs", f"{bot}:Bot", "--workers", 1, "--out", tmp_path / "r"
    )
    assert (status, out) == (2, "")
    assert "bot.py:Bot' failed. It raised ZeroDivisionError" in error


def test_a_folder_with_a_run_is_not_overwritten(stored, kafa, files_in):
    before = files_in(stored, "*.safetensors")
    status, _, error = kafa("train", "--out", stored)
    assert status == 2
    assert "already holds a run. Add --resume" in error
    assert files_in(stored, "*.safetensors") == before


def test_two_trainers_cannot_share_a_folder(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr("kafa.train.folder._LEASE_SECONDS", 1.0)
    folder = RunFolder(tmp_path)
    folder.write_recipe(tiny)
    with folder.locked(), pytest.raises(BadInput, match="Another process is training"):
        train(out=tmp_path, resume=True)


def test_a_lease_that_a_dead_process_left_on_another_host_runs_out(stored, monkeypatch):
    monkeypatch.setattr("kafa.train.folder._LEASE_SECONDS", 0.5)
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "another-host")
        with RunFolder(stored).locked():
            left = (stored / ".lease").read_bytes()
    assert b"another-host" in left
    (stored / ".lease").write_bytes(left)
    assert train(out=stored, resume=True, updates=3, workers=1).is_finished


@not_on_windows("way to remove a file that is open")
def test_a_trainer_that_has_lost_its_lease_writes_no_more(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr("kafa.train.folder._LEASE_SECONDS", 0.1)

    def lose_it(_row):
        (tmp_path / ".lease").unlink(missing_ok=True)
        time.sleep(0.2)

    with pytest.raises(BadInput, match="has taken over"):
        train(tiny, out=tmp_path, workers=1, on_update=lose_it)
    assert len(RunFolder(tmp_path).checkpoints()) == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        pytest.param(["--out", "~nouser/run"], "no such user", marks=not_on_windows("~user")),
        pytest.param(["--out", "loop/run"], "Cannot use 'loop/run'", marks=not_on_windows("links")),
        pytest.param(["--init", "~nouser/run"], "no such user", marks=not_on_windows("~user")),
        (["--out", "run", "--json", "run/policy.safetensors"], "another use"),
        (["--json", "runs/maca-kizi-1/config.toml"], "another use"),
        (["--seeds", "0,1", "--out", "run", "--json", "run/seed-1/config.toml"], "another use"),
        (["--json", "tiny.toml"], "another use"),
        (["--init", "mine.safetensors", "--json", "mine.safetensors"], "another use"),
        (["--vs", "mine.safetensors@0.5", "--json", "mine.safetensors"], "another use"),
        (["--network", "mine.py:Net", "--json", "mine.py"], "another use"),
        (["--set", "rules=mine.toml", "--json", "mine.toml"], "another use"),
    ],
)
def test_a_bad_path_is_refused_and_changes_nothing(train_tiny, flags, cause):
    if "loop" in cause:
        Path("loop").symlink_to("loop")
    for name in ("mine.safetensors", "mine.py", "mine.toml"):
        Path(name).write_text("queen_points = 20")
    before = sorted(os.listdir())
    status, _, error = train_tiny(*flags)
    assert (status, sorted(os.listdir())) == (2, before)
    assert cause in error


def test_throughput_reports_a_share_of_the_matrix_rate(tmp_path, tiny):
    (tmp_path / "tiny.toml").write_text(tiny.to_toml())
    figures = measure_throughput(0.2, 1, str(tmp_path / "tiny.toml"))
    operations = figures["gflops"] * 1e9 / figures["decisions_per_second"]
    assert 10_000 < operations < 1_000_000
    assert figures["share_of_matmul"] > 0
