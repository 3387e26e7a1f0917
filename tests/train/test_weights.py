"""Starting from a policy, in a network that may be larger, and reviving dead units."""

import dataclasses

import numpy as np
import pytest
import torch

from kafa.agents import PolicyNet
from kafa.agents.logits import trial_info_states
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.policy_file import load_policy
from kafa.agents.pretrained import pretrained_path
from kafa.configs.errors import BadInput
from kafa.train import train
from kafa.train.critic import ActorCritic
from kafa.train.weights import revive_dead_units, start_from
from own_networks import Small

BARELY = {"updates": 1, "tables": 4, "learning_rate": 1e-9, "validation_deals": 2, "workers": 1}
DEAD = -100.0


def started(policy, **keys):
    model = ActorCritic(NetworkConfig.of(policy.network.config.model_dump() | keys))
    start_from(model, policy)
    return model


def outputs(model, size=104):
    logits, values = model(trial_info_states(size), np.arange(size))
    return logits.softmax(1), values


@pytest.mark.parametrize(
    ("edition", "architecture", "wider"),
    [("pretrained", "v2", 9), ("pretrained-v1", "v1", 9), ("pretrained-v1", "v2", 0)],
)
def test_a_larger_model_gives_the_same_logits_and_values(edition, architecture, wider):
    policy = load_policy(pretrained_path("maca-kizi", edition))
    sizes = {key: size + wider for key, size in policy.network.config if key.endswith("_width")}
    model = started(policy, architecture=architecture, **sizes)
    assert model.actor.card_hidden.in_features == policy.network.card_hidden.in_features + wider
    torch.testing.assert_close(outputs(model), outputs(started(policy)), atol=1e-4, rtol=0)
    info_states = trial_info_states(104)
    wanted = policy.network.logits(info_states)
    np.testing.assert_allclose(model.actor.logits(info_states), wanted, atol=1e-3)


def test_a_new_block_changes_little_and_can_learn():
    policy = load_policy(pretrained_path("maca-kizi", "pretrained-v1"))
    model = started(policy, trunk_blocks=policy.network.config.trunk_blocks + 1)
    probabilities, values = outputs(model)
    torch.testing.assert_close((probabilities, values), outputs(started(policy)), atol=0.03, rtol=0)
    values.sum().backward()
    assert (model.actor.trunk_blocks[-1].bias.grad != 0).float().mean() > 0.8


def test_a_damaged_critic_is_refused():
    policy = load_policy(pretrained_path("maca-kizi", "pretrained-v1"))
    critic = dict(policy.critic) | {"value.weight": torch.zeros(1, 3)}
    with pytest.raises(BadInput, match="is damaged"):
        started(dataclasses.replace(policy, critic=critic))


def test_a_run_grows_and_drops_features(tmp_path):
    network = {"card_width": 96, "drop": ["void"]}
    grown = train(out=tmp_path, init="pretrained-v1", grow=True, network=network, **BARELY)
    config = load_policy(grown.policy).network.config
    assert (config.card_width, config.trunk_width, config.drop) == (96, 160, ("void",))


def revive(model):
    probabilities, values = outputs(model, 1_040)
    (probabilities[:, 0] + values).sum().backward()
    activity = torch.cat([weight.grad.abs().flatten() for weight in model.parameters()])
    return revive_dead_units(model, activity, np.random.default_rng(0))


def test_dead_units_are_redrawn_and_live_ones_are_not():
    model = ActorCritic(NetworkConfig())
    actor = model.actor
    for layer in (actor.suit_tower, actor.trunk_blocks[0], actor.trunk_to_cards):
        layer.bias.data[3] = DEAD
    before = actor.suit_tower.weight.clone()
    assert revive(model) >= 2
    assert (actor.suit_tower.weight != before).any(1).nonzero().flatten().tolist() == [3]
    assert min(actor.suit_tower.bias[3], actor.trunk_blocks[0].bias[3]) > 0
    assert actor.trunk_to_cards.bias[3] == DEAD  # It switches a card unit off for one suit.


def test_beside_a_users_module_only_the_critics_units_are_redrawn():
    model = ActorCritic(NetworkConfig.of(Small))
    users, critics = model.actor.module.layers[0], model.critic.hidden
    users.bias.data[3] = critics.bias.data[3] = DEAD
    revive(model)
    assert users.bias[3] == DEAD < 0 < critics.bias[3]


@pytest.mark.parametrize(
    ("keys", "is_revived"), [({}, True), ({"revive_for": 0}, False), ({"tables": 8}, False)]
)
def test_a_run_revives_units_only_when_asked_and_on_enough_evidence(tmp_path, keys, is_revived):
    network = PolicyNet()
    network.suit_tower.bias.data[3] = DEAD
    settings = BARELY | {"tables": 128, "focus": 1.0, "revive_for": 0.5} | keys
    run = train(out=tmp_path, network=network, **settings)
    assert (load_policy(run.policy).network.suit_tower.bias[3] > 0) == is_revived
