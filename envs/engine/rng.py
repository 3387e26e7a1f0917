"""Counter-based random numbers, with keys that split as JAX's do.

A random number is a function of a key and a counter, and there is no generator state. So results
do not depend on the order of the work, nor on how it is shared among workers.
"""

from enum import IntEnum
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, quote
from kafa.envs.engine.jit import kernel

Key: TypeAlias = int
"""63 random bits. Turn it into a number with `pick` or `uniform`, or `derive` more keys."""
Keys: TypeAlias = NDArray[np.int64]

MAX_SEED = 2**63 - 1


class Stream(IntEnum):
    """Each use of a seed has its own keys, so that no benchmark deal is ever trained on."""

    ENV = 0
    AGENT = 1
    EVALUATION = 2
    TRAINING = 3
    VALIDATION = 4


@kernel
def derive(key: Key, index: int) -> Key:
    """Child `index` of `key`, as JAX's `fold_in`: output `index` of a SplitMix64 generator."""
    bits = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@kernel
def derive_range(key: Key, start: int, stop: int) -> Keys:
    """The children of `key` from `start` up to `stop`."""
    keys = np.empty(stop - start, np.int64)
    for index in range(start, stop):
        keys[index - start] = derive(key, index)
    return keys


@kernel
def pick(key: Key, choices: int) -> int:
    """A whole number below `choices`, which is at most 2**23."""
    return ((key >> 23) * choices) >> 40


@kernel
def uniform(key: Key) -> float:
    """A number from 0 up to, but not including, 1."""
    return (key >> 10) * 2.0**-53


def check_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) <= MAX_SEED:
        raise BadInput(f"A seed is a whole number from 0 to 2**63 - 1, not {quote(seed)}.")
    return int(seed)


def root_key(seed: int, stream: Stream) -> Key:
    """The key that everything in one use of a user's seed derives from."""
    return derive(check_seed(seed), int(stream))
