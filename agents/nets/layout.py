"""Named features: the form in which kernels hand a network, or the critic, its inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import NUM_SEATS

NUM_RIVALS = NUM_SEATS - 1
COUNT_UNIT = 4.0
MIDDLE_RANK = 6.0


def record_of(**sizes: int) -> np.dtype[Any]:
    """A record of float32 fields: kernels write it by name, and networks read it as a vector."""
    fields = [(name, np.float32, size if size > 1 else ()) for name, size in sizes.items()]
    return np.dtype(fields, align=True)  # Otherwise a GPU would write them byte by byte.


def width_of(record: np.dtype[Any]) -> int:
    return record.itemsize // np.dtype(np.float32).itemsize


def new_records(record: np.dtype[Any], size: int) -> NDArray[Any]:
    """As `np.zeros`, which takes far longer over a record of many fields."""
    return np.frombuffer(np.zeros(size * record.itemsize, np.uint8), record)


def width_before(record: np.dtype[Any], name: str) -> int:
    """Where a field begins in the record's vector."""
    names = record.names or ()
    return sum(width_of(record[earlier]) for earlier in names[: names.index(name)])


def as_vectors(records: NDArray[Any]) -> NDArray[np.float32]:
    return records.view(np.float32).reshape(*records.shape, width_of(records.dtype))
