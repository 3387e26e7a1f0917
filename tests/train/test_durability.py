"""Runs survive being stopped, killed and damaged, and lose nothing to bad input."""

import errno
import json
import os
import shutil
import signal

import pytest

from helpers import DATA
from kafa.agents.nets.policy_file import load_policy
from kafa.configs.errors import BadInput
from kafa.train import Recipe, ppo, train
from kafa.train import run as supervisor
from kafa.train.folder import RunFolder
from kafa.train.logging import read_metrics
from kafa.train.recipe import earlier_editions
from killed_runs import killed_run


@pytest.fixture
def stored(tmp_path):
    """A copy of a finished run."""
    return shutil.copytree(DATA / "run-v1", tmp_path / "run")


def interrupt_at(monkeypatch, update, number=signal.SIGINT):
    """Sends this process a real signal once the run has made `update` updates."""
    after_update = supervisor.Supervisor.after_update

    def hook(self, *arguments):
        after_update(self, *arguments)
        if self._learner.counts.updates == update - 1:
            signal.raise_signal(number)

    monkeypatch.setattr(supervisor.Supervisor, "after_update", hook)


def policies_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.safetensors")}


@pytest.mark.parametrize(
    ("optimizer", "number"), [("soap", signal.SIGINT), ("adam", signal.SIGTERM)]
)
def test_a_resumed_run_ends_like_an_unbroken_one(tmp_path, tiny, monkeypatch, optimizer, number):
    monkeypatch.setattr(ppo, "LEAST_DECISIONS", 0)
    recipe = Recipe.load(tiny, optimizer=optimizer, revive_for=1.0)
    train(recipe, out=tmp_path / "whole", workers=1)
    interrupt_at(monkeypatch, 3, number)
    stopped = train(recipe, out=tmp_path / "broken", workers=1)
    assert (stopped.updates, stopped.is_finished, stopped.stop_signal) == (3, False, number)

    resumed = train(out=tmp_path / "broken", resume=True, workers=1)
    assert (resumed.updates, resumed.is_finished) == (6, True)
    assert resumed.seconds > stopped.seconds
    assert policies_in(tmp_path / "broken") == policies_in(tmp_path / "whole")


def test_a_run_resumes_after_kill_9_and_leaves_no_worker(tmp_path, tiny):
    folder = killed_run(tiny, tmp_path, workers=2)
    assert train(out=folder.path, resume=True, workers=2).updates == 6
    train(tiny, out=tmp_path / "whole", workers=2)
    assert policies_in(folder.path) == policies_in(tmp_path / "whole")
    updates = [row["update"] for row in read_metrics(folder)]
    assert updates == sorted(set(updates))


def test_a_run_killed_before_its_first_checkpoint_starts_again(tmp_path, tiny):
    RunFolder(tmp_path).write_recipe(Recipe.load(tiny, updates=1))
    assert train(out=tmp_path, resume=True, workers=1).updates == 1


def test_a_damaged_checkpoint_falls_back_with_a_warning(tmp_path, tiny, caplog):
    train(tiny, out=tmp_path, updates=2, workers=1)
    before, newest = policies_in(tmp_path), RunFolder(tmp_path).checkpoints()[0]
    newest.write_bytes(newest.read_bytes()[:-1] + b"?")
    train(out=tmp_path, resume=True, workers=1)
    assert f"{newest} is damaged" in caplog.text
    assert newest.with_suffix(".damaged").exists()
    assert policies_in(tmp_path) == before


def test_a_run_with_no_sound_checkpoint_is_left_alone(stored):
    before = policies_in(stored)
    for checkpoint in RunFolder(stored).checkpoints():
        checkpoint.write_bytes(b"rubbish")
    with pytest.raises(BadInput, match=r"No checkpoint in .* opens"):
        train(out=stored, resume=True)
    assert policies_in(stored) == before


def test_a_run_whose_checkpoints_were_removed_keeps_its_policy(stored):
    before = policies_in(stored)
    shutil.rmtree(stored / "checkpoints")
    with pytest.raises(BadInput, match="has no checkpoints left"):
        train(out=stored, resume=True)
    assert policies_in(stored) == before


def test_resuming_a_finished_run_says_so(stored, kafa):
    status, _, error = kafa("train", "--out", stored, "--resume", "--workers", 1)
    assert status == 0
    assert "already had its 2 updates" in error


def test_a_full_disk_stops_the_run_with_its_checkpoint_intact(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(supervisor, "CHECKPOINT_EVERY_SECONDS", 0)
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
    monkeypatch.setattr(supervisor, "CHECKPOINT_EVERY_SECONDS", 0)
    folder, returns = RunFolder(tmp_path), ppo.lambda_returns

    def spoil(*arguments):
        return returns(*arguments) * (float("nan") if len(folder.checkpoints()) == 3 else 1)

    monkeypatch.setattr(ppo, "lambda_returns", spoil)
    with pytest.raises(BadInput, match="no longer finite"):
        train(tiny, out=tmp_path, workers=1)
    assert folder.checkpoints()[0].name == "update-000000002.safetensors"
    assert load_policy(folder.latest_policy).training["update"] == 2


def test_a_folder_with_a_run_is_not_overwritten(stored, kafa):
    before = policies_in(stored)
    status, _, error = kafa("train", "--out", stored)
    assert status == 2
    assert "already holds a run. Add --resume" in error
    assert policies_in(stored) == before


def test_two_trainers_cannot_share_a_folder(tmp_path, tiny):
    folder = RunFolder(tmp_path)
    folder.write_recipe(tiny)
    with folder.claimed(), pytest.raises(BadInput, match="Another process is training"):
        train(out=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--rules", "classic"], "rules.queen_breaks_hearts (False, not True)"),
        (["--set", "network.card_width=16"], "network.card_width (8, not 16)"),
        (["--seed", "5"], "seed (0, not 5)"),
    ],
)
def test_resuming_with_other_settings_names_the_difference(tmp_path, tiny, kafa, flags, named):
    RunFolder(tmp_path).write_recipe(tiny)
    status, _, error = kafa("train", "--out", tmp_path, "--resume", *flags)
    assert status == 2
    assert f"has other settings: {named}." in error


def test_a_run_of_an_earlier_edition_resumes_under_its_recipes_name(tmp_path):
    (edition,) = earlier_editions("match")
    small = {"out": tmp_path, "workers": 1, "tables": 4, "snapshots": 1, "validation_deals": 2}
    small["init"] = "pretrained-v1"  # That edition's `pretrained`.
    begun = train(edition, updates=1, **small)
    resumed = train("match", updates=2, resume=True, **small)
    assert resumed.recipe.differences(begun.recipe) == ["updates (2, not 1)"]
    with pytest.raises(BadInput, match="has other settings"):
        train("strong", resume=True, **small)


def test_only_a_run_set_in_minutes_is_focused_unasked_and_a_resumed_one_keeps_its_own(tmp_path):
    assert (Recipe.load().focus, Recipe.load(updates=1).focus) == (0.5, 1)
    small = {"out": tmp_path, "workers": 1, "tables": 4, "snapshots": 1, "validation_deals": 2}
    train(updates=1, **small)
    assert train("quick", minutes=1e-6, resume=True, **small).recipe.focus == 1


def test_a_stored_run_of_version_1_resumes_and_can_be_lengthened(stored, kafa):
    status, out, error = kafa(
        "train", "--out", stored, "--resume", "--updates", 4, "--workers", 1, "--json", "-"
    )
    assert status == 0
    assert "length is now 4 updates, not 2 updates" in error
    assert json.loads(out)["updates"] == Recipe.load(stored / "config.toml").updates == 4
    assert [row["update"] for row in read_metrics(RunFolder(stored))] == [1, 2, 3, 4]
