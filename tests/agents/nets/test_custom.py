"""A user's module as an agent, and the networks that are refused."""

import pickle
import sys

import numpy as np
import pytest
import torch
from torch import nn

from helpers import DATA, random_views
from kafa.agents import load_agent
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
