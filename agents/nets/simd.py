"""LLVM intrinsics that the networks' kernels call: mostly vector arithmetic on rows of floats.

Each public name says what it does in plain Python.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kafa.envs.cards import NUM_RANKS, NUM_SUITS, CardSet

LANES = 16
"""Floats in a cache line. LLVM keeps such vectors in registers, and takes longer odd ones apart."""
INPUTS_AT_ONCE = 64

_FLOAT, _WORD, _LONG = ir.FloatType(), ir.IntType(32), ir.IntType(INPUTS_AT_ONCE)
_VECTOR = ir.VectorType(_FLOAT, LANES)


def _starts(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The address of each array among the arguments."""
    return [
        context.make_array(kind)(context, builder, argument).data
        for kind, argument in zip(signature.args, arguments, strict=True)
        if isinstance(kind, types.Array)
    ]


def _vector_at(builder: Any, start: Any, offset: Any, kind: Any = _VECTOR) -> Any:
    return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())


def _in_every_lane(builder: Any, value: Any, lanes: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, lanes)(None))


def _at_least(builder: Any, vector: Any, floor: Any) -> Any:
    floors = _in_every_lane(builder, floor)
    return builder.select(builder.fcmp_ordered("<", vector, floors), floors, vector)


def _define_nonzero_bits(_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (start,) = _starts(context, builder, signature, arguments)
        floats = ir.VectorType(_FLOAT, INPUTS_AT_ONCE)
        block = builder.load(_vector_at(builder, start, _LONG(0), floats), align=1)
        return builder.bitcast(builder.fcmp_unordered("!=", block, floats(None)), _LONG)

    return types.int64(values), generate


def product_adder(lanes: int) -> Callable[..., None]:
    """`sums = max(start + values @ weights, floor)`, over the values whose bit is in `wanted`."""
    parts = [_LONG(first) for first in range(0, lanes, LANES)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start, values, weights, sums = _starts(context, builder, signature, arguments)
        waiting = cgutils.alloca_once_value(builder, arguments[4])
        starts = [builder.load(_vector_at(builder, start, at), align=1) for at in parts]
        totals = [cgutils.alloca_once_value(builder, part) for part in starts]
        loop, end = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(cgutils.is_not_null(builder, arguments[4]), loop, end)
        builder.position_at_end(loop)
        bits = builder.load(waiting)
        place = builder.cttz(bits, cgutils.true_bit)
        value = _in_every_lane(builder, builder.load(builder.gep(values, [place])))
        row = builder.gep(weights, [builder.mul(place, _LONG(lanes))])
        for total, at in zip(totals, parts, strict=True):
            part = builder.load(_vector_at(builder, row, at), align=1)
            product = builder.fmul(value, part, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        builder.store(rest := builder.and_(bits, builder.sub(bits, _LONG(1))), waiting)
        builder.cbranch(cgutils.is_not_null(builder, rest), loop, end)
        builder.position_at_end(end)
        for total, at in zip(totals, parts, strict=True):
            result = _at_least(builder, builder.load(total), arguments[5])
            builder.store(result, _vector_at(builder, sums, at), align=1)

    def define(
        _context: Any, start: Any, values: Any, weights: Any, sums: Any, _wanted: Any, _floor: Any
    ) -> Any:
        return types.void(start, values, weights, sums, types.int64, types.float32), generate

    return cast(Callable[..., None], intrinsic(define))


def _each_vector(builder: Any, width: Any) -> Any:
    return cgutils.for_range_slice(builder, _LONG(0), width, _LONG(LANES), _LONG)


def _define_add(_context: Any, out: Any, first: Any, second: Any, _width: Any, _floor: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, *terms = _starts(context, builder, signature, arguments)
        with _each_vector(builder, arguments[3]) as (at, _):
            parts = [builder.load(_vector_at(builder, term, at), align=1) for term in terms]
            result = _at_least(builder, builder.fadd(*parts), arguments[4])
            builder.store(result, _vector_at(builder, out, at), align=1)

    return types.void(out, first, second, types.int64, types.float32), generate


def _define_copy(_context: Any, out: Any, source: Any, _width: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, source = _starts(context, builder, signature, arguments)
        with _each_vector(builder, arguments[2]) as (at, _):
            vector = builder.load(_vector_at(builder, source, at), align=1)
            builder.store(vector, _vector_at(builder, out, at), align=1)

    return types.void(out, source, types.int64), generate


def _define_dot(_context: Any, first: Any, second: Any, _width: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = _starts(context, builder, signature, arguments)
        total = cgutils.alloca_once_value(builder, _VECTOR(None))
        with _each_vector(builder, arguments[2]) as (at, _):
            parts = [builder.load(_vector_at(builder, factor, at), align=1) for factor in factors]
            builder.store(builder.fadd(builder.load(total), builder.fmul(*parts)), total)
        sums, size = builder.load(total), LANES
        while size := size // 2:
            order = ir.VectorType(_WORD, LANES)([(lane + size) % LANES for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, order))
        return builder.extract_element(sums, _WORD(0))

    return types.float32(first, second, types.int64), generate


def _define_spread_ranks(_context: Any, out: Any, _cards: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        (start,), ranks = _starts(context, builder, signature, arguments), range(NUM_RANKS)
        # The ranks of a suit are four bits apart, so the two halves of the set hold eight and five.
        halves = builder.bitcast(arguments[1], ir.VectorType(_WORD, 2))
        words, floats = ir.VectorType(_WORD, NUM_RANKS), ir.VectorType(_FLOAT, NUM_RANKS)
        by_rank = builder.shuffle_vector(halves, halves, words([rank // 8 for rank in ranks]))
        bits = builder.and_(by_rank, words([1 << rank % 8 * NUM_SUITS for rank in ranks]))
        is_held = builder.icmp_unsigned("!=", bits, words(None))
        flags = builder.select(is_held, floats([1.0] * NUM_RANKS), floats(None))
        builder.store(flags, _vector_at(builder, start, _LONG(0), floats), align=1)

    return types.void(out, types.int64), generate


def _define_record_at(_context: Any, floats: Any, record: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (start,) = _starts(context, builder, signature, arguments)
        return builder.bitcast(start, context.get_value_type(record.dtype))

    return record.dtype(floats, record), generate


def _define_call(_context: Any, _function: Any, weights: Any, info_states: Any, logits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = []
        for kind, argument in zip(signature.args[1:], arguments[1:], strict=True):
            array = context.make_array(kind)(context, builder, argument)
            given += [builder.bitcast(array.data, cgutils.voidptr_t), array.nitems]
        given.pop()
        kind = ir.FunctionType(ir.IntType(8), [argument.type for argument in given])
        result = builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), given)
        return builder.trunc(result, ir.IntType(1))

    is_contiguous = info_states.layout == "C"
    return (
        (types.boolean(types.int64, weights, info_states, logits), generate)
        if is_contiguous
        else None
    )


# These three round `width` up to whole vectors, so they read and write a little past it.
add = cast(Callable[[Any, Any, Any, int, float], None], intrinsic(_define_add))
"""`out[:width] = np.maximum(first[:width] + second[:width], floor)`."""
copy = cast(Callable[[Any, Any, int], None], intrinsic(_define_copy))
"""`out[:width] = source[:width]`."""
dot = cast(Callable[[Any, Any, int], float], intrinsic(_define_dot))
"""`first[:width] @ second[:width]`."""

nonzero_bits = cast(Callable[[Any], int], intrinsic(_define_nonzero_bits))
"""Bit `n` is set where `values[n]` is not 0, for the first 64."""

spread_ranks = cast(Callable[[Any, CardSet], None], intrinsic(_define_spread_ranks))
"""`out[rank]` is 1 where the set holds the club of that rank, and otherwise 0."""

record_at = cast(Callable[[Any, Any], Any], intrinsic(_define_record_at))
"""The first floats of an array, as a record of that dtype which shares their memory."""

call_network = cast(Callable[[int, Any, Any, Any], bool], intrinsic(_define_call))
"""Call the C function at an address, as `Network` describes."""
