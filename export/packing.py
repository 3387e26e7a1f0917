"""Weights as bot.mjs holds them. They are nearly all of its download, so they are packed tightly.

A tensor's weights are whole multiples of a step, in zigzag code. Each 64 of them are Rice-coded:
five bits for a shift, and then each code's high part in unary and its low bits. A shift of 31
stands for 64 zeros. A tensor with a step of 0 is plain floats. js/wasm.mjs reads this back.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kafa.agents.nets.linear import Floats

_LEAST_TO_ROUND = 1_000  # Smaller tensors take little room, and are often exact constants.
_BLOCK, _SHIFT_BITS, _ALL_ZEROS = 64, 5, 31
_MOST_BITS = 24  # Of a shift, and of a unary part: the reader sees 25 bits at a time.
_TRIAL_BITS, _MOST_EXTRA_BITS = 12, 2


class RoundedTensor(NamedTuple):
    """Flat weights that are whole multiples of `step`. A step of 0 means any floats."""

    values: Floats
    step: float

    @classmethod
    def of(cls, tensor: Floats, bits: float | None) -> Self:
        """Rounded to 2**-bits of its typical size."""
        values = tensor.ravel().astype(np.float64)
        typical = math.sqrt(np.square(values).sum() / max(np.count_nonzero(values), 1))
        if bits is not None and tensor.size >= _LEAST_TO_ROUND and 0 < typical < math.inf:
            is_whole = (values == values.round()).all()
            step = 1.0 if is_whole else float(f"{typical * 2.0**-bits:.3g}")
            if np.abs(values).max() < step * 2 ** (_MOST_BITS + 2):
                return cls((np.round(values / step) * step).astype(np.float32), step)
        return cls(tensor.ravel(), 0)


def extra_bits(tensors: Sequence[Floats], run: Callable[[list[Floats]], Floats]) -> list[float]:
    """How many bits more than usual each tensor deserves, by what its rounding does to `run`.

    The size is least for a given error when each weight adds as much to the error as any other.
    """
    exact, errors = run([*tensors]), np.zeros(len(tensors))
    for place, tensor in enumerate(tensors):
        if (trial := RoundedTensor.of(tensor, _TRIAL_BITS)).step:
            changed = run([*tensors[:place], trial.values, *tensors[place + 1 :]])
            errors[place] = np.square(changed - exact).sum() / tensor.size
    usual = np.median(errors[errors > 0]) if errors.any() else 1
    return [*np.log2(np.clip(np.sqrt(errors / usual), 2**-_MOST_EXTRA_BITS, 2**_MOST_EXTRA_BITS))]


def pack(tensors: Iterable[RoundedTensor]) -> bytes:
    numbers, sizes = np.concatenate([*map(_fields_of, tensors), [[0], [32]]], 1)
    ends = np.cumsum(sizes)
    bits = np.zeros(ends[-1], np.uint8)
    for place in range(32):
        bits[ends[numbers >> place & 1 == 1] - 1 - place] = 1
    return np.packbits(bits).tobytes()


def _fields_of(tensor: RoundedTensor) -> NDArray[np.int64]:
    """(2, fields): numbers, and how many bits each is written in."""
    if not tensor.step:
        return np.stack([tensor.values.view(np.uint32), np.full(tensor.values.size, 32)])
    multiples = np.round(tensor.values.astype(np.float64) / tensor.step).astype(np.int64)
    spare = (0, -len(multiples) % _BLOCK)
    codes = np.pad(multiples << 1 ^ multiples >> 63, spare).reshape(-1, _BLOCK)
    highs = codes >> np.arange(_MOST_BITS)[:, None, None]
    costs = highs.sum(2) + _BLOCK * np.arange(_MOST_BITS)[:, None]
    shifts = np.where(highs.max(2) < _MOST_BITS, costs, np.inf).argmin(0)[:, None]
    # The 1 that ends the unary part goes in front of the low bits.
    numbers, sizes = 1 << shifts | codes & (1 << shifts) - 1, (codes >> shifts) + 1 + shifts
    has_any = codes.any(1, keepdims=True)
    is_written = has_any & np.pad(np.ones(len(multiples), bool), spare).reshape(codes.shape)
    heads = np.where(has_any, shifts, _ALL_ZEROS), np.full(shifts.shape, _SHIFT_BITS)
    parts = zip(heads, (numbers, sizes), strict=True)
    return np.stack([np.hstack([head, body * is_written]).ravel() for head, body in parts])
