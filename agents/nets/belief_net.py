"""The belief network, which predicts the hidden hands from what each rival has done.

It gives some logits for each holding, which is one rival's cards of one suit. A `v2` policy has
one (features/beliefs.py), and the search's hidden-card model is another with other outputs.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.nets.features.layout import NUM_RIVALS, as_vectors, width_of
from kafa.agents.nets.features.rivals import HOLDING_INPUTS, RIVAL_INPUTS, SUIT_INPUTS, BeliefInputs
from kafa.agents.nets.layers import (
    LINEAR,
    RELU,
    SUIT_KINDS,
    Floats,
    Layer,
    add_rows,
    arrays_of,
    dense,
    for_each_suit,
    layer_of,
    new_rows,
    padded_rows,
    sparse_linear,
)
from kafa.envs.cards import DIAMONDS, NUM_SUITS
from kafa.envs.engine.jit import kernel, lean_kernel

WIDTH = 64  # Of every layer.


class BeliefNetwork(nn.Module):
    """One tower for every holding, which hears from its rival's other suits and from its suit."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.holding_input = dense(width_of(HOLDING_INPUTS), WIDTH, 1)
        self.suit_input = dense(width_of(SUIT_INPUTS), WIDTH, 0.5, bias=False)
        self.rival_input = dense(width_of(RIVAL_INPUTS), WIDTH, 0.5, bias=False)
        self.rival_summary = dense(SUIT_KINDS * WIDTH, WIDTH, 1)
        self.table_summary = dense(WIDTH, WIDTH, 0.3, bias=False)
        self.rival_to_holdings = dense(WIDTH, SUIT_KINDS * WIDTH, 0.5, bias=False)
        self.suit_to_holdings = dense(WIDTH, WIDTH, 0.3, bias=False)
        self.first_block = dense(WIDTH, WIDTH, 1)
        self.second_block = dense(WIDTH, WIDTH, 0.5)
        self.output = dense(WIDTH, outputs, 0.01)

    def forward(self, inputs: BeliefInputs) -> Tensor:
        """(B, 3, 4, outputs), by rival and suit."""
        return self.predict(*(torch.from_numpy(as_vectors(part)) for part in inputs[:3]))

    def predict(self, holdings: Tensor, suits: Tensor, rivals: Tensor) -> Tensor:
        holdings, suits, rivals = (
            part.to(self.output.weight) for part in (holdings, suits, rivals)
        )
        holdings = self.holding_input(holdings) + self.suit_input(suits)[:, None]
        holdings = holdings.add_(self.rival_input(rivals)[:, :, None]).relu_()

        clubs, diamonds, hearts, spades = holdings.unbind(2)
        summaries = self.rival_summary(torch.cat([clubs + diamonds, hearts, spades], 2)).relu()
        summaries = summaries + self.table_summary(summaries.sum(1, keepdim=True))
        context = for_each_suit(self.rival_to_holdings(summaries).flatten(0, 1))
        context = context.view(-1, NUM_RIVALS, NUM_SUITS, WIDTH)
        context = context + self.suit_to_holdings(holdings.sum(1, keepdim=True))

        holdings = holdings + context.add_(self.first_block(holdings)).relu_()
        holdings = holdings + self.second_block(holdings).relu()
        logits: Tensor = self.output(holdings)
        return logits


# The same network in numba, which is how it runs inside a policy. A test holds the two equal.

_HOLDINGS = NUM_RIVALS * NUM_SUITS
_TILE = 16  # Positions at a time, whose holdings all stay cached.


class _Layers(NamedTuple):
    holding_input: Layer
    suit_input: Layer
    rival_input: Layer
    rival_summary: Layer
    table_summary: Layer
    rival_to_holdings: Layer
    suit_to_holdings: Layer
    first_block: Layer
    second_block: Layer
    output: Layer


class CompiledBeliefNetwork:
    """It holds a copy of a `BeliefNetwork`'s weights."""

    def __init__(self, network: BeliefNetwork) -> None:
        weights = arrays_of(network)
        self._outputs = len(weights["output.bias"])
        self._layers = _Layers._make(
            layer_of(weights[f"{name}.weight"], weights.get(f"{name}.bias"))
            for name in _Layers._fields
        )

    def __call__(self, inputs: BeliefInputs) -> Floats:
        """(B, 3, 4, outputs), by rival and suit."""
        holdings, suits, rivals = (as_vectors(part.ravel()) for part in inputs[:3])
        outputs = np.empty((len(holdings), self._outputs), np.float32)
        _predict(self._layers, holdings, suits, rivals, outputs)
        return outputs.reshape(-1, NUM_RIVALS, NUM_SUITS, self._outputs)


@kernel
def _predict(layers: _Layers, holdings: Floats, suits: Floats, rivals: Floats, out: Floats) -> None:
    for first in range(0, len(suits) // NUM_SUITS, _TILE):
        units = sparse_linear(layers.holding_input, _tile(holdings, first, _HOLDINGS), LINEAR)
        by_suit = sparse_linear(layers.suit_input, _tile(suits, first, NUM_SUITS), LINEAR)
        by_rival = sparse_linear(layers.rival_input, _tile(rivals, first, NUM_RIVALS), LINEAR)
        pooled, in_suit = new_rows(len(by_rival), 3 * WIDTH), new_rows(len(by_suit), WIDTH)
        _finish_inputs(units, by_suit, by_rival, pooled, in_suit)

        summaries = sparse_linear(layers.rival_summary, pooled, RELU)
        at_table = new_rows(len(summaries) // NUM_RIVALS, WIDTH)
        _sum_rivals(summaries, at_table)
        _add_to_rivals(summaries, sparse_linear(layers.table_summary, at_table, LINEAR))
        _finish_block(
            units,
            sparse_linear(layers.first_block, units, LINEAR),
            sparse_linear(layers.suit_to_holdings, in_suit, LINEAR),
            sparse_linear(layers.rival_to_holdings, summaries, LINEAR),
        )
        add_rows(units, sparse_linear(layers.second_block, units, RELU))
        _copy_out(sparse_linear(layers.output, units, LINEAR), out[first * _HOLDINGS :])


@kernel
def _tile(features: Floats, first: int, rows_each: int) -> Floats:
    return padded_rows(features[first * rows_each : (first + _TILE) * rows_each])


@lean_kernel
def _finish_inputs(
    units: Floats, by_suit: Floats, by_rival: Floats, pooled: Floats, in_suit: Floats
) -> None:
    """Finish the first layer, and add up its holdings by rival and kind of suit, and by suit."""
    pooled[:], in_suit[:] = 0, 0
    for place in range(len(units)):
        rival, suit = divmod(place, NUM_SUITS)
        row = place // _HOLDINGS * NUM_SUITS + suit
        own, its_suit, its_rival = units[place], by_suit[row], by_rival[rival]
        for unit in range(len(own)):
            own[unit] = max(own[unit] + its_suit[unit] + its_rival[unit], np.float32(0))
        _add(pooled[rival, max(suit - DIAMONDS, 0) * WIDTH :], own)
        _add(in_suit[row], own)


@lean_kernel
def _sum_rivals(summaries: Floats, at_table: Floats) -> None:
    at_table[:] = 0
    for rival in range(len(summaries)):
        _add(at_table[rival // NUM_RIVALS], summaries[rival])


@lean_kernel
def _add_to_rivals(summaries: Floats, at_table: Floats) -> None:
    for rival in range(len(summaries)):
        _add(summaries[rival], at_table[rival // NUM_RIVALS])


@lean_kernel
def _finish_block(units: Floats, by_holding: Floats, by_suit: Floats, by_rival: Floats) -> None:
    """Add the first residual block, whose input is a holding, its suit and its rival."""
    for place in range(len(units)):
        rival, suit = divmod(place, NUM_SUITS)
        own, again = units[place], by_holding[place]
        its_suit = by_suit[place // _HOLDINGS * NUM_SUITS + suit]
        its_rival = by_rival[rival, max(suit - DIAMONDS, 0) * WIDTH :]
        for unit in range(len(own)):
            own[unit] += max(again[unit] + its_suit[unit] + its_rival[unit], np.float32(0))


@lean_kernel
def _add(total: Floats, part: Floats) -> None:
    for unit in range(len(part)):
        total[unit] += part[unit]


@lean_kernel
def _copy_out(outputs: Floats, out: Floats) -> None:
    for place in range(len(outputs)):
        for unit in range(out.shape[1]):
            out[place, unit] = outputs[place, unit]
