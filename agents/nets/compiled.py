"""The policy network's forward pass in numba, which skips every input that is zero."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from kafa.agents.logits import MASKED_LOGIT, Logits
from kafa.agents.nets.features import Features
from kafa.envs.cards import DIAMONDS, HAND_SIZE, NUM_SUITS
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.table import Indices

# Linear layers for kernels, which skip every input that is zero.
#
# Most features are zero, and so is most of what a ReLU gives, so this beats a matrix product. A
# row's
# result does not depend on the other rows, or on how many there are.

Floats: TypeAlias = NDArray[np.float32]
Layer: TypeAlias = NDArray[np.float32]
"""Weights by block of outputs, then input, then output. The last input is the bias."""

RELU, LINEAR = 0.0, -np.inf  # The floors of a layer's outputs.

# A block of weights fits the first-level cache, and its sums fit the processor's registers.
_INPUTS = 64
_NARROW, _WIDE = 64, 80
_CACHE_LINE = 16  # In floats.


def layer_of(weight: Floats, bias: Floats | None = None) -> Layer:
    """A copy of a torch layer's weights."""
    outputs, inputs = weight.shape
    lanes = min(_WIDE, _NARROW, key=lambda lanes: -outputs % lanes)
    blocks = -(-outputs // lanes)
    whole = np.zeros((blocks * lanes, inputs + 1), np.float32)
    whole[:outputs, :-1], whole[:outputs, -1] = weight, 0 if bias is None else bias
    return _aligned(whole.reshape(blocks, lanes, inputs + 1).swapaxes(1, 2))


def stack_of(layers: list[Layer]) -> Layer:
    """Layers of one shape, along a new first axis."""
    return _aligned(np.stack(layers) if layers else np.empty((0, 1, 1, _NARROW), np.float32))


def _aligned(weights: Floats) -> Floats:
    copy = new_rows(1, weights.size).reshape(weights.shape)
    copy[:] = weights
    return copy


@kernel
def new_rows(rows: int, width: int) -> Floats:
    """An empty array that `sparse_linear` may read, which it does a little past the end."""
    memory = np.empty(rows * width + _CACHE_LINE + _INPUTS, np.float32)
    start = -np.int64(memory.ctypes.data) // memory.itemsize % _CACHE_LINE
    return memory[start : start + rows * width].reshape(rows, width)


@kernel
def padded_rows(rows: Floats) -> Floats:
    """A copy that `sparse_linear` may read."""
    copy = new_rows(len(rows), rows.shape[1])
    for row in range(len(rows)):
        for place in range(rows.shape[1]):
            copy[row, place] = rows[row, place]
    return copy


@lean_kernel
def add_rows(rows: Floats, change: Floats) -> None:
    for row in range(len(rows)):
        for unit in range(rows.shape[1]):
            rows[row, unit] += change[row, unit]


@lean_kernel
def nonzero_inputs(layer: Layer) -> int:
    inputs: int = layer.shape[1] - 1
    return inputs


@kernel
def sparse_linear(layer: Layer, inputs: Floats, floor: float) -> Floats:
    """`max(inputs @ weights + bias, floor)`, with zeros after it to fill the last block."""
    if inputs.shape[1] < nonzero_inputs(layer):
        raise ValueError("The layer needs wider inputs.")
    outputs = new_rows(len(inputs), len(layer) * layer.shape[2])
    _apply(layer, inputs, outputs, floor)
    return outputs


@lean_kernel
def _apply(layer: Layer, inputs: Floats, outputs: Floats, floor: float) -> None:
    size, lanes = nonzero_inputs(layer), layer.shape[2]
    for block in range(len(layer)):
        for first in range(0, max(size, 1), _INPUTS):  # With no inputs, it gives its bias.
            weights, left = layer[block, first], size - first
            wanted = -1 if left >= _INPUTS else (1 << left) - 1
            least = np.float32(floor if left <= _INPUTS else LINEAR)
            for row in range(len(outputs)):
                values, sums = inputs[row, first:], outputs[row, block * lanes :]
                start = sums if first else layer[block, size]
                if lanes == _WIDE:
                    _add_wide(start, values, weights, sums, wanted, least)
                else:
                    _add_narrow(start, values, weights, sums, wanted, least)


def _adder(lanes: int) -> Callable[..., None]:
    """For kernels: `sums = max(start + values @ weights, floor)` over the `wanted` values."""
    # LLVM keeps vectors of a cache line in registers, and takes longer odd ones apart.
    vector, word = ir.VectorType(ir.FloatType(), _CACHE_LINE), ir.IntType(_INPUTS)
    input_vector = ir.VectorType(ir.FloatType(), _INPUTS)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start, values, weights, sums = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:4], arguments, strict=False)
        )

        def parts_at(pointer: Any) -> list[Any]:
            first = builder.bitcast(pointer, vector.as_pointer())
            return [builder.gep(first, [word(part)]) for part in range(lanes // _CACHE_LINE)]

        def in_every_lane(value: Any) -> Any:
            first_lane = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            zero_lanes = ir.VectorType(ir.IntType(32), _CACHE_LINE)(None)
            return builder.shuffle_vector(first_lane, first_lane, zero_lanes)

        block = builder.load(builder.bitcast(values, input_vector.as_pointer()), align=1)
        is_set = builder.bitcast(builder.fcmp_unordered("!=", block, input_vector(None)), word)
        waiting = cgutils.alloca_once_value(builder, builder.and_(is_set, arguments[4]))
        totals = [
            cgutils.alloca_once_value(builder, builder.load(part, align=1))
            for part in parts_at(start)
        ]
        with cgutils.for_range(builder, builder.ctpop(builder.load(waiting))):
            bits = builder.load(waiting)
            builder.store(builder.and_(bits, builder.sub(bits, word(1))), waiting)
            place = builder.cttz(bits, cgutils.true_bit)
            value = in_every_lane(builder.load(builder.gep(values, [place])))
            row = parts_at(builder.gep(weights, [builder.mul(place, word(lanes))]))
            for total, part in zip(totals, row, strict=True):
                product = builder.fmul(value, builder.load(part, align=1), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        floor = in_every_lane(arguments[5])
        for total, part in zip(map(builder.load, totals), parts_at(sums), strict=True):
            is_low = builder.fcmp_ordered("<", total, floor)
            builder.store(builder.select(is_low, floor, total), part, align=1)

    def define(
        _context: Any, start: Any, values: Any, weights: Any, sums: Any, _wanted: Any, floor: Any
    ) -> Any:
        return types.void(start, values, weights, sums, types.int64, floor), generate

    return cast(Callable[..., None], intrinsic(define))


_add_narrow, _add_wide = _adder(_NARROW), _adder(_WIDE)


# The network as it plays on a CPU. A test holds it to `PolicyNetwork.forward`, and to v2's.

_TILE = 64  # Positions at a time: enough to use a block of weights well, and all stay cached.

Understanding: TypeAlias = tuple[Floats, Floats]
"""Zeros, to which the network adds its suits (4B, width) and its trunk (B, width)."""
_UNWANTED = np.zeros((0, 0), np.float32), np.zeros((0, 0), np.float32)


class _Layers(NamedTuple):
    suit_tower: Layer
    trunk_input: Layer
    trunk_blocks: Layer  # A stack, which may be empty.
    trunk_to_cards: Layer
    suit_to_cards: Layer
    card_input: Layer
    card_hidden: Layer
    card_logit: Layer  # From the match's features to the weights of the last layer.


class CompiledNetwork:
    """Holds a copy of a network's weights, which it takes by their names in torch."""

    def __init__(self, weights: Mapping[str, Floats], blocks: int) -> None:
        def layer(name: str) -> Layer:
            return layer_of(weights[f"{name}.weight"], weights.get(f"{name}.bias"))

        trunk, bias = weights["trunk_input.weight"], weights["trunk_input.bias"]
        match, logit = weights["match_input.weight"], weights["card_logit.weight"][0]
        to_logit = weights.get("match_to_logit.weight", np.zeros((len(logit), 0), np.float32))
        self._layers = _Layers(
            layer("suit_tower"),
            layer_of(np.hstack([trunk, match]), bias),
            stack_of([layer(f"trunk_blocks.{block}") for block in range(blocks)]),
            layer("trunk_to_cards"),
            layer("suit_to_cards"),
            layer("card_input"),
            layer("card_hidden"),
            layer_of(to_logit, logit),
        )

    def __call__(self, features: Features, understanding: Understanding = _UNWANTED) -> Logits:
        """From features whose records are vectors. It fills in `understanding`, if given one."""
        table, match, suits, cards, card_suits, card_slots = map(np.ascontiguousarray, features)
        suits = suits.reshape(-1, suits.shape[-1])
        logits = np.full(len(table) * HAND_SIZE, MASKED_LOGIT, np.float32)
        logits[card_slots] = _scores(
            self._layers, table, match, suits, cards, card_suits, understanding
        )
        return logits.reshape(-1, HAND_SIZE)


@kernel
def _scores(
    layers: _Layers,
    table: Floats,
    match: Floats,
    suits: Floats,
    cards: Floats,
    card_suits: Indices,
    understanding: Understanding,
) -> Floats:
    """One logit a card. It goes tile by tile, so that no layer's outputs leave the cache."""
    suit_width, card_width = (
        nonzero_inputs(layers.suit_to_cards),
        nonzero_inputs(layers.card_hidden),
    )
    scores, start = np.empty(len(cards), np.float32), 0
    for first in range(0, len(table), _TILE):
        last, stop = first + _TILE, start
        while stop < len(cards) and card_suits[stop] < last * NUM_SUITS:
            stop += 1
        suit_features = padded_rows(suits[first * NUM_SUITS : last * NUM_SUITS])
        seen = sparse_linear(layers.suit_tower, suit_features, RELU)
        parts = new_rows(len(seen) // NUM_SUITS, 3 * suit_width + table.shape[1] + match.shape[1])
        _gather(seen, suit_width, table[first:], match[first:], parts)
        trunk = sparse_linear(layers.trunk_input, parts, RELU)
        for block in range(len(layers.trunk_blocks)):
            add_rows(trunk, sparse_linear(layers.trunk_blocks[block], trunk, RELU))
        add_rows(understanding[0][first * NUM_SUITS : last * NUM_SUITS], seen)
        add_rows(understanding[1][first:last], trunk)

        by_suit = sparse_linear(layers.suit_to_cards, seen, LINEAR)
        by_kind = sparse_linear(layers.trunk_to_cards, trunk, LINEAR)
        hidden = sparse_linear(layers.card_input, padded_rows(cards[start:stop]), LINEAR)
        _add_contexts(hidden, card_width, card_suits[start:stop], first, by_suit, by_kind)
        hidden = sparse_linear(layers.card_hidden, hidden, RELU)
        weights = sparse_linear(layers.card_logit, padded_rows(match[first:last]), LINEAR)
        _weigh(hidden, weights, card_suits[start:stop], first, scores[start:stop])
        start = stop
    return scores


@lean_kernel
def _gather(suits: Floats, width: int, table: Floats, match: Floats, parts: Floats) -> None:
    """The trunk's inputs: clubs plus diamonds, hearts, spades, the table and the match."""
    for row in range(len(parts)):
        own, out = suits[row * NUM_SUITS :], parts[row]
        for unit in range(width):
            out[unit] = own[0, unit] + own[1, unit]
        out = out[width:]
        for part in (own[2, :width], own[3, :width], table[row], match[row]):
            for unit in range(len(part)):
                out[unit] = part[unit]
            out = out[len(part) :]


@lean_kernel
def _add_contexts(
    cards: Floats, width: int, card_suits: Indices, first: int, by_suit: Floats, by_kind: Floats
) -> None:
    """Add to each card what its suit and the trunk tell it, and apply the ReLU."""
    for row in range(len(cards)):
        place = card_suits[row] - first * NUM_SUITS
        info, suit = place // NUM_SUITS, place % NUM_SUITS
        card, own = cards[row], by_suit[place]
        shared = by_kind[info, max(suit - DIAMONDS, 0) * width :]
        for unit in range(width):
            card[unit] = max(card[unit] + (own[unit] + shared[unit]), np.float32(0))


@lean_kernel
def _weigh(
    hidden: Floats, by_info_state: Floats, card_suits: Indices, skip: int, scores: Floats
) -> None:
    """Each card's units by its info state's weights, in four sums that do not wait for each
    other.
    """
    for row in range(len(scores)):
        weights = by_info_state[card_suits[row] // NUM_SUITS - skip]
        first = second = third = fourth = np.float32(0)
        for quad in range(len(weights) // 4):
            first += hidden[row, 4 * quad] * weights[4 * quad]
            second += hidden[row, 4 * quad + 1] * weights[4 * quad + 1]
            third += hidden[row, 4 * quad + 2] * weights[4 * quad + 2]
            fourth += hidden[row, 4 * quad + 3] * weights[4 * quad + 3]
        scores[row] = first + second + third + fourth
