import numpy as np
import pytest
import torch

from kafa.agents.logits import trial_info_states
from kafa.agents.nets.policy_file import load_policy
from kafa.agents.pretrained import pretrained_path
from kafa.configs.errors import BadInput
from kafa.train import train
from kafa.train.learner import Learner
from kafa.train.recipe import Recipe

BARELY = {"updates": 1, "tables": 4, "learning_rate": 1e-9, "validation_deals": 2, "workers": 1}


def started(policy, **sizes):
    shape = policy.network.shape.model_dump() | sizes
    learner = Learner(Recipe(network=shape, grow=bool(sizes)), torch.device("cpu"))
    learner.start_from(policy)
    return learner.model


def judged(model):
    logits, values = model(trial_info_states(104), np.arange(104))
    return logits.softmax(1), values


@pytest.mark.parametrize(
    ("edition", "architecture"),
    [("pretrained", "v2"), ("pretrained-v1", "v1"), ("pretrained-v1", "v2")],
)
def test_a_wider_model_plays_and_judges_as_before(edition, architecture):
    policy = load_policy(pretrained_path("maca-kizi", edition))
    wider = {name: size + 9 for name, size in policy.network.shape if name.endswith("_width")}
    model = started(policy, architecture=architecture, **wider)
    assert model.actor.card_hidden.in_features == policy.network.card_hidden.in_features + 9
    torch.testing.assert_close(judged(model), judged(started(policy)), atol=1e-4, rtol=0)


def test_a_new_block_changes_little_and_can_learn():
    policy = load_policy(pretrained_path("maca-kizi", "pretrained-v1"))
    model = started(policy, trunk_blocks=policy.network.shape.trunk_blocks + 1)
    probabilities, values = judged(model)
    torch.testing.assert_close((probabilities, values), judged(started(policy)), atol=0.03, rtol=0)
    values.sum().backward()
    assert (model.actor.trunk_blocks[-1].bias.grad != 0).float().mean() > 0.8


def test_a_run_grows_but_never_shrinks(tmp_path):
    settings = {"init": "pretrained-v1", "grow": True, **BARELY}
    grown = train(out=tmp_path / "grown", network={"card_width": 96}, **settings)
    shape = load_policy(grown.policy).network.shape
    assert (shape.card_width, shape.trunk_width) == (96, 160)
    with pytest.raises(BadInput, match=r"another network: .*card_width \(64, not 8\)"):
        train(out=tmp_path / "shrunk", network={"card_width": 8}, **settings)
