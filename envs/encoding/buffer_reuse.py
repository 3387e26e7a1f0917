"""New arrays without the page faults: memory is taken back once nobody can reach it."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.envs.engine.instructions import CACHE_LINE

_BLOCKS_KEPT = 3


class Recycler:
    """Stands in for `np.empty(shape, np.float32)`.

    The allocator hands a large freed array back to the system, and touching new pages then
    costs more than a step. Every view and tensor of an array keeps that array alive, so its
    memory is free exactly when a weak reference to it has died.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._loans: list[tuple[memoryview, weakref.ref[Any]]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Recycler, (self._shape,)

    def empty(self) -> NDArray[np.float32]:
        block = self._free_block()
        array: NDArray[np.float32] = np.frombuffer(block, np.float32)
        self._loans.append((block, weakref.ref(array)))
        # A caller who keeps old arrays owns them; we only forget them.
        del self._loans[:-_BLOCKS_KEPT]
        return array.reshape(self._shape)

    def _free_block(self) -> memoryview:
        for place, (_, array) in enumerate(self._loans):
            if array() is None:
                return self._loans.pop(place)[0]
        size = self._shape[0] * self._shape[1] * np.dtype(np.float32).itemsize
        memory = np.empty(size + CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % CACHE_LINE
        return memory[start : start + size].data
