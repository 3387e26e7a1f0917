"""Our own vector code gives what NumPy does, here and on a processor with no extensions."""

import os
import subprocess
import sys

import numba
import numpy as np

from kafa.envs.engine.simd import (
    drop_lowest_ones,
    prefetch_later,
    seats_with,
    spread_cards,
    spread_flags,
    spread_seats,
    spread_shares,
)


@numba.njit
def write_all(sets, numbers, points, seat, records, floats, mask):
    prefetch_later(records[0])
    spread_cards(mask, 1, sets[0])
    spread_cards(floats, 1, sets[0])
    spread_flags(floats, 54, sets[1])
    spread_shares(floats, 119, numbers)
    spread_seats(floats, 172, points, seat, 26)
    return seats_with(sets, 0b11 << 50), drop_lowest_ones(sets[0], seat)


def test_on_this_processor():
    choices, records = np.random.default_rng(0), np.zeros(1, [("field", np.int64)])
    for seat in [0, 1, 2, 3] * 25:
        sets, numbers = choices.integers(-(2**63), 2**63, 4), choices.integers(0, 53, 52, np.int8)
        points = choices.integers(-50, 50, 4, np.int32)
        floats, mask = np.full(177, 9, np.float32), np.full(54, 9, np.int8)
        seats, rest = write_all(sets, numbers, points, seat, records, floats, mask)

        bits = sets[:, None] >> np.arange(64) & 1
        shares, by_place = np.float32(numbers) / 52, np.float32(np.roll(points, -seat)) / 26
        assert mask.tolist() == [9, *bits[0, :52], 9]
        assert floats.tolist() == [9, *bits[0, :52], 9, *bits[1], 9, *shares, 9, *by_place, 9]
        assert seats == bits[:, 50:52].any(axis=1) @ [1, 2, 4, 8]
        assert rest == sets[0] - (1 << np.flatnonzero(bits[0])[:seat]).sum()


def test_on_a_generic_processor():
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, __file__], env=generic, check=True)


if __name__ == "__main__":
    test_on_this_processor()
