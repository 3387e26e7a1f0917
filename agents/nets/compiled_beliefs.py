"""The layers of `BeliefNetwork` in numba, which is how it runs in a policy and in the search."""

from typing import Any

import numpy as np

from kafa.agents.nets.features.beliefs import holdings_in_doubt
from kafa.agents.nets.features.layout import NUM_RIVALS, SUIT_KINDS, kind_of, width_of
from kafa.agents.nets.features.rivals import (
    HOLDING_INPUTS,
    RIVAL_INPUTS,
    SUIT_INPUTS,
    BeliefInputs,
    belief_inputs_of,
)
from kafa.agents.nets.linear import (
    LINEAR,
    RELU,
    Floats,
    Linear,
    Shapes,
    Tensors,
    Weights,
    linear,
    linear_at,
    new_rows,
    shapes_of_linear,
)
from kafa.agents.nets.simd import add, copy
from kafa.envs.cards import CLUBS, DIAMONDS, HEARTS, NUM_SUITS, SPADES
from kafa.envs.engine.jit import large_kernel, lean_kernel
from kafa.envs.engine.table import PASSING, Indices, InfoStates

WIDTH = 64  # Of every layer.
_HOLDINGS = NUM_RIVALS * NUM_SUITS
_TILE = 32  # Positions at a time, whose holdings all stay cached.

BELIEF_LAYERS = 10
(
    _HOLDING_INPUT,
    _SUIT_INPUT,
    _RIVAL_INPUT,
    _RIVAL_SUMMARY,
    _TABLE_TO_HOLDINGS,
    _RIVAL_TO_HOLDINGS,
    _SUIT_TO_HOLDINGS,
    _FIRST_BLOCK,
    _SECOND_BLOCK,
    _OUTPUT,
) = range(BELIEF_LAYERS)


def belief_shapes(outputs: int) -> Shapes:
    """Of the tensors that these layers take, in their order."""
    return (
        shapes_of_linear("holding_input", width_of(HOLDING_INPUTS), WIDTH)
        | shapes_of_linear("suit_input", width_of(SUIT_INPUTS), WIDTH, bias=False)
        | shapes_of_linear("rival_input", width_of(RIVAL_INPUTS), WIDTH, bias=False)
        | shapes_of_linear("rival_summary", SUIT_KINDS * WIDTH, WIDTH)
        | shapes_of_linear("table_summary", WIDTH, WIDTH, bias=False)
        | shapes_of_linear("rival_to_holdings", WIDTH, SUIT_KINDS * WIDTH, bias=False)
        | shapes_of_linear("suit_to_holdings", WIDTH, WIDTH, bias=False)
        | shapes_of_linear("first_block", WIDTH, WIDTH)
        | shapes_of_linear("second_block", WIDTH, WIDTH)
        | shapes_of_linear("output", WIDTH, outputs)
    )


def belief_layers(tensors: Tensors, prefix: str = "") -> list[Linear]:
    names = [name.removesuffix("weight") for name in belief_shapes(0) if name.endswith("weight")]
    layers = [(tensors[f"{prefix}{n}weight"], tensors.get(f"{prefix}{n}bias")) for n in names]
    # The table's summary goes on by itself, since a rival's is mostly zeros without it.
    onwards, summary = layers[_RIVAL_TO_HOLDINGS][0], layers[_TABLE_TO_HOLDINGS][0]
    layers[_TABLE_TO_HOLDINGS] = np.einsum("ij,jk", onwards, summary), None
    return layers


@large_kernel
def policy_beliefs(weights: Weights, info_states: InfoStates) -> Floats:
    """The logits that `write_beliefs` takes."""
    in_play, found = np.empty(len(info_states), info_states.dtype), 0
    for row in range(len(info_states)):
        in_play[found] = info_states[row]
        found += info_states[row].phase != PASSING
    logits = new_rows(found * _HOLDINGS, WIDTH)
    for first in range(0, found, _TILE):
        tile: Any = in_play[first : min(first + _TILE, found)]
        part = belief_logits(weights, belief_inputs_of(tile), holdings_in_doubt(tile))
        copy(logits[first * _HOLDINGS :], part, part.size)
    return logits


@large_kernel
def belief_logits(weights: Weights, inputs: BeliefInputs, wanted: Indices) -> Floats:
    """A row for each holding, with zeros behind the logits. Only the `wanted` rows are set."""
    units = linear(weights, _HOLDING_INPUT, inputs.holdings, LINEAR)
    by_suit = linear(weights, _SUIT_INPUT, inputs.suits, LINEAR)
    by_rival = linear(weights, _RIVAL_INPUT, inputs.rivals, LINEAR)
    _finish_inputs(units, by_suit, by_rival)

    pooled = new_rows(len(by_rival), SUIT_KINDS * WIDTH)
    _pool_suits(units, pooled)
    summaries = linear(weights, _RIVAL_SUMMARY, pooled, RELU)
    _add_contexts(
        units,
        wanted,
        linear_at(weights, _FIRST_BLOCK, units, wanted, LINEAR),
        linear(weights, _SUIT_TO_HOLDINGS, _sum_rivals(units, NUM_SUITS), LINEAR),
        linear(weights, _RIVAL_TO_HOLDINGS, summaries, LINEAR),
        linear(weights, _TABLE_TO_HOLDINGS, _sum_rivals(summaries, 1), LINEAR),
    )
    _add_at(units, wanted, linear_at(weights, _SECOND_BLOCK, units, wanted, RELU))
    return linear_at(weights, _OUTPUT, units, wanted, LINEAR)


@lean_kernel
def _finish_inputs(units: Floats, by_suit: Floats, by_rival: Floats) -> None:
    for rival in range(len(by_rival)):
        for suit in range(NUM_SUITS):
            own = units[rival * NUM_SUITS + suit]
            add(own, own, by_suit[rival // NUM_RIVALS * NUM_SUITS + suit], WIDTH, LINEAR)
            add(own, own, by_rival[rival], WIDTH, RELU)


@lean_kernel
def _pool_suits(units: Floats, pooled: Floats) -> None:
    for rival in range(len(pooled)):
        own, out = units[rival * NUM_SUITS :], pooled[rival]
        add(out, own[CLUBS], own[DIAMONDS], WIDTH, LINEAR)
        copy(out[WIDTH:], own[HEARTS], WIDTH)
        copy(out[2 * WIDTH :], own[SPADES], WIDTH)


@large_kernel
def _sum_rivals(units: Floats, rows_each: int) -> Floats:
    """Each rival has `rows_each` rows, and so does each position in the result."""
    sums, width = new_rows(len(units) // NUM_RIVALS, WIDTH), rows_each * WIDTH
    for row in range(0, len(sums), rows_each):
        out, own = sums[row], units[row * NUM_RIVALS :]
        add(out, own[0], own[rows_each], width, LINEAR)
        add(out, out, own[2 * rows_each], width, LINEAR)
    return sums


@lean_kernel
def _add_contexts(
    units: Floats,
    wanted: Indices,
    by_holding: Floats,
    by_suit: Floats,
    by_rival: Floats,
    by_table: Floats,
) -> None:
    """Add the first residual block, which reads a holding, its suit, its rival and the table."""
    for holding in wanted:
        row, rival, suit = holding // _HOLDINGS, holding // NUM_SUITS, holding % NUM_SUITS
        own, change, kind = units[holding], by_holding[holding], kind_of(suit) * WIDTH
        add(change, change, by_suit[row * NUM_SUITS + suit], WIDTH, LINEAR)
        add(change, change, by_rival[rival, kind:], WIDTH, LINEAR)
        add(change, change, by_table[row, kind:], WIDTH, RELU)
        add(own, own, change, WIDTH, LINEAR)


@lean_kernel
def _add_at(units: Floats, wanted: Indices, change: Floats) -> None:
    for holding in wanted:
        add(units[holding], units[holding], change[holding], WIDTH, LINEAR)
