"""Recipes, what a run writes, fine-tuning, and several ranks."""

import json
import socket
import subprocess
import sys

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from kafa.agents.nets.policy_file import load_policy
from kafa.configs.errors import BadInput
from kafa.configs.settings import RECIPES, preset_names
from kafa.envs import Rules
from kafa.train import Recipe, train
from kafa.train import logging as metrics
from kafa.train.folder import RunFolder
from kafa.train.logging import draw_curve, read_metrics
from kafa.train.throughput import measure_throughput


@pytest.mark.parametrize("name", preset_names(RECIPES))
def test_every_built_in_recipe_loads_and_survives_being_stored(tmp_path, name):
    recipe = Recipe.load(name)
    (tmp_path / "config.toml").write_text(recipe.to_toml())
    assert Recipe.load(tmp_path / "config.toml").differences(recipe) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_recipe_reads_as_people_save_it(tmp_path, encoding):
    lines = ["", "Minutes = 2", "", 'Rules = "Spot"', 'reward = "WIN"', "[Network]", "Card_Width=8"]
    text = "\r\n".join(lines)
    (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
    expected = Recipe.load(minutes=2, rules="spot", reward="win", network={"card_width": 8})
    assert Recipe.load(tmp_path / "mine.toml").differences(expected) == []


def test_a_recipe_finds_the_rules_file_beside_it(tmp_path):
    (tmp_path / "house.toml").write_text("queen_points = 20")
    (tmp_path / "mine.toml").write_text('rules = "house.toml"')
    assert Recipe.load(tmp_path / "mine.toml").rules.queen_points == 20


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("lerning_rate = 0.1", [], "Unknown key 'lerning_rate'. Did you mean 'learning_rate'?"),
        ("[network]\ncard_with = 8", [], "Did you mean 'card_width'?"),
        ("format_version = 9", [], "has format version 9"),
        ("", [], "holds no settings"),
        ("minutes = ", [], "is not valid TOML"),
        ("[opponents]\nduck = 0.7\nrandom = 0.7", [], "shares add up to 1.4"),
        ("seed = 1", ["--rules", "spott"], "Did you mean 'spot'?"),
        ("seed = 1", ["--opponents", "hueristic"], "Did you mean 'heuristic'?"),
        ("seed = 1", ["--minutes", "0"], "minutes cannot be 0.0"),
        ("seed = 1", ["--minutes", "nan"], "minutes cannot be nan"),
        ("seed = 1", ["--seed", "-1"], "seed cannot be -1"),
        ("seed = 1", ["--set", "entropie=0.1"], "Did you mean 'entropy'?"),
        ("seed = 1", ["--set", "entropy"], "KEY=VALUE"),
        ("yardstick = 'past'", [], "only an opponent"),
        ("seed = 1", ["--workers", "0"], "workers is a whole number from 1"),
        ("seed = 1", ["--device", "gpu"], "Unknown device 'gpu'"),
        ("seed = 1", ["--init", "missing.safetensors"], "Cannot read the policy"),
        ("seed = 1", ["--resume"], "holds no run to resume"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(tmp_path, kafa, content, flags, message):
    (tmp_path / "mine.toml").write_text(content)
    status, _, error = kafa("train", tmp_path / "mine.toml", "--out", tmp_path / "run", *flags)
    assert status == 2
    assert message in error
    assert not (tmp_path / "run").exists()


def test_a_run_writes_its_config_metrics_logs_and_curve(tmp_path, tiny, kafa, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(metrics, "draw_curve", draw_curve)
    (tmp_path / "tiny.toml").write_text(tiny.to_toml())
    status, out, progress = kafa(
        "train", "tiny.toml", "--rules", "spot", "--minutes", 0.005, "--workers", 1
    )
    folder = RunFolder("runs/spot-1")
    assert status == 0
    assert str(folder.policy) in out
    assert "over heuristic" in progress
    assert Recipe.load(folder.config) == Recipe.load(tiny, rules="spot", minutes=0.005)
    assert load_policy(folder.path).rules == Rules.load("spot")
    last = read_metrics(folder)[-1]
    assert {"approximate_kl", "explained_variance", "margin_over_yardstick"} <= set(last)
    assert folder.curve.read_bytes().startswith(b"\x89PNG")
    logged = EventAccumulator(str(folder.tensorboard)).Reload().Scalars("entropy")[-1]
    assert (logged.step, logged.value) == (last["update"], pytest.approx(last["entropy"]))


def test_fine_tuning_starts_from_the_policy_and_takes_its_shape(tmp_path, tiny):
    first = load_policy(train(tiny, out=tmp_path / "first", updates=1, workers=1).policy)
    barely = {"updates": 1, "tables": 4, "learning_rate": 1e-9, "validation_deals": 2, "workers": 1}
    tuned = train(out=tmp_path / "tuned", init=first.path, rules="omnibus", **barely)
    policy = load_policy(tuned.policy)
    assert policy.rules.jack_points == -10
    torch.testing.assert_close(policy.network.state_dict(), first.network.state_dict())
    torch.testing.assert_close(policy.critic, first.critic)
    with pytest.raises(BadInput, match=r"another network: .*card_width \(8, not 12\)"):
        train(tiny, out=tmp_path / "other", init=first.path, network={"card_width": 12})


def test_fine_tuning_keeps_the_policys_rules_unless_told_otherwise(tmp_path, tiny):
    first = train(tiny, out=tmp_path / "first", rules="spot", updates=1, workers=1)
    tuned = train(tiny, out=tmp_path / "tuned", init=first.policy, updates=1, workers=1)
    assert tuned.recipe.rules.name == "spot"


def test_dotted_settings_change_one_field_of_the_recipe_and_flags(tmp_path, tiny, kafa):
    (tmp_path / "tiny.toml").write_text(tiny.to_toml())
    flags = ["--rules", "spot", "--set", "rules.jack_points=-10", "--set", "opponents.duck=0.1"]
    flags += ["--updates", 1, "--workers", 1, "--out", tmp_path / "run"]
    assert kafa("train", tmp_path / "tiny.toml", *flags)[0] == 0
    recipe = Recipe.load(tmp_path / "run" / "config.toml")
    assert recipe.rules == Rules.load("spot", jack_points=-10)
    assert recipe.opponents == {"past": 0.3, "shooter": 0.2, "duck": 0.1}


def test_a_run_without_self_play_is_rated_against_its_opponent():
    assert Recipe.load("exploit", opponents=["past", "duck"]).yardstick_name == "duck"
    assert Recipe.load(opponents={"duck": 0.5}).yardstick_name == "heuristic"


def test_a_failing_opponent_is_named_and_its_printing_stays_off_stdout(tmp_path, kafa):
    bot = tmp_path / "bot.py"
    bot.write_text("print('loading')\nclass Bot:\n    def act(self, view): return 1 / 0\n")
    status, out, error = kafa(
        "train", "--vs", f"{bot}:Bot", "--workers", 1, "--out", tmp_path / "r"
    )
    assert (status, out) == (2, "")
    assert "bot.py:Bot' failed. It raised ZeroDivisionError" in error


RANK_SCRIPT = """
import hashlib, json, os, signal
from kafa.train import logging as metrics, run as loop
from kafa.train import train

def update_and_report(learner, agents, team, update=loop.update):
    metrics = update(learner, agents, team)
    weights = hashlib.sha256(learner.weights.numpy().tobytes()).hexdigest()
    with open(f"rank-{os.environ['RANK']}.json", "w") as file:
        json.dump({"weights": weights, "entropy": metrics["entropy"], "size": team.size}, file)
    if learner.counts.updates == 12 and not team.is_leader:
        signal.raise_signal(signal.SIGTERM)
    return metrics

loop.update, metrics.draw_curve = update_and_report, lambda *_: b""
train(out="run", updates=24, tables=128, minibatch=512, yardstick="random", snapshots=2)
"""


def test_torchrun_ranks_keep_the_same_weights_learn_and_stop_together(tmp_path):
    (tmp_path / "rank.py").write_text(RANK_SCRIPT)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    subprocess.run([*torchrun, *address, "rank.py"], cwd=tmp_path, check=True, timeout=300)
    first, second = (json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1))
    assert first["size"] == 2
    assert first["weights"] == second["weights"]
    assert first["entropy"] != second["entropy"]
    assert RunFolder(tmp_path / "run").checkpoints()[0].stem == "update-000000012"
    assert read_metrics(RunFolder(tmp_path / "run"))[-1]["margin_over_yardstick"] > 4


def test_throughput_reports_a_share_of_the_matrix_rate(tmp_path, tiny):
    (tmp_path / "tiny.toml").write_text(tiny.to_toml())
    figures = measure_throughput(0.2, 1, str(tmp_path / "tiny.toml"))
    operations = figures["gflops"] * 1e9 / figures["decisions_per_second"]
    assert 10_000 < operations < 1_000_000
    assert figures["share_of_matmul"] == figures["gflops"] / figures["matmul_gflops"]
