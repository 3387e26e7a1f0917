"""Single processor instructions, as functions that kernels can call."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CACHE_LINE = 64
_RECORDS_AHEAD = 4
_WORD, _LONG = ir.IntType(32), ir.IntType(64)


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
        is_for_gpu = builder.module.triple.startswith("nvptx")
        # The kernel cache is kept apart by these same features.
        if is_for_gpu or "+bmi2" not in context.codegen().magic_tuple()[2].split(","):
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


def emit_prefetch(builder: Any, pointer: Any, offset: int) -> None:
    """Ask for the line `offset` bytes on, so as to write to it. Any address is harmless."""
    address = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [_WORD(offset)])
    for_writing, into_every_cache, is_data = _WORD(1), _WORD(3), _WORD(1)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _WORD, _WORD, _WORD])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, for_writing, into_every_cache, is_data])


def _define_prefetch_later(_typing_context: Any, record: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        for offset in range(0, record.size, CACHE_LINE):
            emit_prefetch(builder, arguments[0], _RECORDS_AHEAD * record.size + offset)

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
