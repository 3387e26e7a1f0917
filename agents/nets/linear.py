"""The linear layer of the compiled networks, and the one array that holds a network's weights.

It skips every input that is zero. Most features are zero, and so is most of what a ReLU gives, so
this beats a matrix product. A row's result does not depend on the other rows.
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.nets.simd import INPUTS_AT_ONCE, LANES, add, nonzero_bits, product_adder
from kafa.envs.engine.jit import kernel, large_kernel, lean_kernel
from kafa.envs.engine.table import Indices

Floats: TypeAlias = NDArray[np.float32]
Tensors: TypeAlias = Mapping[str, Floats]
"""A network's weights under their names in torch."""
Shapes: TypeAlias = dict[str, tuple[int, ...]]
Linear: TypeAlias = tuple[Floats, Floats | None]
"""A weight (outputs, inputs) and a bias, as torch has them."""
Weights: TypeAlias = NDArray[np.float32]
"""A network's layers as kernels take them: where each lies and its shape, and then the layers."""
Layer: TypeAlias = NDArray[np.float32]
"""Weights by block of outputs, then input, then output. The last input is the bias."""

RELU, LINEAR = 0.0, -np.inf  # The floors of a layer's outputs.

# A block of weights fits the first-level cache, and its sums fit the processor's registers.
_NARROW, _WIDE = 64, 80
_add_narrow, _add_wide = product_adder(_NARROW), product_adder(_WIDE)
_HEADER = 4  # Numbers for each layer. It starts at a whole cache line, so floats hold that exactly.


def shapes_of_linear(name: str, inputs: int, outputs: int, *, bias: bool = True) -> Shapes:
    return {f"{name}.weight": (outputs, inputs)} | ({f"{name}.bias": (outputs,)} if bias else {})


def pack_layers(linears: Sequence[Linear]) -> Weights:
    layers = [_in_blocks(*linear) for linear in linears]
    sizes = [-(-_HEADER * len(layers) // LANES), *(layer.size // LANES for layer in layers)]
    starts = np.cumsum(sizes).tolist()
    weights = aligned(np.zeros(starts[-1] * LANES, np.float32))
    for number, (layer, start) in enumerate(zip(layers, starts, strict=False)):
        weights[_HEADER * number :][:_HEADER] = start, *layer.shape
        weights[start * LANES :][: layer.size] = layer.ravel()
    return weights


def parts_of(weights: Weights) -> list[Floats]:
    """The header, and then each layer, flat."""
    starts = weights[: int(weights[0]) * LANES : _HEADER].astype(np.int64) * LANES
    return np.split(weights, starts[starts > 0])


def aligned(weights: Weights) -> Weights:
    """A copy that begins at a cache line."""
    memory = np.empty(len(weights) + LANES, np.float32)
    copy = memory[-memory.ctypes.data // memory.itemsize % LANES :][: len(weights)]
    copy[:] = weights
    return copy


def _in_blocks(weight: Floats, bias: Floats | None) -> Layer:
    outputs, inputs = weight.shape
    lanes = min(_WIDE, _NARROW, key=lambda lanes: -outputs % lanes)
    blocks = -(-outputs // lanes)
    whole = np.zeros((blocks * lanes, inputs + 1), np.float32)
    whole[:outputs, :-1], whole[:outputs, -1] = weight, 0 if bias is None else bias
    return whole.reshape(blocks, lanes, inputs + 1).swapaxes(1, 2)


@large_kernel
def layer_at(weights: Weights, number: int) -> Layer:
    header = weights[_HEADER * number :]
    start, blocks, inputs, lanes = int(header[0]), int(header[1]), int(header[2]), int(header[3])
    return weights[start * LANES :][: blocks * inputs * lanes].reshape(blocks, inputs, lanes)


@lean_kernel
def num_inputs(weights: Weights, number: int) -> int:
    return int(weights[_HEADER * number + 2]) - 1


@lean_kernel
def is_last_layer(weights: Weights, number: int) -> bool:
    header = weights[_HEADER * number :]
    return int(header[0]) * LANES + int(header[1]) * int(header[2]) * int(header[3]) == len(weights)


@large_kernel
def new_rows(rows: int, width: int) -> Floats:
    """An empty array with room behind it, since layers and `add` go a little past a row's end."""
    memory = np.empty(rows * width + LANES + INPUTS_AT_ONCE, np.float32)
    start = -np.int64(memory.ctypes.data) // memory.itemsize % LANES
    return memory[start : start + rows * width].reshape(rows, width)


@large_kernel
def zero_rows(rows: int, width: int) -> Floats:
    zeros = new_rows(rows, width)
    zeros.fill(0)
    return zeros


@large_kernel
def linear(weights: Weights, number: int, inputs: Floats, floor: float) -> Floats:
    """`max(inputs @ weight + bias, floor)` by that layer, with zeros to fill its last block."""
    return linear_at(weights, number, inputs, np.arange(len(inputs)), floor)


@large_kernel
def linear_at(weights: Weights, number: int, inputs: Floats, rows: Indices, floor: float) -> Floats:
    """As `linear`, but only `rows` are worked out. The others hold anything."""
    layer = layer_at(weights, number)
    outputs = new_rows(len(inputs), len(layer) * layer.shape[2])
    _apply(layer, inputs, rows, outputs, floor, np.empty(len(rows), np.int64))
    return outputs


@lean_kernel
def _apply(
    layer: Layer, inputs: Floats, rows: Indices, outputs: Floats, floor: float, nonzero: Indices
) -> None:
    size, lanes = layer.shape[1] - 1, layer.shape[2]
    for first in range(0, max(size, 1), INPUTS_AT_ONCE):  # With no inputs, it gives its bias.
        left = size - first
        wanted = -1 if left >= INPUTS_AT_ONCE else (1 << left) - 1
        least = np.float32(floor if left <= INPUTS_AT_ONCE else LINEAR)
        # In a loop of its own, so that no sum waits to learn which inputs it takes.
        for place in range(len(rows)):
            nonzero[place] = nonzero_bits(inputs[np.uint64(rows[place]), first:]) & wanted
        for block in range(len(layer)):
            weights = layer[block, first]
            for place in range(len(rows)):
                row = np.uint64(rows[place])
                values, sums = inputs[row, first:], outputs[row, block * lanes :]
                start = sums if first else layer[block, size]
                if lanes == _WIDE:
                    _add_wide(start, values, weights, sums, nonzero[place], least)
                else:
                    _add_narrow(start, values, weights, sums, nonzero[place], least)


@kernel
def add_rows(rows: Floats, change: Floats) -> None:
    """Both are as wide as each other."""
    add(rows, rows, change, rows.size, LINEAR)
