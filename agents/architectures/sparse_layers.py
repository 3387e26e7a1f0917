"""Linear layers for play, compiled, which skip every input that is zero.

Most facts are zero, and so is most of what a ReLU gives, so this is several times as fast as a
matrix product. A row's result does not depend on the other rows, or on how many there are.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from kafa.envs.engine.kernels import kernel, lean_kernel

Floats: TypeAlias = NDArray[np.float32]

# A block of weights fits the first-level cache, and its sums fit the processor's registers.
_INPUTS = 64
_NARROW, _WIDE = 64, 80
_ROWS = 64  # Enough to use a block well, and few enough to stay cached until the next.
_CACHE_LINE = 16  # In floats.


class SparseLayer:
    """A copy of a torch layer's weights."""

    def __init__(self, weight: Floats, bias: Floats | None = None) -> None:
        self._width, inputs = weight.shape
        lanes = min(_WIDE, _NARROW, key=lambda lanes: -self._width % lanes)
        whole = np.zeros((self._width + -self._width % lanes, inputs + 1), np.float32)
        whole[: self._width, :-1], whole[: self._width, -1] = weight, 0 if bias is None else bias
        # By block of outputs, then input, then output. The last input is the bias.
        self._blocks = _aligned(whole.size).reshape(-1, inputs + 1, lanes)
        self._blocks[:] = whole.reshape(-1, lanes, inputs + 1).transpose(0, 2, 1)

    def __call__(self, inputs: Floats, *, relu: bool = False) -> Floats:
        """(N, inputs) to (N, outputs)."""
        if inputs.shape[1:] != (self._blocks.shape[1] - 1,):
            raise ValueError(f"The layer does not take inputs of shape {inputs.shape}.")
        return _apply(self._blocks, np.ascontiguousarray(inputs), relu)[:, : self._width]


@kernel
def _aligned(size: int) -> Floats:
    memory = np.empty(size + _CACHE_LINE, np.float32)
    start = -np.int64(memory.ctypes.data) // memory.itemsize % _CACHE_LINE
    return memory[start : start + size]


@kernel
def _apply(blocks: Floats, inputs: Floats, relu: bool) -> Floats:
    width = len(blocks) * blocks.shape[2]
    outputs = _aligned(len(inputs) * width).reshape(len(inputs), width)
    # Reading a whole block of inputs would run past the array's end, so the last rows are copied.
    spare = _INPUTS // inputs.shape[1] + 1
    safe = max(len(inputs) - spare, 0)
    last = np.zeros((2 * spare, inputs.shape[1]), np.float32)
    for row in range(safe, len(inputs)):
        for place in range(inputs.shape[1]):
            last[row - safe, place] = inputs[row, place]
    for first in range(0, safe, _ROWS):
        _apply_to_rows(blocks, inputs[first:], outputs[first : min(first + _ROWS, safe)], relu)
    _apply_to_rows(blocks, last, outputs[safe:], relu)
    return outputs


@lean_kernel
def _apply_to_rows(blocks: Floats, inputs: Floats, outputs: Floats, relu: bool) -> None:
    size, lanes = inputs.shape[1], blocks.shape[2]
    for block in range(len(blocks)):
        for first in range(0, size, _INPUTS):
            weights, left = blocks[block, first], size - first
            wanted = -1 if left >= _INPUTS else (1 << left) - 1
            floor = np.float32(0 if relu and left <= _INPUTS else -np.inf)
            for row in range(len(outputs)):
                values, sums = inputs[row, first:], outputs[row, block * lanes :]
                start = sums if first else blocks[block, size]
                if lanes == _WIDE:
                    _add_wide(start, values, weights, sums, wanted, floor)
                else:
                    _add_narrow(start, values, weights, sums, wanted, floor)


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
