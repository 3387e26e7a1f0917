"""An edit to the torch layers alone: what trains is still what plays."""

import numpy as np
import pytest
import torch

from kafa.agents import PolicyNet, load_agent, save_policy
from kafa.agents.logits import logits_by_slot, observations_of, softmax, trial_info_states
from kafa.agents.nets.belief_net import BeliefNetwork
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.features.tensors import InfoTensors
from kafa.agents.nets.policy_file import Policy, pack, unpack
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.train import load_network, train
from kafa.train.critic import ActorCritic

STATES = trial_info_states(104)


def with_tanh(monkeypatch, owner, method):
    stock = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *given: (3 * stock(*given)).tanh())


def logits_of(module):
    with torch.no_grad():
        return logits_by_slot(module(torch.from_numpy(observations_of(STATES))).numpy(), STATES)


@pytest.mark.parametrize("architecture", ["v1", "v2"])
def test_the_quick_copy_is_used_until_a_layer_is_edited(monkeypatch, architecture):
    model = ActorCritic(NetworkConfig(architecture=architecture))
    assert model.actor.compiled() is not None
    with_tanh(monkeypatch, PolicyNet, "_card_units")
    assert model.actor.compiled() is None
    np.testing.assert_array_equal(model.actor.for_play()(STATES), logits_of(model.actor))
    assert model.for_play() is model


def test_an_added_layer_is_noticed():
    network = PolicyNet()
    network.extra = torch.nn.Linear(4, 4)
    assert network.compiled() is None


def test_an_edited_belief_network_gives_the_features(monkeypatch):
    network = load_network("pretrained")
    with_tanh(monkeypatch, BeliefNetwork, "predict")
    assert network.compiled() is None
    info = InfoTensors.from_observation(torch.from_numpy(observations_of(STATES)))
    in_torch = logits_by_slot(network.card_logits(info).detach().numpy(), STATES)
    np.testing.assert_allclose(network.for_play()(STATES), in_torch, atol=1e-3)


@pytest.mark.slow
def test_a_run_with_an_edited_layer_plays_as_it_trained_without_the_edit(monkeypatch, tmp_path):
    with monkeypatch.context() as edit:
        with_tanh(edit, PolicyNet, "_card_units")
        train(out=tmp_path, updates=2, tables=16, workers=1, validation_deals=4, progress=False)
        wanted = softmax(logits_of(load_network(tmp_path)))
    np.testing.assert_allclose(softmax(load_agent(tmp_path).logits(STATES)), wanted, atol=1e-5)
    with pytest.raises(BadInput, match="has changed"):
        load_network(tmp_path)


def test_a_module_with_an_edited_forward_is_not_saved_as_ours(monkeypatch):
    network = load_network("pretrained-v1")
    with_tanh(monkeypatch, PolicyNet, "forward")
    assert Policy.of(network, Rules()).network.config.is_module


def test_a_file_that_other_compiled_layers_saved_is_refused(tmp_path):
    path = tmp_path / "mine.safetensors"
    save_policy(load_network("pretrained-v1"), path)
    tensors, metadata = unpack(path.read_bytes(), path, "kafa-policy", 1)
    path.write_bytes(pack(tensors | {"compiled_logits": tensors["compiled_logits"] / 2}, metadata))
    with pytest.raises(BadInput, match="would not play as it was trained"):
        load_agent(path)
