"""Starting from a trained policy never damages it."""

import pytest
import torch

from kafa.agents import save_policy
from kafa.train import Recipe, load_network, train
from kafa.train.opponents import Sources
from kafa.train.starting import new_learner


def recipe_for(*source, **fields):
    return new_learner(Recipe.load(*source, **fields), torch.device("cpu"), Sources()).recipe


@pytest.fixture(autouse=True)
def few_deals(monkeypatch):
    monkeypatch.setattr("kafa.train.fine_tuning._DEALS", (24,))


def test_a_strong_start_learns_gently_and_a_weak_one_as_a_new_network_does(tmp_path, tiny):
    usual, strong = Recipe(), recipe_for(init="pretrained-v1")
    assert (strong.learning_rate, strong.entropy, strong.critic_head_start) == (2e-4, 0.006, 0)
    assert recipe_for("exploit", init="pretrained-v1").learning_rate == 2e-4
    assert recipe_for(network=load_network("pretrained-v1")).learning_rate == 2e-4
    weak = recipe_for(init=train(tiny, out=tmp_path, updates=1, workers=1).policy)
    assert (weak.learning_rate, weak.entropy) == (usual.learning_rate, usual.entropy)


def test_a_critic_that_is_new_to_the_rewards_warms_up(tmp_path):
    save_policy(load_network("pretrained-v1"), copy := tmp_path / "copy.safetensors")
    assert recipe_for(init=copy).critic_head_start == 10
    assert recipe_for(init=copy, updates=8).critic_head_start == 2
    assert recipe_for(init="pretrained-v1", reward="penalty").critic_head_start == 10


def test_what_the_user_or_the_recipe_sets_wins():
    fields = {"learning_rate": Recipe().learning_rate, "entropy": 0, "critic_head_start": 0}
    recipe = recipe_for(init="pretrained-v1", reward="penalty", **fields)
    assert recipe.model_dump(include={*fields}) == fields
    assert recipe.critic_learning_rate is None
    assert recipe_for("strong", init="pretrained-v1").learning_rate == 3e-3


@pytest.mark.parametrize("opponents", [{}, ["heuristic"]], ids=["self-play", "against one agent"])
def test_a_start_that_is_not_beaten_is_kept_even_across_a_resume(tmp_path, opponents):
    ruinous = {"learning_rate": 5.0, "tables": 8, "validation_deals": 8, "opponents": opponents}
    train(init="pretrained-v1", out=tmp_path, updates=1, workers=1, **ruinous)
    result = train(out=tmp_path, resume=True, updates=2, workers=1)
    assert result.best_update == 0
    assert "No snapshot has beaten" in result.summary()
    start = load_network("pretrained-v1").state_dict()
    torch.testing.assert_close(load_network(tmp_path).state_dict(), start, atol=0, rtol=0)
    newest = load_network(tmp_path / "latest.safetensors")
    assert not newest.card_logit.weight.equal(start["card_logit.weight"])
