"""A user's module as an agent, and the networks that are refused."""

import pickle
import random
import sys

import numpy as np
import pytest
import torch
from torch import nn

from helpers import DATA, random_views
from kafa.agents import load_agent, save_policy
from kafa.agents.module_agent import NetworkAgent
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.policy_file import build_network
from kafa.configs.errors import BadInput
from kafa.train import load_network
from own_networks import Answering, Awkward, Small


def best_card(module, view):
    logits = module(torch.tensor(view.observation())[None])[0]
    return max(view.legal, key=logits.__getitem__)


def test_an_agent_plays_in_eval_mode_and_leaves_the_module_as_it_was():
    module, views = Awkward(), list(random_views())
    module.first.eval()
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    agent = NetworkAgent(module)
    cards = [agent.act(view) for view in views]
    assert (module.norm.training, module.first.training) == (True, False)
    torch.testing.assert_close(module.state_dict(), before)
    assert cards == [best_card(module.eval(), view) for view in views]
    assert np.flatnonzero(agent.probabilities(views[20])).tolist() == sorted(views[20].legal)


def test_an_agent_follows_its_modules_training():
    module, view = Small(), next(view for view in random_views() if len(view.legal) > 1)
    agent = NetworkAgent(module)
    for card in view.legal[:2]:
        module.layers[2].bias.data[card] = 100 + card
        assert agent.act(view) == card
    module.layers[2].bias.data[card] = torch.nan
    with pytest.raises(BadInput, match="not finite"):
        agent.act(view)


def test_an_agent_is_pickled_with_code_that_no_other_process_could_import(tmp_path, monkeypatch):
    (tmp_path / "net.py").write_text("from own_networks import Small\nclass Net(Small): pass")
    module = build_network(NetworkConfig.of(f"{tmp_path / 'net.py'}:Net")).module
    agent, views = NetworkAgent(module, 3, 1.0), list(random_views())
    content = pickle.dumps(agent)
    monkeypatch.delitem(sys.modules, type(module).__module__)
    twin = pickle.loads(content)
    assert [twin.act(view) for view in views] == [agent.act(view) for view in views]


def test_the_stored_policy_of_version_1_plays_as_its_module_does():
    path, views = DATA / "module-policy-v1.safetensors", list(random_views())
    agent, module = load_agent(path), load_network(path, Small)
    assert [agent.act(view) for view in views] == [best_card(module, view) for view in views]


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (
            nn.Linear(532, 13),
            r"float32 of shape \(67, 13\)\. It must return logits of shape \(B, 52\)",
        ),
        (nn.Linear(500, 52), r"On observations of shape \(67, 532\), Linear raised RuntimeError"),
        (Answering(torch.squeeze), r"returned float32 of shape \(52,\)"),
        (Answering(lambda it: (it, it[:, :1])), r"\(67, 1\)\)\. It must .* values of shape \(B,\)"),
        (Answering(lambda it: {"logits": it}), "returned a dict"),
        (Answering(lambda it: it.long()), "returned int64"),
        (Answering(lambda it: it / 0), r"logits that are not finite.*\(B, 52\)"),
        (Answering(lambda it: (it, it[:, 0] * torch.nan)), "values that are not finite"),
        (Answering(lambda it: it.view(7)), r"test_custom\.py, line"),
        (Answering(torch.detach), "no trainable weights that its logits depend on"),
        (Answering(lambda it: it.sigmoid().mul_(2)), "The backward pass of Answering raised"),
        (Small().requires_grad_(False), "Small has no trainable weights"),
        (Answering, r"Calling Answering\(\) raised TypeError"),
        (dict, r"must return a torch\.nn\.Module"),
        ("own_networks:Smal", "Did you mean 'Small'"),
        ("net.py", "Name a network as file.py:Net"),
        ("absent.py:Net", "There is no Python file"),
    ],
)
def test_an_unfit_network_is_refused(network, cause):
    with pytest.raises(BadInput, match=cause):
        build_network(NetworkConfig.of(network))


def test_an_agent_needs_a_module_and_not_its_class():
    with pytest.raises(BadInput, match=r"as in Net\(\)"):
        NetworkAgent(Small)


class Recurrent(Small):
    def __init__(self, gate=1.0):
        super().__init__()
        self.cell, self.hidden = nn.GRUCell(532, 52), None
        self.gate = nn.Parameter(torch.tensor(gate))

    def forward(self, observation):
        fits = self.hidden is not None and len(self.hidden) == len(observation)
        hidden = self.cell(observation, self.hidden if fits else None)
        self.hidden = hidden.detach()
        return super().forward(observation) + self.gate * hidden


@pytest.mark.parametrize(
    "take",
    [
        NetworkAgent,
        lambda module: save_policy(module, "never.safetensors"),
        lambda module: build_network(NetworkConfig.of(module)),
        lambda module: load_network(DATA / "module-policy-v1.safetensors", module),
    ],
    ids=["agent", "save_policy", "train", "load_network"],
)
def test_a_module_with_a_memory_is_refused_wherever_one_is_taken(take, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match=r"keeps state between calls.*already holds the whole hand"):
        take(Recurrent())


def test_a_memory_behind_weights_of_zero_is_refused_before_they_are_trained():
    with pytest.raises(BadInput, match="keeps state between calls"):
        build_network(NetworkConfig.of(Recurrent(gate=0.0)))


def test_an_rnn_that_takes_the_batch_for_a_sequence_is_refused():
    rnn = nn.GRU(52, 52)
    with pytest.raises(BadInput, match="mixes the rows of a batch"):
        NetworkAgent(Answering(lambda logits: rnn(logits)[0]))


def test_caches_and_noise_are_no_memory():
    ones = {}
    for change in (
        lambda logits: logits * ones.setdefault(len(logits), torch.ones_like(logits)),
        lambda logits: logits + torch.randn_like(logits) + random.random(),
    ):
        assert not build_network(NetworkConfig.of(Answering(change))).has_values
