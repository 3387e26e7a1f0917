"""Copies floats to memory past the processor's caches.

An ordinary store first reads the line that it replaces. On a batch too large for the caches
that doubles the traffic to memory, which is then what threads wait for.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LANES = 4
_ALIGNMENT = 16


def _define_stream_floats(_typing_context: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        into, out_of = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip((target, source), arguments, strict=True)
        )
        vectors = ir.VectorType(ir.FloatType(), _LANES).as_pointer()
        targets, sources = (
            builder.bitcast(into.data, vectors),
            builder.bitcast(out_of.data, vectors),
        )
        past_the_cache = builder.module.add_metadata([ir.IntType(32)(1)])
        with cgutils.for_range(
            builder, builder.udiv(into.nitems, into.nitems.type(_LANES))
        ) as loop:
            vector = builder.load(builder.gep(sources, [loop.index]), align=1)
            store = builder.store(vector, builder.gep(targets, [loop.index]), align=_ALIGNMENT)
            store.set_metadata("nontemporal", past_the_cache)

    is_valid = all(each.is_contig and each.dtype == types.float32 for each in (target, source))
    return (types.void(target, source), generate) if is_valid else None


def _define_finish_streaming(_typing_context: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


stream_floats = cast(Callable[[Any, Any], None], intrinsic(_define_stream_floats))
"""For kernels: fill `target`, whose start and size are multiples of 16 bytes, from `source`."""

finish_streaming = cast(Callable[[], None], intrinsic(_define_finish_streaming))
"""For kernels: wait until other threads can see what was streamed."""
