"""The full state of a table, hidden cards included, for centralised critics."""

import numpy as np

from kafa.envs.cards import NUM_CARDS, NUM_SEATS
from kafa.envs.encoding.observation import OBSERVATION_SIZE, Observation, write_observation
from kafa.envs.encoding.vector_writes import spread_cards
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import HAND_OVER, Table, Tables

_HANDS = OBSERVATION_SIZE
_PASSED = _HANDS + NUM_SEATS * NUM_CARDS
_TURN = _PASSED + NUM_SEATS * NUM_CARDS
STATE_SIZE = _TURN + NUM_SEATS

STATE_LAYOUT = {
    "observation": slice(0, _HANDS),  # Seat 0's, so its parts run by absolute seat.
    "hands": slice(_HANDS, _PASSED),  # By seat, then card.
    "passed": slice(_PASSED, _TURN),
    "turn": slice(_TURN, STATE_SIZE),  # One-hot; all zero once the episode is over.
}
"""Where each named part lies in a state."""


@kernel
def state_of(tables: Tables) -> Observation:
    """The state of the first table."""
    state = np.empty(STATE_SIZE, np.float32)
    write_state(tables[0], state)
    return state


@kernel
def write_state(table: Table, state: Observation) -> None:
    write_observation(table, 0, state)
    for seat in range(NUM_SEATS):
        spread_cards(state, _HANDS + seat * NUM_CARDS, table.hands[seat])
        spread_cards(state, _PASSED + seat * NUM_CARDS, table.passed[seat])
        state[_TURN + seat] = table.turn == seat and table.phase != HAND_OVER
