"""Observations, masks and states of many tables, each in a new array."""

from typing import Any

import numpy as np

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_CARDS, NUM_SEATS
from kafa.envs.encoding.observation import (
    OBSERVATION_SIZE,
    Mask,
    Observation,
    write_mask,
    write_observation,
)
from kafa.envs.encoding.state import STATE_SIZE, write_state
from kafa.envs.engine.kernels import lean_kernel
from kafa.envs.engine.table import Indices, Tables
from kafa.envs.view import check_seat


def observations_of(tables: Tables, seat: Any = None) -> Observation:
    """What `seat` sees at each table. It is one seat, one for each table, or the seat to act."""
    seats = tables["turn"].astype(np.int64) if seat is None else _check_seats(seat, len(tables))
    observations = np.empty((len(tables), OBSERVATION_SIZE), np.float32)
    _write_observations(tables, seats, observations)
    return observations


def masks_of(tables: Tables) -> Mask:
    """The legal cards of the seat to act at each table."""
    masks = np.empty((len(tables), NUM_CARDS), np.int8)
    _write_masks(tables, masks)
    return masks


def states_of(tables: Tables) -> Observation:
    states = np.empty((len(tables), STATE_SIZE), np.float32)
    _write_states(tables, states)
    return states


def _check_seats(seat: Any, size: int) -> Indices:
    if not isinstance(seat, list | tuple | np.ndarray):
        return np.full(size, check_seat(seat), np.int64)
    try:
        seats = np.broadcast_to(seat, size)
    except ValueError:
        raise BadInput(f"Give one seat, or one for each of {size:,}, not {quote(seat)}.") from None
    is_seat = np.isin(seats, range(NUM_SEATS)) & (seats.dtype.kind in "iu")
    if not is_seat.all():
        check_seat(seats[~is_seat].item(0))
    return seats.astype(np.int64)


@lean_kernel
def _write_observations(tables: Tables, seats: Indices, observations: Observation) -> None:
    for row in range(len(tables)):
        write_observation(tables[row], seats[row], observations[row])


@lean_kernel
def _write_masks(tables: Tables, masks: Mask) -> None:
    for row in range(len(tables)):
        write_mask(tables[row], tables[row].turn, masks[row])


@lean_kernel
def _write_states(tables: Tables, states: Observation) -> None:
    for row in range(len(tables)):
        write_state(tables[row], states[row])
