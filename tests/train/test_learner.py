"""A user's layers behave as they should in the rollout, the update and the average."""

import pytest
import torch

from kafa.agents import PolicyNet, load_agent
from kafa.envs import LAYOUT
from kafa.envs.cards import cards_in
from kafa.train import Recipe
from kafa.train.distributed import ProcessGroup
from kafa.train.learner import Learner
from kafa.train.ppo import ppo_loss, ppo_update
from own_networks import Answering, Awkward, Small


def trained(tiny, network, updates=2, **settings):
    learner = Learner(
        Recipe.load(tiny, network=network, opponents={}, **settings), torch.device("cpu")
    )
    metrics = [ppo_update(learner, {}, ProcessGroup()) for _ in range(updates)]
    return learner, metrics


@pytest.mark.parametrize("optimizer", ["soap", "adam"])
def test_only_what_should_learn_does(tiny, optimizer, monkeypatch):
    monkeypatch.setattr("kafa.train.ppo.LEAST_DECISIONS", 0)
    given = Awkward()
    before = {name: tensor.clone() for name, tensor in given.state_dict().items()}
    learner, _ = trained(tiny, given, optimizer=optimizer, revive_for=1.0)
    torch.testing.assert_close(given.state_dict(), before, atol=0, rtol=0)
    for model in (learner.model, learner.average):
        module = model.actor.module
        same = {name for name, now in module.state_dict().items() if now.equal(before[name])}
        assert {name.partition(".")[0] for name in same} == {"frozen", "unused", "floor", "is_used"}
        assert module.tied.weight is module.first.weight
        assert not module.order.weight[0].any()
        assert module.order.weight[53:].equal(given.order.weight[53:])


def test_it_is_in_training_mode_only_where_gradients_are_taken(tiny):
    modes = set()
    module = Awkward()
    module.dropout.register_forward_hook(
        lambda layer, *_: modes.add((layer.training, torch.is_grad_enabled()))
    )
    trained(tiny, module, 1)
    assert modes == {(False, False), (True, True)}


def test_running_statistics_are_averaged_as_the_weights_are(tiny):
    learner, _ = trained(tiny, Awkward, 1, average_over=1.0)
    newest, average = learner.model.actor.module.norm, learner.average.actor.module.norm
    first = newest.running_mean.clone()
    ppo_update(learner, {}, ProcessGroup())
    assert not newest.running_mean.equal(first)
    torch.testing.assert_close(average.running_mean, (first + newest.running_mean) / 2)
    assert average.num_batches_tracked == newest.num_batches_tracked


def test_weights_and_dropout_follow_the_seed_and_leave_torchs_generator_alone(tiny):
    def weights(seed, global_seed):
        state = torch.manual_seed(global_seed).get_state()
        learner, _ = trained(tiny, Awkward, seed=seed)
        assert torch.get_rng_state().equal(state)
        return learner.weights

    assert weights(0, 1).equal(weights(0, 2))
    assert not weights(0, 1).equal(weights(1, 1))


def test_batch_norm_survives_a_minibatch_of_one(tiny):
    learner, _ = trained(tiny, Awkward, 20, tables=1, focus=0.05)
    assert learner.weights.isfinite().all()


def test_a_networks_own_values_take_the_critics_place(tiny):
    learner, metrics = trained(tiny, Answering(lambda logits: (logits, logits[:, 0] * 0 + 10)), 1)
    assert not list(learner.model.critic.parameters())
    assert metrics[0]["value_loss"] > 1


def test_a_policy_nets_frozen_layer_stays_frozen_in_workers_and_resumed_runs(tmp_path):
    given, cpu = PolicyNet(), torch.device("cpu")
    given.suit_tower.requires_grad_(False)
    leader = Learner(recipe := Recipe.load(network=given), cpu)
    follower = Learner.from_checkpoint(leader.to_checkpoint(), tmp_path, cpu, recipe.network)
    torch.testing.assert_close(follower.weights, leader.weights)


def test_a_layer_may_replace_its_storage_as_an_rnn_does_on_cuda(tiny):
    class Flattening(Small):
        def forward(self, observation):
            for weight in self.parameters():
                weight.data = weight.data.clone()
            return super().forward(observation)

    plain, flattening = (trained(tiny, network)[0] for network in (Small, Flattening))
    torch.testing.assert_close(flattening.average.state_dict(), plain.average.state_dict())


def test_a_loss_is_told_who_holds_each_card(tiny):
    def loss(batch, logits, values):
        holders, seen = batch.holders, batch.observation
        tables, rows = batch._tables_and_rows
        for row, table in zip(holders.tolist(), tables[rows], strict=True):
            for place in range(4):
                seat = (table["turn"] + place) % 4
                cards = {card for card in range(52) if row[card] == place}
                assert cards >= set(cards_in(int(table["hands"][seat])))
                assert len(cards) == 13 - int(table["played"][seat]).bit_count()
        assert (holders[seen[:, LAYOUT["hand"]] == 1] == 0).all()
        assert (holders.dtype, holders.min().item()) == (torch.int64, -1)
        return ppo_loss(batch, logits, values)

    assert ppo_update(
        Learner(tiny, torch.device("cpu")), {"shooter": load_agent("shooter")}, ProcessGroup(), loss
    )
