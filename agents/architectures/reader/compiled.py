"""The reader as it runs in play. A test holds it to `Reader.forward`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kafa.agents.architectures.input_records import NUM_RIVALS, as_vectors
from kafa.agents.architectures.reader.inputs import WIDTH, Inputs
from kafa.agents.architectures.sparse_layers import (
    LINEAR,
    RELU,
    Floats,
    Layer,
    add_rows,
    layer_of,
    new_rows,
    padded_rows,
    through,
)
from kafa.envs.cards import DIAMONDS, NUM_SUITS
from kafa.envs.engine.kernels import kernel, lean_kernel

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


class CompiledReader:
    """Holds a copy of a reader's weights, which it takes by their names in torch."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self._outputs = len(weights["output.bias"])
        self._layers = _Layers._make(
            layer_of(weights[f"{name}.weight"], weights.get(f"{name}.bias"))
            for name in _Layers._fields
        )

    def __call__(self, inputs: Inputs) -> Floats:
        """(B, 3, 4, outputs), by rival and suit."""
        holdings, suits, rivals = (as_vectors(part.ravel()) for part in inputs[:3])
        outputs = np.empty((len(holdings), self._outputs), np.float32)
        _read(self._layers, holdings, suits, rivals, outputs)
        return outputs.reshape(-1, NUM_RIVALS, NUM_SUITS, self._outputs)


@kernel
def _read(layers: _Layers, holdings: Floats, suits: Floats, rivals: Floats, out: Floats) -> None:
    for first in range(0, len(suits) // NUM_SUITS, _TILE):
        seen = through(layers.holding_input, _tile(holdings, first, _HOLDINGS), LINEAR)
        by_suit = through(layers.suit_input, _tile(suits, first, NUM_SUITS), LINEAR)
        by_rival = through(layers.rival_input, _tile(rivals, first, NUM_RIVALS), LINEAR)
        pooled, in_suit = new_rows(len(by_rival), 3 * WIDTH), new_rows(len(by_suit), WIDTH)
        _first_look(seen, by_suit, by_rival, pooled, in_suit)

        summaries = through(layers.rival_summary, pooled, RELU)
        at_table = new_rows(len(summaries) // NUM_RIVALS, WIDTH)
        _sum_rivals(summaries, at_table)
        _add_to_rivals(summaries, through(layers.table_summary, at_table, LINEAR))
        _second_look(
            seen,
            through(layers.first_block, seen, LINEAR),
            through(layers.suit_to_holdings, in_suit, LINEAR),
            through(layers.rival_to_holdings, summaries, LINEAR),
        )
        add_rows(seen, through(layers.second_block, seen, RELU))
        _keep(through(layers.output, seen, LINEAR), out[first * _HOLDINGS :])


@kernel
def _tile(facts: Floats, first: int, rows_each: int) -> Floats:
    return padded_rows(facts[first * rows_each : (first + _TILE) * rows_each])


@lean_kernel
def _first_look(
    seen: Floats, by_suit: Floats, by_rival: Floats, pooled: Floats, in_suit: Floats
) -> None:
    """Finish the first layer, and add up its holdings by rival and kind of suit, and by suit."""
    pooled[:], in_suit[:] = 0, 0
    for place in range(len(seen)):
        rival, suit = divmod(place, NUM_SUITS)
        row = place // _HOLDINGS * NUM_SUITS + suit
        own, its_suit, its_rival = seen[place], by_suit[row], by_rival[rival]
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
def _second_look(seen: Floats, by_holding: Floats, by_suit: Floats, by_rival: Floats) -> None:
    for place in range(len(seen)):
        rival, suit = divmod(place, NUM_SUITS)
        own, again = seen[place], by_holding[place]
        its_suit = by_suit[place // _HOLDINGS * NUM_SUITS + suit]
        its_rival = by_rival[rival, max(suit - DIAMONDS, 0) * WIDTH :]
        for unit in range(len(own)):
            own[unit] += max(again[unit] + its_suit[unit] + its_rival[unit], np.float32(0))


@lean_kernel
def _add(total: Floats, part: Floats) -> None:
    for unit in range(len(part)):
        total[unit] += part[unit]


@lean_kernel
def _keep(outputs: Floats, out: Floats) -> None:
    for place in range(len(outputs)):
        for unit in range(out.shape[1]):
            out[place, unit] = outputs[place, unit]
