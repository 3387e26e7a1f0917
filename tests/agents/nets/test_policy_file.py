"""Saving and loading policies, old ones and damaged ones included."""

import json
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

from helpers import DATA, random_views
from kafa.agents import PolicyNet, load_agent, save_policy
from kafa.agents.nets.policy_file import load_policy, pack, unpack
from kafa.agents.nets.policy_format import FORMAT
from kafa.agents.policy import PolicyAgent
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.envs.position import parse_position
from own_networks import Answering, Small

STORED = DATA / "run-v1" / "policy.safetensors"


@pytest.mark.parametrize("make", [lambda: PolicyNet(drop=["void"]), Small], ids=["ours", "users"])
def test_a_saved_module_is_an_agent_that_plays_as_it_does(tmp_path, make):
    torch.manual_seed(0)
    module = make()
    for weight in module.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    save_policy(module, tmp_path / "mine.safetensors", rules="spot")
    assert module.training
    assert all(weight.requires_grad for weight in module.parameters())

    agent = load_agent(tmp_path / "mine.safetensors", "spot")
    assert agent.policy.rules == Rules.load("spot")
    assert agent.policy.has_graph != isinstance(module, PolicyNet)
    for view in random_views("spot"):
        legal, logits = sorted(view.legal), module(torch.tensor(view.observation())[None])
        wanted = logits[0, legal].softmax(0).detach()
        np.testing.assert_allclose(agent.probabilities(view)[legal], wanted, atol=1e-5)


def broken():
    network = PolicyNet()
    network.card_logit.weight.data[0, 0] = torch.nan
    return network


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: PolicyNet, r"takes a torch module, as in Net\(\)"),
        (lambda: torch.nn.Linear(532, 13), r"must return logits of shape \(B, 52\)"),
        (lambda: Answering(lambda it: it if it.sum() > 0 else -it), "branches in Python"),
        (broken, "not finite"),
    ],
)
def test_a_module_that_would_not_play_is_refused_and_the_old_file_stays(tmp_path, make, cause):
    (tmp_path / "mine.safetensors").write_text("earlier")
    with pytest.raises(BadInput, match=cause):
        save_policy(make(), tmp_path / "mine.safetensors")
    assert (tmp_path / "mine.safetensors").read_text() == "earlier"


def test_a_stored_policy_of_version_1_still_gives_its_probabilities():
    stored = json.loads((DATA / "policy-v1-probabilities.json").read_text())
    agent = load_agent(DATA / "policy-v1.safetensors")
    for case in stored:
        view = parse_position(case["position"])
        probabilities = agent.probabilities(view)[list(view.legal)]
        assert probabilities == pytest.approx(case["probabilities"], abs=1e-5)


def test_saving_a_loaded_policy_gives_the_same_tensors_and_steady_bytes(tmp_path):
    policy = load_policy(STORED)
    for name in ("first", "second"):
        policy.save(tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    again = load_policy(tmp_path / "first")
    torch.testing.assert_close(again.network.state_dict(), policy.network.state_dict())
    torch.testing.assert_close(again.critic, policy.critic)
    assert (again.rules, again.training) == (policy.rules, policy.training)


def test_loading_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    load_policy(STORED)
    assert torch.equal(torch.get_rng_state(), before)


def repacked(tensors=None, **metadata):
    stored_tensors, stored_metadata = unpack(STORED.read_bytes(), STORED, FORMAT, 1)
    return pack(stored_tensors | (tensors or {}), stored_metadata | metadata)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "is damaged, or is not a safetensors policy"),
        (lambda: STORED.read_bytes()[:-100], "is damaged, or is not a safetensors policy"),
        (lambda: pickle.dumps({"weights": 1}), "is damaged, or is not a safetensors policy"),
        (lambda: STORED.read_bytes()[:-2] + b"??", "do not match their checksum"),
        (lambda: safetensors.torch.save({"w": torch.zeros(1)}), "but not a kafa policy"),
        (lambda: repacked(format_version="2"), "format version '2'; this kafa reads 1"),
        (lambda: repacked(env_version="hearts_v9"), "was trained on 'hearts_v9'"),
        (lambda: repacked(network='{"architecture": "v9"}'), "Unknown architecture 'v9'"),
        (lambda: repacked(features="[]"), "the names of its features cannot be read"),
        (
            lambda: repacked(features='{"cards": {"luck": 1}}'),
            "'cards.luck', which this kafa lacks",
        ),
        (lambda: repacked(features='{"cards": {"height": 1}}'), "do not fit its network shape"),
        (lambda: repacked(rules="{"), "rules or network shape cannot be read"),
        (lambda: repacked(network='{"card_width": 12}'), "do not fit its network shape"),
        (lambda: repacked(network='{"trunk_width": 1000000}'), "trunk_width cannot be"),
        (lambda: repacked({"actor.card_logit.weight": torch.full((1, 8), torch.nan)}), "finite"),
    ],
)
def test_a_bad_policy_file_names_its_fault(tmp_path, content, message):
    (tmp_path / "bad.safetensors").write_bytes(content())
    with pytest.raises(BadInput, match=message):
        PolicyAgent.load(tmp_path / "bad.safetensors")
