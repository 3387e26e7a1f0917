"""Dead units get a fresh start, and nothing else is touched."""

import pytest
import torch

from kafa.train import Recipe
from kafa.train.distributed import ProcessGroup
from kafa.train.learner import Learner
from kafa.train.run import update

DEAD = -100.0


def update_with_dead_units(**overrides):
    """One update, at a rate too low to change anything, of a network with three dead units."""
    fields = {"updates": 10, "tables": 128, "learning_rate": 1e-9, "revive_for": 0.5} | overrides
    learner = Learner(Recipe.load(**fields), torch.device("cpu"))
    actor = learner.model.actor
    with torch.no_grad():
        for layer in (actor.suit_tower, actor.trunk_blocks[0], actor.trunk_to_cards):
            layer.bias[3] = DEAD
    before = actor.suit_tower.weight.detach().clone()
    return actor, before, update(learner, {}, ProcessGroup())["revived_units"]


def test_dead_units_are_redrawn_and_live_ones_are_not():
    actor, before, revived = update_with_dead_units()
    changed = (actor.suit_tower.weight - before).abs().amax(1) > 1e-4
    assert changed.nonzero().flatten().tolist() == [3]
    assert actor.suit_tower.bias[3] > 0
    assert actor.trunk_blocks[0].bias[3] > 0
    assert revived >= 2


def test_a_card_unit_that_is_switched_off_for_one_suit_stays_off():
    actor, _, _ = update_with_dead_units()
    assert actor.trunk_to_cards.bias[3] == DEAD


@pytest.mark.parametrize("overrides", [{"revive_for": 0}, {"tables": 8}])
def test_nothing_is_revived_unasked_or_on_little_evidence(overrides):
    actor, _, revived = update_with_dead_units(**overrides)
    assert revived == 0
    assert actor.suit_tower.bias[3] == DEAD
