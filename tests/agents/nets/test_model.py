"""`PolicyNet` is one network however it is run, and its config reads what recipes give."""

import numpy as np
import pytest
import torch

from helpers import DATA
from kafa.agents import FeatureEncoder, PolicyNet
from kafa.agents.logits import MASKED_LOGIT, by_card, observations_of, trial_info_states
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.features.tensors import InfoTensors
from kafa.agents.nets.policy_file import build_network, load_policy
from kafa.configs.errors import BadInput


def random_network(*config, **keys):
    """Every weight counts, even those that start at zero."""
    network, generator = PolicyNet(*config, **keys), torch.Generator().manual_seed(0)
    for weight in network.requires_grad_(False).parameters():
        weight.normal_(std=0.1, generator=generator)
    return network


@pytest.mark.parametrize("architecture", ["v1", "v2"])
def test_learning_play_and_export_compute_the_same(info_states, architecture):
    network = random_network(architecture, drop=["held[3]", "height", "lead"])
    observation = torch.from_numpy(observations_of(info_states))
    wanted = by_card(network.logits(info_states), info_states, MASKED_LOGIT)
    played = by_card(network.for_play()(info_states), info_states, MASKED_LOGIT)
    exported = network.card_logits(InfoTensors.from_observation(observation)).numpy()
    for found in (
        network(observation),
        played,
        np.where(wanted == MASKED_LOGIT, wanted, exported),
        network(observation.requires_grad_()).detach(),
    ):
        np.testing.assert_allclose(found, wanted, atol=2e-4, equal_nan=False)


@pytest.mark.parametrize(
    "sizes",
    [
        {"trunk_blocks": 0},
        {"suit_width": 80, "trunk_width": 160, "trunk_blocks": 2},
        {"suit_width": 5, "trunk_width": 131, "card_width": 4},
    ],
)
def test_compiled_play_takes_any_sizes_and_does_not_depend_on_the_batch(sizes):
    network, info_states = random_network(**sizes), trial_info_states(150)
    play = network.for_play()
    np.testing.assert_allclose(play(info_states), network.logits(info_states), atol=1e-4)
    singly = [play(info_states[row : row + 1]) for row in range(len(info_states))]
    assert np.array_equal(np.concatenate(singly), play(info_states))


def test_a_dropped_feature_changes_no_shape_and_gets_no_gradient():
    whole, network = random_network(), PolicyNet(drop=["is_queen"])
    network.load_state_dict(whole.state_dict())
    observation = torch.from_numpy(observations_of(trial_info_states(104)))
    assert not torch.equal(network(observation), whole(observation))
    network(observation).logsumexp(1).sum().backward()
    is_unused = ~network.card_input.weight.grad.any(0)
    unused = dict(zip(FeatureEncoder().names["cards"], is_unused.tolist(), strict=True))
    assert (unused["is_queen"], unused["is_spade"]) == (True, False)


def test_dropping_a_card_feature_drops_its_products_with_the_deltas():
    info_states = trial_info_states(104)
    whole, part = (
        random_network("v2", drop=drop).encoder()(info_states).cards for drop in ([], ["height"])
    )
    assert (whole != part).any(0).sum() == 3


@pytest.mark.parametrize("architecture", ["v1", "v2"])
def test_it_takes_an_empty_batch_and_other_precisions(architecture):
    network = random_network(architecture)
    observation = torch.from_numpy(observations_of(trial_info_states(8)))
    assert network(observation[:0]).shape == (0, 52)
    wanted = network(observation).softmax(1)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(
            network(observation).float().softmax(1), wanted, atol=0.02, rtol=0
        )
    torch.testing.assert_close(network.double()(observation).float().softmax(1), wanted)


def test_it_follows_its_weights_to_another_device():
    logits = PolicyNet().to("meta")(torch.zeros(3, 532, device="meta"))
    assert (logits.shape, logits.device.type) == ((3, 52), "meta")


def test_a_stored_v2_policy_still_gives_the_same_logits():
    logits = load_policy(DATA / "v2-policy-v1.safetensors").network.logits(trial_info_states(64))
    wanted = [-25.443, 12.999, 54.169, 65.054, -52.143, 8.077, 9.787, -8.128]
    assert logits[:, 0].reshape(8, 8).sum(0) == pytest.approx(wanted, abs=5e-3)


def test_a_policy_net_given_as_the_network_is_trained_as_our_own():
    assert (
        NetworkConfig.of(PolicyNet) == NetworkConfig.of("kafa.agents:PolicyNet") == NetworkConfig()
    )
    given = random_network(card_width=8, drop=["void"]).requires_grad_()
    config = NetworkConfig.of(given)
    assert (config.architecture, config.card_width, config.drop) == ("v1", 8, ("void",))
    built = build_network(config)
    assert built is not given
    torch.testing.assert_close(built.state_dict(), given.state_dict())


def test_a_policy_net_that_was_changed_is_a_users_module():
    class Subclass(PolicyNet):
        pass

    relayered, hooked = PolicyNet(), PolicyNet()
    relayered.card_hidden = torch.nn.Sequential(relayered.card_hidden, torch.nn.Tanh())
    hooked.card_input.register_forward_hook(lambda _layer, _inputs, output: 2 * output)
    assert all(NetworkConfig.of(it).is_module for it in (Subclass, Subclass(), relayered, hooked))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"drop": ["viod"]}, "Unknown feature 'viod'. The nearest are 'void'"),
        ({"drop": ["belief_voids"]}, "Unknown feature"),
        ({"drop": [3]}, "drop.0 cannot be 3"),
        ({"trunk_widht": 8}, "Did you mean 'trunk_width'"),
        ({"card_width": 2}, "card_width cannot be 2"),
        ({"architecture": "v3"}, "Unknown architecture 'v3'"),
        ({"architecture": "module", "name": "Net", "suit_width": 8}, "Unknown key 'suit_width'"),
    ],
)
def test_a_bad_config_names_its_fault(keys, cause):
    with pytest.raises(BadInput, match=cause):
        build_network(NetworkConfig.of(keys))


EARLIER = NetworkConfig(trunk_width=160, drop=["void"])


@pytest.mark.parametrize(
    ("asked", "grow", "changes"),
    [
        ({}, False, {}),
        ({"architecture": "V2"}, False, {"architecture": "v2"}),
        ({"drop": "held, unseen"}, False, {"drop": ("held", "unseen")}),
        ({"card_width": 96}, True, {"card_width": 96}),
    ],
)
def test_a_run_goes_on_with_the_network_of_its_start(asked, grow, changes):
    config = NetworkConfig.of(asked).continuing(EARLIER, grow=grow, source="old")
    assert config.model_dump() == EARLIER.model_dump() | changes


@pytest.mark.parametrize(
    ("asked", "earlier", "grow", "cause"),
    [
        ({"card_width": 96}, EARLIER, False, r"network.card_width \(64, not 96\)"),
        ({"card_width": 8}, EARLIER, True, r"network.card_width \(64, not 8\)"),
        ("v1", "v2", True, r"network.architecture \('v2', not 'v1'\)"),
        ("net.py:Net", EARLIER, False, r"network.architecture \('v1', not 'module'\)"),
        ({}, "net.py:Net", False, "add --network FILE.py:Net"),
    ],
)
def test_a_run_cannot_go_on_with_another_network(asked, earlier, grow, cause):
    with pytest.raises(BadInput, match=cause):
        NetworkConfig.of(asked).continuing(NetworkConfig.of(earlier), grow=grow, source="old")
