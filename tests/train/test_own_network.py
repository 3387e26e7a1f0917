"""A run of a user's network: as an agent, resumed, fine-tuned, and with workers."""

import shutil

import numpy as np
import pytest
import torch

from helpers import DATA, random_views
from kafa.agents import load_agent
from kafa.agents.policy import NetworkAgent
from kafa.configs.errors import BadInput
from kafa.train import Recipe, load_network, train
from kafa.train.folder import RunFolder
from own_networks import Answering, Awkward, Small

STORED = DATA / "module-policy-v1.safetensors"
NET_FILE = """
from pathlib import Path
from own_networks import Small

def Net():
    Path(__file__).with_name("has-run").touch()
    return Small({width})
"""


def assert_same_player(run, network):
    agent, module = load_agent(run), NetworkAgent(load_network(run, network))
    for view in random_views():
        np.testing.assert_allclose(agent.probabilities(view), module.probabilities(view), atol=1e-5)


def test_a_run_plays_without_the_users_code_and_resumes_with_it(tmp_path, tiny, kafa, monkeypatch):
    (tmp_path / "code").mkdir()
    (code := tmp_path / "code" / "net.py").write_text(NET_FILE.format(width=4))
    (tmp_path / "tiny.toml").write_text(Recipe.load(tiny, updates=1).to_toml())
    run, flags = tmp_path / "run", ("--out", tmp_path / "run", "--workers", 1)
    monkeypatch.chdir(tmp_path / "code")
    assert kafa("train", tmp_path / "tiny.toml", "--network", "net.py:Net", *flags)[0] == 0
    monkeypatch.chdir(tmp_path)
    code.with_name("has-run").unlink()
    assert kafa("eval", run, "--vs", run / "latest.safetensors", "--deals", 4)[0] == 0
    status, _, error = kafa("train", "--init", run, "--out", tmp_path / "tuned")
    assert (status, code.with_name("has-run").exists()) == (2, False)
    assert "add --network FILE.py:Net" in error
    assert bytes(tmp_path) not in (run / "policy.safetensors").read_bytes()

    checkpoints = RunFolder(run).checkpoints()
    moved = shutil.move(code, tmp_path / "moved.py")
    (tmp_path / "wider.py").write_text(NET_FILE.format(width=5))
    for network, cause in (
        ((), f"There is no Python file at {code}"),
        (("--network", "wider.py:Net"), "layers.0.weight is of shape (5, 532) in the network"),
    ):
        status, _, error = kafa("train", "--resume", *network, *flags)
        assert (status, RunFolder(run).checkpoints()) == (2, checkpoints)
        assert cause in error
    assert kafa("train", "--resume", "--network", "moved.py:Net", "--updates", 2, *flags)[0] == 0
    assert Recipe.load(run / "config.toml").network.factory == f"{moved}:Net"
    assert_same_player(run, "moved.py:Net")


def test_workers_train_a_class_from_a_notebook_and_keep_the_same_buffers(tmp_path, tiny):
    class Local(Awkward):
        def forward(self, observation):
            is_self_play = not self.training and self.logits.weight.requires_grad
            if is_self_play and torch.distributed.is_initialized():
                note = tmp_path / f"rank-{torch.distributed.get_rank()}"
                note.write_text(str(self.norm.running_mean.tolist()))
            return super().forward(observation)

    run = train(tiny, network=Local, out=tmp_path / "run", updates=2, workers=2).folder
    assert (tmp_path / "rank-0").read_text() == (tmp_path / "rank-1").read_text() != str([0.0] * 8)
    assert_same_player(run, Awkward)
    with pytest.raises(BadInput, match="Give it again: network=Local"):
        train(out=run, resume=True, workers=1)


def test_a_network_that_cannot_reach_workers_is_refused_first(tmp_path, tiny):
    unpicklable = (number for number in range(3))
    with pytest.raises(BadInput, match=r"cannot be copied .* workers=1"):
        train(tiny, network=lambda: unpicklable and Small(), out=tmp_path / "run", workers=2)
    assert not (tmp_path / "run").exists()


def test_one_that_cannot_be_exported_names_the_operator_and_loses_nothing(tmp_path, tiny, caplog):
    network = Answering(lambda logits: logits + logits.detach().cummax(1).values)
    train(tiny, network=network, out=tmp_path, updates=2, workers=1)
    assert caplog.text.count("ONNX has no operator for aten.cummax") == 1
    with pytest.raises(BadInput, match=r"no graph to play .*aten\.cummax"):
        load_agent(tmp_path)
    learnt = load_network(tmp_path, network).layers[0].weight
    assert not learnt.equal(network.layers[0].weight)

    mended = Answering(lambda logits: logits)
    train(out=tmp_path, resume=True, network=mended, workers=1)
    assert_same_player(tmp_path, mended)
    assert load_network(tmp_path, mended).layers[0].weight.equal(learnt)


def test_fine_tuning_takes_the_weights_and_the_critic(tmp_path):
    barely = {"updates": 1, "tables": 4, "learning_rate": 1e-9, "validation_deals": 2, "workers": 1}
    tuned = train(out=tmp_path, init=STORED, network=Small, **barely)
    assert tuned.recipe.network.critic_width == 4
    weights = [load_network(run, Small).state_dict() for run in (tmp_path, STORED)]
    torch.testing.assert_close(*weights)
    with pytest.raises(BadInput, match="has another network"):
        train(out=tmp_path / "other", init="pretrained", network=Small)


def test_a_recipe_finds_the_network_beside_it_and_takes_dotted_settings(tmp_path):
    (tmp_path / "net.py").touch()
    (tmp_path / "mine.toml").write_text('network = "net.py:Net"')
    network = Recipe.load(tmp_path / "mine.toml", network={"critic_width": 8}).network
    assert (network.factory, network.critic_width) == (f"{tmp_path / 'net.py'}:Net", 8)
    assert Recipe.load("strong", network=network.model_dump()).network == network
