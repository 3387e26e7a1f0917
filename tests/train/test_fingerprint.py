"""Resuming, added seeds and plots know a run's parts by what they do, and not by their names."""

import json
import random
import shutil
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from helpers import DATA
from kafa.agents import PolicyNet, load_agent, save_policy
from kafa.agents.nets import custom
from kafa.configs.errors import BadInput
from kafa.envs import LAYOUT
from kafa.train import load_network, plot_runs, ppo_loss, train, train_seeds
from kafa.train.folder import RunFolder
from own_networks import Small

SIZES = {"suit_width": 8, "trunk_width": 8, "card_width": 8, "critic_width": 8}
TINY = {"tables": 4, "validation_deals": 2, "snapshots": 1, "workers": 1, "updates": 1}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(custom._Tracer, "attachments_of", lambda *_: {})  # Tracing is slow.


def start(out="run", **options):
    return train(out=out, **{"network": SIZES} | TINY | options)


def resume(out="run", **options):
    return train(out=out, resume=True, workers=1, updates=2, **options)


def save_rival(path, seed):
    torch.manual_seed(seed)
    save_policy(PolicyNet(**SIZES), path)


def loss_with(term):
    def my_loss(batch, logits, values):
        return ppo_loss(batch, logits, values) + term(batch, logits, values)

    return my_loss


def squares(weight):
    return loss_with(lambda batch, _, values: weight * batch.mean(values**2))


def net_with(change=lambda logits, _: logits, dropout=0.1):
    class Net(Small):
        def forward(self, observation):
            logits = nn.functional.dropout(super().forward(observation), dropout, self.training)
            return change(logits, observation)

    return Net


class Bot:
    def __init__(self, choose):
        self.choose = choose

    def act(self, view):
        return self.choose(view.legal)


def spot_only(logits, observation):
    return logits * (1 + observation[:, LAYOUT["rules"]][:, 6:7])


def lone_hands_only(logits, observation):
    return logits * (1 + (observation[:, LAYOUT["totals"]] == 0).all(1, keepdim=True))


LATE = loss_with(lambda batch, logits, _: (batch.progress > 0.9) * logits.softmax(1).max())
SPOT = {"other_rules": {"spot": 0.5}}


@pytest.mark.parametrize(
    ("before", "now", "named"),
    [
        ({}, {"loss": squares(5)}, r"loss \(ppo_loss, not my_loss\)"),
        ({"loss": squares(0.01)}, {"loss": squares(0.011)}, "my_loss gives other gradients"),
        ({"loss": squares(0)}, {"loss": LATE}, "my_loss gives other gradients"),
        ({"network": net_with()} | SPOT, {"network": net_with(spot_only)} | SPOT, "Net computes"),
        ({"network": net_with()}, {"network": net_with(lone_hands_only)}, "Net computes"),
        ({"network": net_with()}, {"network": net_with(dropout=0.5)}, "Net computes"),
        ({"opponents": Bot(min)}, {"opponents": Bot(max)}, r"opponent \(<Bot> plays differently"),
        ({"yardstick": Bot(random.choice)}, {"yardstick": Bot(max)}, "yardstick.*<Bot>"),
        ({"opponents": {"duck": 0.5}}, {"opponents": {"duck": 0.4}}, "duck at 0.5 of the tables"),
    ],
)
def test_a_difference_is_named_by_resuming_by_added_seeds_and_by_plots(
    files_in, before, now, named
):
    start("runs/seed-0", **before)
    files = files_in("runs")
    with pytest.raises(BadInput, match=named):
        resume("runs/seed-0", **now)
    with pytest.raises(BadInput, match=named):
        train_seeds([1], out="runs", resume=True, workers=1, **now)
    assert files_in("runs") == files
    start("runs/seed-1", seed=1, **now)
    with pytest.raises(BadInput, match=f"{named}|both called <Bot>"):
        plot_runs("runs")


def test_code_that_is_made_anew_or_draws_random_numbers_is_the_same():
    def code():
        noisy = loss_with(lambda batch, _, values: batch.mean(values * torch.rand_like(values)))
        return {"network": net_with(), "loss": noisy, "opponents": [Bot(random.choice), "random"]}

    train_seeds([0], out="runs", **TINY | code())
    renamed = code() | {"network": type("Renamed", (net_with(),), {})}
    results = train_seeds([0, 1], out="runs", resume=True, **TINY | renamed | {"updates": 2})
    assert [result.updates for result in results] == [2, 2]
    assert len(plot_runs("runs").curves[0].runs) == 2


def test_a_loss_with_a_memory_makes_seeds_of_one_recipe():
    calls = []
    annealed = loss_with(lambda *given: calls.append(1) or given[2].mean() / len(calls))
    train_seeds([0, 1], out="runs", loss=annealed, network=SIZES, **TINY)
    assert (len(calls), len(plot_runs("runs").curves[0].runs)) == (2, 2)


def test_a_loss_that_failed_late_resumes_once_it_is_mended():
    with pytest.raises(BadInput, match="ZeroDivisionError"):
        start(updates=2, loss=loss_with(lambda batch, *_: 0 / (batch.progress < 0.5)))
    assert resume(loss=squares(0)).is_finished


def test_a_run_with_only_its_first_checkpoint_needs_its_loss_and_its_objects():
    start(loss=squares(1), opponents=Bot(min))
    RunFolder("run").checkpoints()[0].unlink()
    with pytest.raises(BadInput, match="<Bot> was given as a Python object"):
        resume(loss=squares(1))
    with pytest.raises(BadInput, match=r"trained with loss=my_loss\. Give that again"):
        resume(opponents=Bot(min))


def test_an_edit_to_our_own_network_is_noticed(monkeypatch):
    start()
    monkeypatch.setattr(torch.Tensor, "relu_", torch.Tensor.tanh)
    with pytest.raises(BadInput, match=r"network \(v1 computes something else"):
        resume()


@pytest.mark.parametrize("role", ["opponents", "yardstick"])
def test_a_replaced_policy_is_refused_and_a_moved_one_is_not(role):
    save_rival("rival.safetensors", 0)
    start(**{role: "rival.safetensors"})
    shutil.move("rival.safetensors", "moved.safetensors")
    save_rival("rival.safetensors", 1)
    with pytest.raises(BadInput, match=r"rival\.safetensors plays differently"):
        resume()
    with pytest.raises(BadInput, match=r"not moved\.safetensors@1"):
        resume(**{role: "moved.safetensors@1"})
    assert resume(**{role: "moved.safetensors"}).is_finished
    assert resume().recipe.yardstick_name == "moved.safetensors"


def test_an_added_seed_starts_from_the_same_policy_unless_it_is_given_another():
    save_rival("start.safetensors", 0)
    train_seeds([0], out="runs", init="start.safetensors", **TINY)
    save_rival("start.safetensors", 1)
    with pytest.raises(BadInput, match=r"start\.safetensors holds another policy"):
        train_seeds([1], out="runs", resume=True, workers=1)
    with pytest.raises(BadInput, match=r"clip \(0\.2, not 0\.3\)"):
        train_seeds([1], out="runs", init="start.safetensors", clip=0.3, **TINY)
    train_seeds([1], out="runs", init="start.safetensors", **TINY)
    assert len(plot_runs("runs").curves[0].runs) == 2


BOT = """
class Bot:
    def act(self, view):
        return view.legal[int(open("choice.txt").read())]
"""


def test_relative_paths_resume_from_any_folder_and_after_a_move(tmp_path, monkeypatch, kafa):
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("bot.py").write_text(BOT)
    Path("choice.txt").write_text("0")
    Path("net_here.py").write_text("from own_networks import Small")
    start("rival")
    start(opponents=["rival", "bot.py"], network="net_here:Small")
    monkeypatch.chdir(tmp_path)
    start("rival", seed=1)
    for updates, project in enumerate(["project", "moved"], start=2):
        Path("project").rename(project)
        del sys.modules["net_here"]
        flags = "--out", f"{project}/run", "--updates", updates, "--workers", 1
        assert kafa("train", "--resume", *flags)[0] == 0
    assert Path.cwd() == tmp_path
    del sys.modules["net_here"]


def test_an_object_trains_as_its_name_does():
    start("named", opponents={"shooter": 0.5}, yardstick="duck")
    start("object", opponents={load_agent("shooter"): 0.5}, yardstick=load_agent("duck"))
    named, given = (load_network(run).state_dict() for run in ("named", "object"))
    torch.testing.assert_close(named, given, atol=0, rtol=0)
    assert len(plot_runs(["named", "object"]).curves) == 2
    with pytest.raises(BadInput, match="An agent is an object with act"):
        start("class", opponents=[Bot])


def test_a_lost_attempts_snapshots_go():
    start(updates=4, snapshots=4)
    RunFolder("run").checkpoints()[0].unlink()
    resume()
    assert [path.stem[-1] for path in RunFolder("run").snapshots()] == ["2", "1"]


def test_a_run_without_a_fingerprint_is_known_by_its_names_until_it_resumes():
    start(loss=squares(1))
    RunFolder("run").fingerprint.unlink()
    with pytest.raises(BadInput, match="trained with loss=my_loss"):
        resume()
    resume(loss=squares(1))
    with pytest.raises(BadInput, match="gives other gradients"):
        resume(loss=squares(2))


def test_a_stored_fingerprint_of_version_1_still_matches():
    run = shutil.copytree(DATA / "run-v1", "run")
    shutil.copy(DATA / "fingerprint-v1.json", RunFolder(run).fingerprint)
    parts = json.loads(RunFolder(run).fingerprint.read_text())["parts"]
    assert {part["role"] for part in parts if part["effects"]} == {"network", "loss", "yardstick"}
    assert resume().is_finished
    assert (
        json.loads(RunFolder(run).fingerprint.read_text())["parts"][0]["checksum"]
        == (parts[0]["checksum"])
    )


@pytest.mark.parametrize(
    ("content", "cause"), [("{", "is damaged"), ('{"format_version": 2}', "format version 2")]
)
def test_a_fingerprint_that_cannot_be_read_is_named(stored, content, cause):
    RunFolder(stored).fingerprint.write_text(content)
    with pytest.raises(BadInput, match=cause):
        resume(stored)
