"""numba's own compiler fails these: the next array is given the memory of the freed one."""

import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

from kafa.envs.engine.jit import kernel, large_kernel

RECORD = np.dtype([("number", np.int64), ("numbers", np.int64, 9)])
FIRST = np.zeros(1, np.int64)


@kernel
def records_of(number):
    records = np.zeros(1, RECORD)
    records[0].number = records[0].numbers[8] = number
    return records


@large_kernel
def in_a_tuple(number):
    return number, records_of(number)


def from_a_copy(given):
    copies = given.copy()
    record = copies[0]
    return records_of(2)[0].number + record.number


def from_a_call(given):
    numbers = records_of(given[0].number)[0].numbers
    return records_of(2)[0].number + numbers[8]


def from_a_tuple(given):
    _, records = in_a_tuple(given[0].number)
    record = records[0]
    return records_of(2)[0].number + record.number if record.number else 0


def from_chosen_rows(given):
    record = given[np.zeros(1, np.int64)][0]
    return records_of(2)[0].number + record.number


def from_constant_rows(given):
    record = given[FIRST][0]
    return records_of(2)[0].number + record.number


def from_a_loop_that_ends_in_the_middle(given):
    total = 0
    while True:
        copies = given.copy()
        if total:
            return total
        record = copies[0]
        total = records_of(2)[0].number + record.number if record.number else 1


def from_a_branch_in_a_loop(given):
    total = 0
    for number in range(4):
        if number % 2:
            record = given.copy()[0]
            total += records_of(2)[0].number + record.number
        if total > 100:
            return 0
    return total // 2


@pytest.mark.parametrize("function", [it for name, it in vars().items() if name[:5] == "from_"])
def test_a_record_keeps_its_array_until_the_kernel_returns(function):
    compiled, given = kernel(function), records_of(40)
    assert compiled(given) == 42
    _nrt_python.memsys_enable_stats()
    try:
        before = rtsys.get_allocation_stats()
        compiled(given)
        after = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    assert after.free - before.free == after.alloc - before.alloc > 0
