"""Checks the indices with which users pick tables out of a batch."""

from numbers import Integral
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput, quote
from kafa.envs.engine.table import Indices
from kafa.envs.running.dealer import MAX_TABLES


class BadIndex(BadInput, IndexError):
    """An index that picks no table."""


def check_index(index: object, size: int) -> int:
    if isinstance(index, bool) or not (isinstance(index, Integral) and 0 <= int(index) < size):
        span = f"is 0 to {size - 1:,}" if size else "needs a batch that is not empty"
        raise BadIndex(f"A table's index {span}, not {quote(index)}.")
    return int(index)


def select_rows(indices: Any, size: int) -> Indices:
    """The rows that NumPy would pick along one axis. A lone index picks one row."""
    try:
        picks = indices if isinstance(indices, slice) else np.atleast_1d(indices)
        rows = np.arange(size)[picks if isinstance(picks, slice) or picks.size else []]
    except (IndexError, TypeError, ValueError) as error:
        raise BadIndex(f"{quote(indices)} does not pick from {size:,} games: {error}.") from None
    if rows.ndim != 1 or len(rows) > MAX_TABLES:
        raise BadIndex(f"Pick at most {MAX_TABLES:,} games along one axis, not {rows.shape}.")
    return rows
