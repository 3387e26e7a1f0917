"""LLVM intrinsics that kernels call: bit counts, prefetches and vector stores.

They are here for speed alone. The rules and the observation can be read, and changed, without
this file: each public name says what it does in plain Python.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kafa.envs.cards import NUM_CARDS, NUM_SEATS, CardSet, Seat

CACHE_LINE = 64
_RECORDS_AHEAD = 4
_STORE_BYTES = 32  # Wider stores would nearly all cross a cache line, which costs double.
# A store waits for its line to come from memory, so each prefetches about one observation ahead.
_BYTES_AHEAD = 33 * CACHE_LINE

_BYTE, _WORD, _LONG, _FLOAT = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.FloatType()


# Single instructions.


def _on_one_word(emit: Callable[[Any, Any], Any]) -> Callable[[int], int]:
    def define(_typing_context: Any, _bits: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return emit(builder, arguments[0])

        return types.int64(types.int64), generate

    return cast(Callable[[int], int], intrinsic(define))


def _define_either(_typing_context: Any, _condition: Any, _if_so: Any, _if_not: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate


def _define_drop_lowest_ones(_typing_context: Any, _bits: Any, _number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, number = arguments
        # The kernel cache is kept apart by these same features.
        if "+bmi2" not in context.codegen().magic_tuple()[2].split(","):
            return context.compile_internal(builder, _drop_one_by_one, signature, arguments)
        deposit = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_LONG, [_LONG, _LONG]), "llvm.x86.bmi.pdep.64"
        )
        return builder.call(deposit, [builder.shl(_LONG(-1), number), bits])

    return types.int64(types.int64, types.int64), generate


def _drop_one_by_one(bits: int, number: int) -> int:
    for _ in range(number):
        bits &= bits - 1
    return bits


def _prefetch(builder: Any, pointer: Any, offset: int) -> None:
    """Ask for the line `offset` bytes on, so as to write to it. Any address is harmless."""
    address = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [_WORD(offset)])
    for_writing, into_every_cache, is_data = _WORD(1), _WORD(3), _WORD(1)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _WORD, _WORD, _WORD])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, for_writing, into_every_cache, is_data])


def _define_prefetch_later(_typing_context: Any, record: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        for offset in range(0, record.size, CACHE_LINE):
            _prefetch(builder, arguments[0], _RECORDS_AHEAD * record.size + offset)

    return types.void(record), generate


count_ones = _on_one_word(lambda builder, bits: builder.ctpop(bits))
trailing_zeros = _on_one_word(lambda builder, bits: builder.cttz(bits, cgutils.false_bit))
leading_zeros = _on_one_word(lambda builder, bits: builder.ctlz(bits, cgutils.false_bit))

either = cast(Callable[[bool, int, int], int], intrinsic(_define_either))
"""`if_so if condition else if_not`, with no branch: for what no processor can predict."""

drop_lowest_ones = cast(Callable[[int, int], int], intrinsic(_define_drop_lowest_ones))
"""`bits` without its lowest `number` ones, where `number` is 0 to 63."""

prefetch_later = cast(Callable[[Any], None], intrinsic(_define_prefetch_later))
"""Given one record of an array, ask for the one that a loop will reach a little later."""


# Vector stores, which write the observation. As loops they take several times as long, because
# numba unrolls them and does not vectorise. They give the same bytes on every processor.


def _is_vector(array: Any, *items: Any) -> bool:
    is_array = isinstance(array, types.Array)
    return is_array and array.ndim == 1 and array.is_contig and array.dtype in items


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _load(builder: Any, data: Any, start: int, item: Any, lanes: int) -> Any:
    source = builder.gep(data, [_LONG(start)])
    return builder.load(builder.bitcast(source, ir.VectorType(item, lanes).as_pointer()), align=1)


def _store(builder: Any, vector: Any, data: Any, start: Any) -> None:
    target = builder.bitcast(builder.gep(data, [start]), vector.type.as_pointer())
    builder.store(vector, target, align=1)


def _store_runs(builder: Any, data: Any, size: int, lanes: int, run: Callable[[int], Any]) -> None:
    """Store `size` items as `run(first)`, `lanes` at a time. The last run may overlap."""
    for number, first in enumerate([*range(0, size - lanes, lanes), size - lanes]):
        if number * _STORE_BYTES % CACHE_LINE == 0:
            _prefetch(builder, data, _BYTES_AHEAD + number * _STORE_BYTES)
        _store(builder, run(first), data, _LONG(first))


def _every_lane(builder: Any, value: Any, lanes: int) -> Any:
    first_lane = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _WORD(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_WORD, lanes)(None))


def _bit_spreader(size: int) -> Callable[[Any, int, int], None]:
    def define(_typing_context: Any, out: Any, _start: Any, _bits: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            array, start, bits = arguments
            item = context.get_data_type(out.dtype)
            lanes = _STORE_BYTES // context.get_abi_sizeof(item)
            words, items = ir.VectorType(_WORD, lanes), ir.VectorType(item, lanes)

            def run(first: int) -> Any:
                # Every lane gets the first or the last 32 bits, and tests its own.
                skipped = 0 if first + lanes <= _WORD.width else size - _WORD.width
                word = builder.trunc(builder.lshr(bits, _LONG(skipped)), _WORD)
                own_bits = words([1 << first - skipped + lane for lane in range(lanes)])
                own = builder.and_(_every_lane(builder, word, lanes), own_bits)
                is_set = builder.icmp_unsigned("==", own, own_bits)
                return builder.select(is_set, items([1] * lanes), items(None))

            data = builder.gep(_data(context, builder, out, array), [start])
            _store_runs(builder, data, size, lanes, run)

        is_valid = _is_vector(out, types.float32, types.int8, types.boolean)
        return (types.void(out, types.intp, types.int64), generate) if is_valid else None

    return cast(Callable[[Any, int, int], None], intrinsic(define))


def _define_spread_shares(_typing_context: Any, out: Any, _start: Any, numbers: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        array, start, source = arguments
        lanes = _STORE_BYTES // context.get_abi_sizeof(_FLOAT)
        floats = ir.VectorType(_FLOAT, lanes)

        def run(first: int) -> Any:
            values = _load(builder, _data(context, builder, numbers, source), first, _BYTE, lanes)
            return builder.fdiv(builder.sitofp(values, floats), floats([NUM_CARDS] * lanes))

        data = builder.gep(_data(context, builder, out, array), [start])
        _store_runs(builder, data, NUM_CARDS, lanes, run)

    is_valid = _is_vector(out, types.float32) and _is_vector(numbers, types.int8)
    return (types.void(out, types.intp, numbers), generate) if is_valid else None


def _define_spread_seats(
    _typing_context: Any, out: Any, _start: Any, numbers: Any, _seat: Any, _whole: Any
) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        array, start, source, seat, whole = arguments
        words, floats = ir.VectorType(_WORD, NUM_SEATS), ir.VectorType(_FLOAT, NUM_SEATS)
        data = _data(context, builder, numbers, source)
        by_seat, by_place = _load(builder, data, 0, _WORD, NUM_SEATS), words(None)
        seats = builder.add(_every_lane(builder, seat, NUM_SEATS), words(list(range(NUM_SEATS))))
        seats = builder.and_(seats, words([NUM_SEATS - 1] * NUM_SEATS))
        for place in map(_WORD, range(NUM_SEATS)):  # The compiler makes one shuffle of this.
            number = builder.extract_element(by_seat, builder.extract_element(seats, place))
            by_place = builder.insert_element(by_place, number, place)
        wholes = builder.sitofp(_every_lane(builder, whole, NUM_SEATS), floats)
        shares = builder.fdiv(builder.sitofp(by_place, floats), wholes)
        _store(builder, shares, _data(context, builder, out, array), start)

    is_valid = _is_vector(out, types.float32) and _is_vector(numbers, types.int32)
    signature = types.void(out, types.intp, numbers, types.int32, types.int32)
    return (signature, generate) if is_valid else None


def _define_seats_with(_typing_context: Any, sets: Any, _cards: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        source, cards = arguments
        by_seat = _load(builder, _data(context, builder, sets, source), 0, _LONG, NUM_SEATS)
        shared = builder.and_(by_seat, _every_lane(builder, cards, NUM_SEATS))
        has_any = builder.icmp_unsigned("!=", shared, shared.type(None))
        return builder.zext(builder.bitcast(has_any, ir.IntType(NUM_SEATS)), _LONG)

    return (types.int64(sets, types.int64), generate) if _is_vector(sets, types.int64) else None


spread_cards = _bit_spreader(NUM_CARDS)
"""`out[start + card] = holds(cards, card)`, for every card."""

spread_flags = _bit_spreader(_LONG.width)
"""The same, for all 64 bits of a word."""

spread_shares = cast(Callable[[Any, int, Any], None], intrinsic(_define_spread_shares))
"""`out[start + card] = numbers[card] / 52`, for every card."""

spread_seats = cast(Callable[[Any, int, Any, Seat, int], None], intrinsic(_define_spread_seats))
"""`out[start + place] = numbers[seat_after(seat, place)] / whole`, for every place."""

seats_with = cast(Callable[[Any, CardSet], int], intrinsic(_define_seats_with))
"""Bit `seat` is set if `sets[seat]` holds any of `cards`."""
