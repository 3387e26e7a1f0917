"""Gives dead units a fresh start.

At high learning rates many ReLU units are pushed to where no position activates them. No
gradient reaches them there, so a long run would end with only part of its network in use.
"""

import numpy as np
import torch
from torch import Tensor, nn

from kafa.train.ppo.learner import Learner
from kafa.train.ppo.weights import parts_of

LEAST_DECISIONS = 4_096
"""In a smaller update, a unit that is merely rare would pass for dead."""

# Small enough to leave the policy as it is, and positive enough to be active at once.
_WEIGHT_GAIN = 0.05
_BIAS = 0.05


@torch.no_grad()
def revive_dead_units(learner: Learner, activity: Tensor, generator: np.random.Generator) -> int:
    """Redraw the units whose bias got no gradient, and count them.

    `activity` is the sum of an update's absolute gradients, laid out like the flat weights.
    """
    activity_of = dict(parts_of(learner.model, activity))
    switches = learner.model.actor.switches()
    revived = 0
    for layer in learner.model.modules():
        if isinstance(layer, nn.Linear) and layer.bias is not None and layer not in switches:
            dead = activity_of[layer.bias] == 0
            shape = int(dead.sum()), layer.in_features
            fresh = generator.normal(0, _WEIGHT_GAIN / layer.in_features**0.5, shape)
            layer.weight[dead] = torch.from_numpy(fresh).to(layer.weight)
            layer.bias[dead] = _BIAS
            revived += len(fresh)
    return revived
