"""The parts of an update, and that together they learn."""

import numpy as np
import pytest
import torch

from kafa.agents import load_agent
from kafa.agents.nets.shape import choose_shape
from kafa.envs import Rules
from kafa.envs.engine.table import HAND_OVER, PLAYING, new_tables
from kafa.eval.arena import measure_margin
from kafa.train import Recipe, train
from kafa.train.belief_loss import guess_error
from kafa.train.critic import ActorCritic
from kafa.train.learner import Learner
from kafa.train.rewards import hand_rewards, lambda_returns
from kafa.train.rollout import LEARNER, Decisions, draw_seating, new_episodes, play_episodes


def self_play(recipe, size, **overrides):
    tables = new_episodes(Recipe.load(recipe, **overrides), size, 7)
    return play_episodes(ActorCritic(recipe.network), {}, np.zeros((size, 4), np.int64), tables, 7)


def test_training_learns_to_beat_random(tmp_path):
    result = train(
        out=tmp_path, updates=12, tables=128, minibatch=512, validation_deals=4, workers=1
    )
    margin = measure_margin(load_agent(result.policy), load_agent("random"), deals=300, seed=0)
    assert margin.low > 4


def test_only_real_choices_are_kept_and_every_hand_is_finished(tiny):
    decisions, hands = self_play(tiny, 32)
    choices = np.bitwise_count(decisions.tables["legal"])
    assert choices.min() == 2
    assert (decisions.slots < choices).all()
    assert (hands["phase"] == HAND_OVER).all()
    assert (decisions.tables["key"] == hands["key"][decisions.hands]).all()


def test_the_learner_never_learns_from_an_opponents_move(tiny):
    seating = np.tile([1, LEARNER, 1, 1], (8, 1))
    model, tables = ActorCritic(tiny.network), new_episodes(tiny, 8, 0)
    decisions, _ = play_episodes(model, {"duck": load_agent("duck")}, seating, tables, 0)
    assert set(decisions.tables["turn"]) == {1}


@pytest.mark.parametrize("network", ["v1", "v2"])
def test_hidden_cards_reach_the_critic_but_not_the_policy(tiny, network):
    tables = self_play(tiny, 16).decisions.tables
    moved, rows = tables.copy(), np.arange(len(tables))
    left, right = (tables["turn"] + 1) % 4, (tables["turn"] + 3) % 4
    moved["hands"][rows, left] = tables["hands"][rows, right]
    moved["hands"][rows, right] = tables["hands"][rows, left]
    model = ActorCritic(choose_shape(network)).train()
    (logits, values), (moved_logits, moved_values) = model(tables, rows), model(moved, rows)
    assert torch.equal(logits, moved_logits)
    assert not torch.equal(values, moved_values)


@pytest.mark.parametrize("network", ["v1", "v2"])
@torch.no_grad()
def test_training_hands_are_played_by_the_network_that_learns(tiny, network):
    tables = self_play(tiny, 8, episode="match-hand").decisions.tables
    model, rows = ActorCritic(choose_shape(network)), np.arange(1, len(tables), 2)
    torch.manual_seed(0)
    for weight in model.parameters():
        weight.normal_(std=0.1)
    torch.testing.assert_close(
        model.for_play()(tables, rows), model(tables, rows), atol=1e-3, rtol=1e-4
    )


def test_the_reader_learns_from_the_hidden_hands_and_not_from_rewards(tiny):
    tables = self_play(tiny, 16).decisions.tables
    model, rows = ActorCritic(choose_shape("v2")), np.flatnonzero(tables["phase"] == PLAYING)
    logits, values = model(tables, rows)
    (logits[:, 0] + values).sum().backward()
    assert all(weight.grad is None for weight in model.reader.parameters())

    optimizer, errors = torch.optim.Adam(model.reader.parameters(), 3e-3), []
    for _ in range(15):
        optimizer.zero_grad()
        errors.append(guess_error(model.reader, tables, rows))
        errors[-1].backward()
        optimizer.step()
    assert errors[-1] < 0.9 * errors[0]


@pytest.mark.parametrize("size", [1, 64, 150])
def test_mixed_precision_gives_nearly_the_same_outputs_and_gradients(tiny, size, monkeypatch):
    monkeypatch.setattr("kafa.train.critic.has_fast_bfloat16", lambda _device: True)
    tables, rows = self_play(tiny, 8).decisions.tables, np.arange(size)
    results = []
    for mixed_precision in (False, True):
        model = ActorCritic(tiny.network, mixed_precision=mixed_precision)
        logits, values = model(tables, rows)
        (logits.log_softmax(1)[:, 0] + values).sum().backward()
        gradient = torch.cat([weight.grad.flatten() for weight in model.parameters()])
        results.append((logits.clamp(min=-100), values, gradient))
    (logits, values, gradient), (rough_logits, rough_values, rough_gradient) = results
    assert not torch.equal(rough_logits, logits)
    torch.testing.assert_close(rough_logits, logits, atol=1e-3, rtol=0)
    torch.testing.assert_close(rough_values, values, atol=1e-2, rtol=0)
    assert (rough_gradient - gradient).norm() < 0.1 * gradient.norm()


def test_mixed_precision_is_ignored_where_it_would_be_slower(tiny, monkeypatch):
    monkeypatch.setattr("kafa.train.critic.has_fast_bfloat16", lambda _device: False)
    tables, rows = self_play(tiny, 2).decisions.tables, np.arange(20)
    logits, _ = ActorCritic(tiny.network, mixed_precision=True)(tables, rows)
    assert torch.equal(logits, ActorCritic(tiny.network)(tables, rows)[0])


def test_returns_follow_each_seats_own_decisions():
    tables = new_tables(Rules(), 3)
    tables["turn"] = [0, 1, 0]
    zeros = np.zeros(3, np.int64)
    values = np.array([9, 9, 2], np.float32)
    decisions = Decisions(tables, zeros, zeros, values, values)
    rewards = np.array([[4, -1, 0, 0]], np.float32)
    assert lambda_returns(decisions, rewards, 0.25).tolist() == [0.25 * 4 + 0.75 * 2, -1, 4]


@pytest.mark.parametrize(
    ("reward", "expected"), [("margin", [2, -2 / 3, -2 / 3, -2 / 3]), ("penalty", [0, -2, -2, -2])]
)
def test_a_moon_is_paid_in_halves_of_a_hand(reward, expected):
    hands = new_tables(Rules())
    hands["points"] = [0, 26, 26, 26]
    assert hand_rewards(hands, reward)[0] == pytest.approx(expected)


@pytest.mark.parametrize("rules", ["maca-kizi", "spot"])
def test_a_matchs_rewards_add_up_to_its_win(tiny, rules):
    _, hands = self_play(tiny, 6, rules=rules, episode="match")
    rewards = hand_rewards(hands, "win", "match")
    assert len(set(hands["key"])) == 6
    for key in set(hands["key"]):
        in_match = hands["key"] == key
        totals = hands["points"][in_match].sum(axis=0)
        assert totals.max() >= Rules.load(rules).match_points
        winners = totals == totals.min()
        assert rewards[in_match].sum(axis=0) / 4 + 0.25 == pytest.approx(
            winners / winners.sum(), abs=1e-5
        )


@pytest.mark.parametrize(("episode", "uses_totals"), [("hand", False), ("match", True)])
def test_only_match_training_makes_the_policy_read_totals(tmp_path, tiny, episode, uses_totals):
    result = train(tiny, out=tmp_path, episode=episode, reward="win", tables=4, workers=1)
    weights = load_agent(result.policy).policy.network.match_input.weight
    assert bool(weights.any()) == uses_totals


def test_opponents_get_their_share_of_tables_and_seats(tiny):
    agents = {"shooter": load_agent("shooter")}
    opponents, seating = draw_seating(Learner(tiny, torch.device("cpu")), agents, 4000, 0)
    assert opponents["shooter"] is agents["shooter"]
    assert np.bincount(seating.max(axis=1)) / 4000 == pytest.approx([0.5, 0.3, 0.2], abs=0.03)
    assert set((seating == LEARNER).sum(axis=1)) == {1, 2, 3, 4}


def test_named_opponents_take_three_seats_at_every_table():
    learner = Learner(Recipe.load(opponents=["duck"]), torch.device("cpu"))
    _, seating = draw_seating(learner, {"duck": load_agent("duck")}, 100, 0)
    assert ((seating == LEARNER).sum(axis=1) == 1).all()
    assert set(seating.argmin(axis=1)) == {0, 1, 2, 3}
