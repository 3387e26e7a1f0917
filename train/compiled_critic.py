"""The layers of `Critic` in numba, for rollouts, whose batches are too small to be quick in torch.

They are used only where they are seen to agree, so an edit to critic.py alone is safe.
"""

import numpy as np

from kafa.agents.nets.features.layout import SUIT_KINDS
from kafa.agents.nets.linear import (
    LINEAR,
    RELU,
    Floats,
    Tensors,
    Weights,
    linear,
    new_rows,
    num_inputs,
    pack_layers,
)
from kafa.agents.nets.simd import add, copy, dot
from kafa.envs.cards import CLUBS, DIAMONDS, HEARTS, NUM_SUITS, SPADES
from kafa.envs.engine.jit import kernel, lean_kernel

_SUIT_TOWER, _HIDDEN, _VALUE = range(3)
_TILE = 64  # Positions at a time, so that nothing leaves the cache.


def critic_weights(tensors: Tensors) -> Weights:
    """The last layer gives the value's bias and weights, which in `v2` follow from the match."""
    last = np.append(tensors["value.weight"], tensors["value.bias"])
    change = tensors.get("match_to_value.weight", np.zeros((len(last), 0), np.float32))
    layers = [(tensors[f"{x}.weight"], tensors[f"{x}.bias"]) for x in ("suit_tower", "hidden")]
    return pack_layers([*layers, (np.roll(change, -1, 0), last)])


@kernel
def critic_values(
    weights: Weights, width: int, suits: Floats, trunk: Floats, match: Floats, hands: Floats
) -> Floats:
    """(B,). `suits` and `hands` are (B, 4, ·). All but `hands` must come from `new_rows`."""
    values = np.empty(len(trunk), np.float32)
    for first in range(0, len(trunk), _TILE):
        last = min(first + _TILE, len(trunk))
        joined = new_rows((last - first) * NUM_SUITS, num_inputs(weights, _SUIT_TOWER))
        _join(suits[first:last], hands[first:last], joined)
        towers = linear(weights, _SUIT_TOWER, joined, RELU)
        pooled = new_rows(last - first, num_inputs(weights, _HIDDEN))
        _pool(towers, width // 2, trunk[first:last], pooled)
        units = linear(weights, _HIDDEN, pooled, RELU)
        factors = linear(weights, _VALUE, match[first:last], LINEAR)
        for row in range(last - first):
            values[first + row] = dot(units[row], factors[row], width) + factors[row, width]
    return values


@lean_kernel
def _join(suits: Floats, hands: Floats, joined: Floats) -> None:
    for row in range(len(suits)):
        for suit in range(NUM_SUITS):
            out = joined[row * NUM_SUITS + suit]
            copy(out, suits[row, suit], suits.shape[2])
            rest, hidden = out[suits.shape[2] :], hands[row, suit]
            for place in range(len(hidden)):
                rest[place] = hidden[place]


@lean_kernel
def _pool(towers: Floats, width: int, trunk: Floats, pooled: Floats) -> None:
    for row in range(len(pooled)):
        own, out = towers[row * NUM_SUITS :], pooled[row]
        add(out, own[CLUBS], own[DIAMONDS], width, LINEAR)
        copy(out[width:], own[HEARTS], width)
        copy(out[2 * width :], own[SPADES], width)
        copy(out[SUIT_KINDS * width :], trunk[row], trunk.shape[1])
