"""Writes one number for each of the 52 cards, with a few vector instructions and no branch.

Written as loops, these take several times as long: numba unrolls them and does not vectorise.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from kafa.envs.cards import NUM_CARDS, CardSet

_WORD = ir.IntType(32)


def _is_vector(array: Any) -> bool:
    return isinstance(array, types.Array) and array.ndim == 1 and array.is_contig


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _store(builder: Any, vector: Any, data: Any, start: Any) -> None:
    target = builder.bitcast(builder.gep(data, [start]), vector.type.as_pointer())
    builder.store(vector, target, align=1)


def _define_spread_cards(_typing_context: Any, out: Any, _start: Any, _cards: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        array, start, cards = arguments
        data, item = _data(context, builder, out, array), context.get_data_type(out.dtype)
        for first in range(0, NUM_CARDS, _WORD.width):
            lanes = min(_WORD.width, NUM_CARDS - first)
            words, items = ir.VectorType(_WORD, lanes), ir.VectorType(item, lanes)
            # Copy 32 bits of the set into every lane; lane n then tests bit n.
            bits = builder.trunc(builder.lshr(cards, cards.type(first)), _WORD)
            first_lane = builder.insert_element(words(None), bits, _WORD(0))
            every_lane = builder.shuffle_vector(first_lane, first_lane, words(None))
            own_bit = builder.and_(every_lane, words([1 << lane for lane in range(lanes)]))
            is_held = builder.icmp_unsigned("!=", own_bit, words(None))
            values = builder.select(is_held, items([1] * lanes), items(None))
            _store(builder, values, data, builder.add(start, start.type(first)))

    return (types.void(out, types.intp, types.int64), generate) if _is_vector(out) else None


def _define_spread_shares(_typing_context: Any, out: Any, _start: Any, numbers: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        array, start, source = arguments
        bytes_ = ir.VectorType(ir.IntType(8), NUM_CARDS)
        floats = ir.VectorType(context.get_data_type(out.dtype), NUM_CARDS)
        address = builder.bitcast(_data(context, builder, numbers, source), bytes_.as_pointer())
        values = builder.sitofp(builder.load(address, align=1), floats)
        shares = builder.fdiv(values, floats([NUM_CARDS] * NUM_CARDS))
        _store(builder, shares, _data(context, builder, out, array), start)

    is_valid = _is_vector(out) and _is_vector(numbers) and numbers.dtype == types.int8
    return (types.void(out, types.intp, numbers), generate) if is_valid else None


spread_cards = cast(Callable[[Any, int, CardSet], None], intrinsic(_define_spread_cards))
"""For kernels: `out[start + card] = holds(cards, card)`, for every card."""

spread_shares = cast(Callable[[Any, int, Any], None], intrinsic(_define_spread_shares))
"""For kernels: `out[start + card] = numbers[card] / 52`, for every card."""
