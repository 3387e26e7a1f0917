"""Writes a card set as 52 zeros and ones, with a few vector instructions and no branch."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from kafa.envs.cards import NUM_CARDS, CardSet

_WORD_BITS = 32


def _define(_typing_context: Any, out: Any, _start: Any, _cards: Any) -> Any:
    if not (isinstance(out, types.Array) and out.ndim == 1 and out.is_contig and out.mutable):
        return None
    return types.void(out, types.intp, types.int64), _generate


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    out, start, cards = arguments
    array_type = signature.args[0]
    item = context.get_data_type(array_type.dtype)
    data = context.make_array(array_type)(context, builder, out).data
    word = ir.IntType(_WORD_BITS)

    for first in range(0, NUM_CARDS, _WORD_BITS):
        lanes = min(_WORD_BITS, NUM_CARDS - first)
        words, items = ir.VectorType(word, lanes), ir.VectorType(item, lanes)
        # Copy 32 bits of the set into every lane; lane n then tests bit n.
        bits = builder.trunc(builder.lshr(cards, cards.type(first)), word)
        first_lane = builder.insert_element(words(None), bits, word(0))
        every_lane = builder.shuffle_vector(first_lane, first_lane, words(None))
        own_bit = builder.and_(every_lane, words([1 << lane for lane in range(lanes)]))
        is_held = builder.icmp_unsigned("!=", own_bit, words(None))
        target = builder.gep(data, [builder.add(start, start.type(first))])
        builder.store(
            builder.select(is_held, items([1] * lanes), items(None)),
            builder.bitcast(target, items.as_pointer()),
            align=1,
        )


spread_cards = cast(Callable[[Any, int, CardSet], None], intrinsic(_define))
"""For kernels: `out[start + card] = holds(cards, card)`, for all 52 cards."""
