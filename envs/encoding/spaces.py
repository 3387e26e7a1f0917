"""Gymnasium spaces. They are the same under every rule set, so a policy can move between them."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from kafa.envs.cards import NUM_CARDS
from kafa.envs.encoding.observation import LAYOUT, OBSERVATION_SIZE
from kafa.envs.encoding.state import STATE_SIZE

# Every other part lies between 0 and 1. These limits allow for the most extreme custom rules;
# under the presets, the values stay close to that range too.
_SIGNED_PARTS = {"points": 2.0**8, "totals": 2.0**24, "rules": 2.0**5}


def _vector_space(size: int) -> Box:
    """A vector that opens with an observation."""
    low, high = np.zeros(size, np.float32), np.ones(size, np.float32)
    for name, limit in _SIGNED_PARTS.items():
        low[LAYOUT[name]], high[LAYOUT[name]] = -limit, limit
    return Box(low, high, dtype=np.float32)


def observation_space() -> Dict:
    mask = Box(0, 1, (NUM_CARDS,), np.int8)
    return Dict(observation=_vector_space(OBSERVATION_SIZE), action_mask=mask)


def action_space() -> "Discrete[Any]":
    return Discrete(NUM_CARDS)


def state_space() -> Box:
    return _vector_space(STATE_SIZE)


def batched_observation_space(size: int) -> Dict:
    """As Gymnasium's `batch_space`, which would spend 5 kB a table on copies of the bounds."""
    batched = observation_space()
    for part in batched.values():
        assert isinstance(part, Box)
        part._shape = (size, *part.shape)
        for name in ("low", "high", "bounded_below", "bounded_above"):
            setattr(part, name, np.broadcast_to(getattr(part, name), part.shape))
    return batched
