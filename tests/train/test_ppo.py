"""The parts of an update against figures worked by hand, and a user's loss in their place."""

import math

import numpy as np
import pytest
import torch

from kafa.agents import load_agent
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.envs.engine.table import new_tables
from kafa.eval.arena import measure_margin
from kafa.train import Batch, Recipe, load_network, ppo, ppo_loss, train
from kafa.train.distributed import ProcessGroup
from kafa.train.folder import RunFolder, read_rows
from kafa.train.learner import Learner
from kafa.train.ppo import importance_sample, lambda_returns, ppo_update
from kafa.train.rollout import Decisions


def test_training_learns_to_beat_random(tmp_path):
    result = train(
        out=tmp_path, updates=12, tables=128, minibatch=512, validation_deals=4, workers=1
    )
    margin = measure_margin(load_agent(result.policy), load_agent("random"), deals=300, seed=0)
    assert margin.low > 4


def test_returns_follow_each_seats_own_decisions():
    tables = new_tables(Rules(), 3)
    tables["turn"] = [0, 1, 0]
    zeros = np.zeros(3, np.int64)
    values = np.array([9, 9, 2], np.float32)
    decisions = Decisions(tables, zeros, zeros, values, values)
    rewards = np.array([[4, -1, 0, 0]], np.float32)
    assert lambda_returns(decisions, rewards, 0.25).tolist() == [0.25 * 4 + 0.75 * 2, -1, 4]


SIZE = 200_000


@pytest.fixture
def decisions():
    generator = np.random.default_rng(0)
    advantages = generator.laplace(0, 0.5**0.5, SIZE).astype(np.float32)
    return advantages, np.log(generator.uniform(0.01, 1, SIZE)).astype(np.float32)


def test_weighted_means_over_the_sample_match_the_means_over_all(decisions):
    advantages, log_probs = decisions
    rows, weights = importance_sample(advantages, log_probs, 0.4, np.random.default_rng(1))
    assert 0.3 < len(rows) / SIZE <= 0.4
    for term in (np.ones(SIZE), np.abs(advantages), np.exp(log_probs)):
        assert (weights * term)[rows].mean() == pytest.approx(term.mean(), rel=0.02)


def test_large_advantages_and_unlikely_cards_are_favoured(decisions):
    advantages, log_probs = decisions
    rows, _ = importance_sample(advantages, log_probs, 0.4, np.random.default_rng(1))
    assert np.abs(advantages[rows]).mean() > 1.3 * np.abs(advantages).mean()
    assert np.exp(log_probs[rows]).mean() < 0.9 * np.exp(log_probs).mean()


def test_a_focus_of_one_keeps_every_decision_as_it_is(decisions):
    rows, weights = importance_sample(*decisions, 1.0, np.random.default_rng(1))
    assert (rows == np.arange(SIZE)).all()
    assert (weights == 1).all()


def test_an_update_that_keeps_next_to_nothing_does_no_harm(tmp_path, tiny):
    result = train(tiny, out=tmp_path, tables=1, focus=0.05, updates=20, workers=1)
    assert result.is_finished


def batch_of(slot, old_chance, advantage, returns, weight):
    """Decisions between the cards 7 and 40, with logits that give them the chances 0.6 and 0.4."""
    tables = new_tables(Rules(), len(slot))
    tables["legal"] = 1 << 7 | 1 << 40
    batch = Batch(
        slot=torch.tensor(slot),
        old_log_prob=torch.tensor(old_chance).log(),
        old_value=torch.zeros(len(slot)),
        advantage=torch.tensor(advantage),
        returns=torch.tensor(returns),
        weight=torch.tensor(weight),
        recipe=Recipe(clip=0.2, value_weight=2.0),
        entropy_weight=0.1,
        progress=0.0,
        _tables_and_rows=(tables, np.arange(len(slot))),
        _average=None,
    )
    logits = torch.full((len(slot), 52), -1e9)
    logits[:, [7, 40]] = torch.tensor([0.6, 0.4]).log()
    return batch, logits.requires_grad_(), torch.full((len(slot),), 0.5)


@pytest.mark.parametrize(
    ("old_chance", "advantage", "loss", "slope"),
    [
        # The slope is the loss's in the chosen logit: -advantage * ratio * (1 - 0.6), or 0.
        (0.6, 2.0, -2.0, -0.8),  # Ratio 1.
        (0.4, 2.0, -2.4, 0.0),  # Ratio 1.5: the gain stops at 1.2.
        (0.4, -2.0, 3.0, 1.2),  # A bad card that became likelier is not let off.
        (1.0, -2.0, 1.6, 0.0),  # Ratio 0.6: the gain stops at 0.8.
        (1.0, 2.0, -1.2, -0.48),
    ],
)
def test_the_loss_of_one_decision(old_chance, advantage, loss, slope):
    batch, logits, values = batch_of([0], [old_chance], [advantage], [2.0], [1.0])
    ratio, entropy = 0.6 / old_chance, 0.673012
    total = ppo_loss(batch, logits, values)
    assert total.item() == pytest.approx(loss + 2 * 1.5**2 - 0.1 * entropy, abs=1e-5)
    assert {name: term.item() for name, term in batch.metrics.items()} == pytest.approx(
        {
            "policy_loss": loss,
            "value_loss": 1.5**2,
            "entropy": entropy,
            "approximate_kl": ratio - 1 - math.log(ratio),
            "clip_fraction": float(ratio != 1),
        },
        abs=1e-5,
    )
    batch.metrics["policy_loss"].backward()
    assert logits.grad[0, [7, 40]].tolist() == pytest.approx([slope, -slope], abs=1e-5)


def test_weights_scale_each_decisions_share_of_the_mean():
    batch, logits, values = batch_of([0, 1], [0.6, 0.4], [1.0, -1.0], [0.5, 1.5], [3.0, 0.5])
    ppo_loss(batch, logits, values)
    terms = [batch.metrics[name].item() for name in ("policy_loss", "value_loss")]
    assert (batch.action.tolist(), terms) == ([7, 40], pytest.approx([-1.25, 0.25]))


@pytest.mark.parametrize(
    ("overrides", "is_revived"), [({}, True), ({"revive_for": 0}, False), ({"tables": 8}, False)]
)
def test_dead_units_are_revived_only_if_asked_and_on_enough_evidence(overrides, is_revived):
    fields = {"tables": 128, "focus": 1, "learning_rate": 1e-9, "revive_for": 0.5} | overrides
    learner = Learner(Recipe.load(**fields), torch.device("cpu"))
    bias = learner.model.actor.suit_tower.bias.detach()
    bias[3] = -100
    revived = ppo_update(learner, {}, ProcessGroup())["revived_units"]
    assert (revived > 0) == (bias[3] > 0) == is_revived


def test_the_critic_warms_up_while_the_actor_waits(tmp_path):
    small = {"tables": 16, "validation_deals": 4, "snapshots": 2, "workers": 1}
    small |= {"init": "pretrained-v1", "critic_head_start": 2, "out": tmp_path}
    waiting = load_network(train("match", updates=2, **small).policy)
    assert torch.equal(waiting.card_hidden.weight, load_network("pretrained-v1").card_hidden.weight)
    assert not waiting.match_input.weight.any()

    train("match", updates=4, resume=True, **small)
    assert load_network(tmp_path / "latest.safetensors").match_input.weight.any(0).sum() > 30


@pytest.mark.parametrize(("episode", "uses_totals"), [("hand", False), ("match", True)])
def test_only_match_training_makes_the_policy_read_totals(tmp_path, tiny, episode, uses_totals):
    result = train(tiny, out=tmp_path, episode=episode, reward="win", tables=4, workers=1)
    weights = load_network(result.policy).match_input.weight
    assert bool(weights.any()) == uses_totals


# A user's loss


def test_without_a_hook_nothing_is_worked_out_for_one(tiny, monkeypatch):
    for name in ("observation", "action_mask", "average_logits"):
        monkeypatch.delattr(ppo.Batch, name)
    learner = Learner(Recipe.load(tiny, opponents={}), torch.device("cpu"))
    assert ppo_update(learner, {}, ProcessGroup())["entropy"] > 1


def test_a_loss_that_calls_the_default_trains_the_same_weights(tmp_path, tiny):
    plain = train(tiny, out=tmp_path / "plain", workers=1)
    hooked = train(tiny, out=tmp_path / "hooked", workers=1, loss=lambda *given: ppo_loss(*given))
    weights = [load_network(result.folder).state_dict() for result in (plain, hooked)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_loss_gets_the_envs_observation_and_a_logit_for_each_card(tmp_path):
    policy, sizes = load_network("pretrained-v1"), []

    def check(batch, logits, values):
        mask, action = batch.action_mask, batch.action[:, None]
        expected = policy(batch.observation).masked_fill(~mask, -1e9).log_softmax(1)
        for given in (logits, batch.average_logits):
            torch.testing.assert_close(given.softmax(1), expected.exp(), atol=1e-4, rtol=0)
        old_log_prob = expected.gather(1, action)[:, 0]
        torch.testing.assert_close(batch.old_log_prob, old_log_prob, atol=1e-3, rtol=0)
        torch.testing.assert_close(batch.old_value, values, atol=1e-3, rtol=0)
        sizes.append(len(logits))
        batch.log(choices=mask.sum(1).min())
        return ppo_loss(batch, logits, values)

    small = {"updates": 1, "tables": 8, "focus": 1, "validation_deals": 2, "workers": 1}
    result = train(init="pretrained-v1", loss=check, out=tmp_path, **small)
    assert sizes == [result.decisions]
    assert read_rows(RunFolder(tmp_path).metrics)[0]["choices"] == 2


def test_a_kl_penalty_holds_the_policy_near_its_reference(tmp_path, tiny):
    def final_kl(weight):
        def loss(batch, logits, values):
            log_ratio = logits.log_softmax(1) - batch.average_logits.log_softmax(1)
            batch.log(kl=(kl := batch.mean((logits.softmax(1) * log_ratio).sum(1))))
            return ppo_loss(batch, logits, values) + weight * kl

        rows, out = [], tmp_path / str(weight)
        train(tiny, loss=loss, on_update=rows.append, average_over=1, out=out, workers=1)
        return rows[-1]["kl"]

    assert 0 < final_kl(100) < final_kl(0) / 3


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda loss: loss * math.nan, "The loss is nan, which is not finite"),
        (lambda loss: loss + math.inf, "The loss is inf"),
        (lambda loss: loss.repeat(3), r"must be a scalar, not of shape \(3,\)"),
        (lambda loss: None, "must be a scalar tensor, not None"),
        (lambda loss: loss.detach(), "depends on neither"),
        (lambda loss: (loss * 0).sqrt(), "its gradient is no longer finite"),
        (lambda loss: 1 / 0, r"The loss raised ZeroDivisionError.*test_ppo.py, line"),
    ],
)
def test_a_bad_loss_stops_the_run_with_its_cause_and_keeps_the_checkpoint(stored, spoil, cause):
    weights, going_on = load_network(stored).state_dict(), {"resume": True, "workers": 1}

    def loss(*given):
        return spoil(ppo_loss(*given)) if given[0].progress == 0.4 else ppo_loss(*given)

    loss.__name__ = "ppo_loss"  # The stored run knows its loss by name.
    with pytest.raises(BadInput, match=f"{cause}.* The last good checkpoint"):
        train(out=stored, updates=5, loss=loss, **going_on)
    assert RunFolder(stored).checkpoints()[0].stem == "update-000000002"
    torch.testing.assert_close(load_network(stored).state_dict(), weights, atol=0, rtol=0)
    assert train(out=stored, updates=3, **going_on).is_finished
