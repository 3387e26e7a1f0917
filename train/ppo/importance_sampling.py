"""Picks the decisions worth learning from, since learning costs three times what playing does.

A decision's gradient is small when its advantage is, or when the policy was sure of its card.
Those are mostly left out, and the few that stay count for the rest, so the mean is unbiased.
"""

from typing import NamedTuple

import numpy as np

from kafa.envs.engine.table import Indices
from kafa.train.ppo.rollout import Floats

# Every decision keeps some chance: the critic and the entropy bonus learn from the dull ones too.
_LEAST_ADVANTAGE = 0.3
_LEAST_DOUBT = 0.25


class Focus(NamedTuple):
    rows: Indices
    """The decisions to learn from."""
    weights: Floats
    """By decision: a mean over `rows` with these weights estimates the mean over all."""


def draw_focus(
    advantages: Floats, log_probabilities: Floats, share: float, generator: np.random.Generator
) -> Focus:
    """At most about `share` of the decisions. `advantages` have a standard deviation of 1."""
    size = len(advantages)
    if share == 1:
        return Focus(np.arange(size), np.ones(size, np.float32))
    doubt = 1 - np.exp(log_probabilities)
    interest = (np.abs(advantages) + _LEAST_ADVANTAGE) * (doubt + _LEAST_DOUBT)
    chances = np.minimum(1, share * interest / interest.mean())
    # Negated so that a NaN is kept: it must reach the loss, and stop the run.
    rows = np.flatnonzero(~(generator.random(size) >= chances))
    return Focus(rows, (chances.mean() / chances).astype(np.float32))
