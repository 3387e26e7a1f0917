"""The layers that kafa's networks share: a few in torch, and a sparse linear layer for numba."""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor, nn

from kafa.envs.engine.jit import kernel, lean_kernel

SUIT_KINDS = 3  # Clubs and diamonds are one kind; hearts; spades.


def dense(inputs: int, outputs: int, gain: float = 2**0.5, *, bias: bool = True) -> nn.Linear:
    """A linear layer with orthogonal weights and zero biases."""
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.orthogonal_(layer.weight, gain)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def pool_suits(suits: Tensor) -> list[Tensor]:
    """Clubs and diamonds play alike, so only their sum goes on: each teaches the other."""
    clubs, diamonds, hearts, spades = suits.unbind(1)
    return [clubs + diamonds, hearts, spades]


def for_each_suit(by_kind: Tensor) -> Tensor:
    """The way back from `pool_suits`: (B, 3 × width) as (B, 4, width)."""
    # `chunk` would export only to a later opset.
    minor, hearts, spades = by_kind.unflatten(1, (SUIT_KINDS, -1)).unbind(1)
    return torch.stack([minor, minor, hearts, spades], 1)


# The numba layer skips every input that is zero. Most features are zero, and so is most of what a
# ReLU gives, so this beats a matrix product. A row's result does not depend on the other rows.

Floats: TypeAlias = NDArray[np.float32]
Layer: TypeAlias = NDArray[np.float32]
"""Weights by block of outputs, then input, then output. The last input is the bias."""

RELU, LINEAR = 0.0, -np.inf  # The floors of a layer's outputs.

# A block of weights fits the first-level cache, and its sums fit the processor's registers.
_INPUTS = 64
_NARROW, _WIDE = 64, 80
_CACHE_LINE = 16  # In floats.


def arrays_of(module: nn.Module) -> dict[str, Floats]:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def layer_of(weight: Floats, bias: Floats | None = None) -> Layer:
    """A copy of a torch layer's weights, as `sparse_linear` takes them."""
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
def num_inputs(layer: Layer) -> int:
    inputs: int = layer.shape[1] - 1
    return inputs


@kernel
def sparse_linear(layer: Layer, inputs: Floats, floor: float) -> Floats:
    """`max(inputs @ weights + bias, floor)`, with zeros after it to fill the last block."""
    if inputs.shape[1] < num_inputs(layer):
        raise ValueError("The layer needs wider inputs.")
    outputs = new_rows(len(inputs), len(layer) * layer.shape[2])
    _apply(layer, inputs, outputs, floor)
    return outputs


@lean_kernel
def _apply(layer: Layer, inputs: Floats, outputs: Floats, floor: float) -> None:
    size, lanes = num_inputs(layer), layer.shape[2]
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
