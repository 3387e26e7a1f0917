"""The actor-critic, what its critic reads, and the belief network's loss."""

import numpy as np
import pytest
import torch

from helpers import cards
from kafa.agents.logits import trial_tables
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.features.beliefs import WITH_QUEEN
from kafa.agents.nets.policy_file import load_policy
from kafa.agents.pretrained import pretrained_path
from kafa.envs import Game, Rules
from kafa.envs.cards import CLUBS, DIAMONDS, HEARTS, SPADES
from kafa.envs.engine.table import PLAYING
from kafa.train.belief_loss import belief_loss, init_belief_net, targets_of
from kafa.train.critic import HIDDEN_FEATURES, ActorCritic, has_fast_bfloat16, hidden_features_of
from own_networks import Small

SMALL = NetworkConfig(suit_width=8, trunk_width=8, card_width=8, critic_width=8)
DEAL = [
    "2C 2S 2D 3C 4C 5C 6C 7C 8C 9C TC JC QC",
    "AC AS AD 3D 4H 5H 6H 7H 8H 9H TH JH QH",
    "KC QS JD 4D 5D 6D 7D 8D 9D TD QD KD 3S",
    "4S 5S 6S 7S 8S 9S TS JS KS 2H 3H KH AH",
]


@pytest.fixture(scope="module")
def tables():
    """The whole table at each move of the first hands of a match."""
    game, generator, seen = Game("maca-kizi", 0, is_match=True), np.random.default_rng(0), []
    for _ in range(192):
        if game.is_hand_over:
            game.next_hand()
        seen.append(game.tables.copy())
        game.move(int(generator.choice(game.view().legal)))
    return np.concatenate(seen, dtype=seen[0].dtype)


@pytest.mark.parametrize("network", ["v1", "v2", Small])
def test_hidden_cards_reach_the_critic_but_not_the_policy(tables, network):
    moved, rows = tables.copy(), np.arange(len(tables))
    left, right = (tables["turn"] + 1) % 4, (tables["turn"] + 3) % 4
    moved["hands"][rows, left] = tables["hands"][rows, right]
    moved["hands"][rows, right] = tables["hands"][rows, left]
    model = ActorCritic(NetworkConfig.of(network)).train()
    (logits, values), (moved_logits, moved_values) = model(tables, rows), model(moved, rows)
    assert torch.equal(logits, moved_logits)
    assert not torch.equal(values, moved_values)


@pytest.mark.parametrize("network", ["v1", "v2"])
@torch.no_grad()
def test_training_hands_are_played_by_the_network_that_learns(tables, network):
    model, rows = ActorCritic(NetworkConfig.of(network)), np.arange(1, len(tables), 2)
    torch.manual_seed(0)
    for weight in model.parameters():
        weight.normal_(std=0.1)
    torch.testing.assert_close(
        model.for_play()(tables, rows), model(tables, rows), atol=1e-3, rtol=1e-4
    )


def test_the_belief_network_learns_from_the_hidden_hands_and_not_from_rewards(tables):
    model, rows = ActorCritic(NetworkConfig.of("v2")), np.flatnonzero(tables["phase"] == PLAYING)
    logits, values = model(tables, rows)
    (logits[:, 0] + values).sum().backward()
    assert all(weight.grad is None for weight in model.belief_net.parameters())

    optimizer, losses = torch.optim.Adam(model.belief_net.parameters(), 3e-3), []
    for _ in range(15):
        optimizer.zero_grad()
        losses.append(belief_loss(model.belief_net, tables, rows))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize("size", [1, 64, 150])
def test_mixed_precision_gives_nearly_the_same_outputs_and_gradients(tables, size, monkeypatch):
    monkeypatch.setattr("kafa.train.critic.has_fast_bfloat16", lambda _device: True)
    rows = np.arange(size)
    results = []
    for mixed_precision in (False, True):
        model = ActorCritic(SMALL, mixed_precision=mixed_precision)
        logits, values = model(tables, rows)
        (logits.log_softmax(1)[:, 0] + values).sum().backward()
        gradient = torch.cat([weight.grad.flatten() for weight in model.parameters()])
        results.append((logits.clamp(min=-100), values, gradient))
    (logits, values, gradient), (rough_logits, rough_values, rough_gradient) = results
    assert not torch.equal(rough_logits, logits)
    torch.testing.assert_close(rough_logits, logits, atol=1e-3, rtol=0)
    torch.testing.assert_close(rough_values, values, atol=1e-2, rtol=0)
    assert (rough_gradient - gradient).norm() < 0.1 * gradient.norm()


def test_mixed_precision_is_ignored_where_it_would_be_slower(tables, monkeypatch):
    monkeypatch.setattr("kafa.train.critic.has_fast_bfloat16", lambda _device: False)
    rows = np.arange(20)
    logits, _ = ActorCritic(SMALL, mixed_precision=True)(tables, rows)
    assert torch.equal(logits, ActorCritic(SMALL)(tables, rows)[0])


@pytest.mark.parametrize("has_it", [True, False])
def test_bfloat16_follows_what_torch_says_of_the_processor(monkeypatch, has_it):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    assert has_fast_bfloat16.__wrapped__(torch.device("cpu")) == has_it


def test_only_a_fresh_belief_network_starts_from_the_hidden_card_model():
    fresh = ActorCritic(NetworkConfig.of("v2")).belief_net
    trained = load_policy(pretrained_path("maca-kizi")).network.belief_net
    for network, is_kept in ((fresh, False), (trained, True)):
        before = network.first_block.weight.clone()
        init_belief_net(network, Rules())
        assert torch.equal(network.first_block.weight, before) == is_kept


def critics_features(game):
    return hidden_features_of(game.tables).view(HIDDEN_FEATURES)[0, :, 0]


def test_the_critics_features_by_rival():
    features = critics_features(Game(deal=DEAL, pass_direction="hold"))
    spades = features[SPADES]  # Seat 0 has the 2; its rivals have A, then Q 3, then K and J to 4.
    assert {name: spades[name].tolist() for name in HIDDEN_FEATURES.names} == {
        "length": [1 / 4, 2 / 4, 9 / 4],
        "has_any": [1, 1, 1],
        "has_two": [0, 1, 1],
        "has_three": [0, 0, 1],
        "others_below_lowest": [12 / 4, 1 / 4, 2 / 4],
        "others_above_highest": [0, 2 / 4, 1 / 4],
        "ours_below_lowest": [1 / 4, 1 / 4, 1 / 4],
        "has_top": [1, 0, 0],
        "has_queen": [0, 1, 0],
        "has_queen_elsewhere": [0, 0, 0],
        "void_with_queen": [0, 0, 0],
    }
    assert features[HEARTS]["void_with_queen"].tolist() == [0, 1, 0]
    assert features[DIAMONDS]["has_queen_elsewhere"].tolist() == [0, 1, 0]
    assert features[CLUBS]["has_any"].tolist() == [1, 1, 0]


def test_the_belief_networks_targets():
    game = Game(deal=DEAL, pass_direction="hold")
    targets = targets_of(game.tables, np.arange(1))[0]
    # Each is the length, or five for more, then the lowest and highest rank, a two being 0.
    assert targets[:, SPADES].tolist() == [[1, 12, 12], [WITH_QUEEN + 2, 1, 10], [5, 2, 11]]
    assert targets[:, HEARTS].tolist() == [[5, 2, 10], [WITH_QUEEN, 0, 0], [4, 0, 12]]


def test_the_critic_counts_a_passed_card_with_its_receiver():
    game = Game(deal=DEAL, pass_direction="right")
    game.move(cards("QC")[0])
    assert critics_features(game)[CLUBS]["length"].tolist() == [1 / 4, 1 / 4, 1 / 4]


@pytest.mark.parametrize(("architecture", "width"), [("v1", 64), ("v2", 80), ("v2", 7)])
def test_rollouts_get_the_critics_values_even_after_an_edit(architecture, width, monkeypatch):
    config = NetworkConfig(architecture=architecture, critic_width=width, suit_width=width)
    model, tables, rows = (
        ActorCritic(config).requires_grad_(False),
        trial_tables(150),
        np.arange(150),
    )
    for weight in model.critic.parameters():
        weight.normal_(0, 0.1)
    assert model.critic.compiled() is not None
    torch.testing.assert_close(
        model.for_play()(tables, rows)[1], model(tables, rows)[1], atol=1e-4, rtol=0
    )

    stock = type(model.critic).forward
    monkeypatch.setattr(type(model.critic), "forward", lambda *given: 2 * stock(*given))
    assert model.critic.compiled() is None
    torch.testing.assert_close(
        model.for_play()(tables, rows)[1], model(tables, rows)[1], atol=1e-4, rtol=0
    )
