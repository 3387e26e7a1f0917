"""The observation and the global state of `hearts_v0`: their layout, encoding and spaces.

Both are frozen: any change to them is a new env version. Parts that run by seat start with the
observer and go left. Parts that run by card use card ids. decoding.py goes the other way.
"""

from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, NUM_SUITS, Seat, check_seat
from kafa.envs.engine.bitboards import ALL_CARDS, PENALTY_CARDS, suit_of
from kafa.envs.engine.jit import inline_kernel, kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.simd import (
    seats_with,
    spread_cards,
    spread_flags,
    spread_seats,
    spread_shares,
)
from kafa.envs.engine.table import (
    HAND_OVER,
    MOON_ADD,
    MOON_CHOOSE,
    MOON_SUBTRACT,
    PASSING,
    Indices,
    Table,
    TableRules,
    Tables,
    cards_in_trick,
    received_cards,
    seat_after,
)

ENV_VERSION = "hearts_v0"

Observation: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.int8]

RULE_POINTS_UNIT = 32.0
MATCH_POINTS_UNIT = 512.0

_PART_SIZES = {
    "hand": NUM_CARDS,
    "passed": NUM_CARDS,
    "received": NUM_CARDS,
    "played": NUM_SEATS * NUM_CARDS,  # By seat, then card; this trick included.
    "play_order": NUM_CARDS,  # n / 52 for the nth card played.
    "trick": NUM_CARDS,  # The cards of the unfinished trick.
    "voids": NUM_SEATS * NUM_SUITS,  # By seat, then suit: it has failed to follow.
    "points": NUM_SEATS,  # Taken in this hand, as a share of a hand's penalty points.
    "took_penalty": NUM_SEATS,
    "took_trick": NUM_SEATS,
    "totals": NUM_SEATS,  # As a share of the match limit.
    "led_suit": NUM_SUITS,
    "winning_seat": NUM_SEATS,  # Of the unfinished trick.
    "trick_size": NUM_SEATS,  # One-hot: 0 to 3 cards lie on the table.
    "pass_direction": NUM_SEATS,  # One-hot: hold, left, across, right.
    "passing": 1,
    "to_act": 1,
    "hearts_broken": 1,
    "rules": 13,  # Nine flags, then four amounts.
}
LAYOUT = {
    name: slice(end - size, end)
    for (name, size), end in zip(_PART_SIZES.items(), accumulate(_PART_SIZES.values()), strict=True)
}
"""Where each named part lies in an observation."""
OBSERVATION_SIZE = sum(_PART_SIZES.values())

_HAND = LAYOUT["hand"].start
_PASSED = LAYOUT["passed"].start
_RECEIVED = LAYOUT["received"].start
_PLAYED = LAYOUT["played"].start
_PLAY_ORDER = LAYOUT["play_order"].start
_TRICK = LAYOUT["trick"].start
_VOIDS = LAYOUT["voids"].start
_POINTS = LAYOUT["points"].start
_TOOK_PENALTY = LAYOUT["took_penalty"].start
_TOOK_TRICK = LAYOUT["took_trick"].start
_TOTALS = LAYOUT["totals"].start
_LED_SUIT = LAYOUT["led_suit"].start
_WINNING_SEAT = LAYOUT["winning_seat"].start
_TRICK_SIZE = LAYOUT["trick_size"].start
_PASS_DIRECTION = LAYOUT["pass_direction"].start
_PASSING = LAYOUT["passing"].start
_TO_ACT = LAYOUT["to_act"].start
_HEARTS_BROKEN = LAYOUT["hearts_broken"].start
_RULES, _RULE_FLAGS = LAYOUT["rules"].start, 9


@kernel
def write_mask(table: Table, seat: Seat, out: Mask) -> None:
    spread_cards(out, 0, table.legal if table.turn == seat else 0)


@inline_kernel
def write_observation(table: Table, seat: Seat, out: Observation) -> None:
    """Write all that `seat` knows. `table` may be the real one or that seat's `InfoState`."""
    seat &= 3  # Masked, it needs no test for sign.
    spread_cards(out, _HAND, table.hands[seat])
    spread_cards(out, _PASSED, table.passed[seat])
    spread_cards(out, _RECEIVED, received_cards(table, seat))
    for place in range(NUM_SEATS):
        spread_cards(out, _PLAYED + place * NUM_CARDS, table.played[seat_after(seat, place)])
    spread_shares(out, _PLAY_ORDER, table.play_numbers)
    spread_cards(out, _TRICK, table.trick)

    # The flags run to the end, and leave gaps for the amounts.
    rules = table.rules
    spread_flags(out, _VOIDS, _flags(table, seat) | _rule_flags(rules))
    spread_seats(out, _POINTS, table.points, seat, points_in(rules, PENALTY_CARDS))
    spread_seats(out, _TOTALS, table.totals, seat, rules.match_points)
    _write_rule_amounts(rules, out, _RULES + _RULE_FLAGS)


@kernel
def write_rule_values(rules: TableRules, out: Observation) -> None:
    """The observation's `rules` part alone."""
    for place in range(_RULE_FLAGS):
        out[place] = _rule_flags(rules) & _flag(_RULES + place, True) != 0
    _write_rule_amounts(rules, out, _RULE_FLAGS)


@inline_kernel
def _write_rule_amounts(rules: TableRules, out: Observation, start: int) -> None:
    out[start] = rules.jack_points / RULE_POINTS_UNIT
    out[start + 1] = rules.no_tricks_points / RULE_POINTS_UNIT
    out[start + 2] = rules.queen_points / RULE_POINTS_UNIT
    out[start + 3] = rules.match_points / MATCH_POINTS_UNIT


@inline_kernel
def _flags(table: Table, seat: Seat) -> int:
    """The zeros and ones from `voids` to `hearts_broken`, gathered as bits.

    Written one by one, each would be a branch that the processor cannot predict.
    """
    flags = 0
    for place in range(NUM_SEATS):
        # The four lowest cards are one of each suit.
        flags |= (table.voids[seat_after(seat, place)] & 0b1111) << place * NUM_SUITS
    return (
        flags
        | _seat_flags(_TOOK_PENALTY, seats_with(table.taken, PENALTY_CARDS), seat)
        | _seat_flags(_TOOK_TRICK, seats_with(table.taken, ALL_CARDS), seat)
        | _flag(_LED_SUIT + suit_of(table.winning_card), table.trick != 0)
        | _flag(_WINNING_SEAT + seat_after(table.winning_seat, -seat), table.trick != 0)
        | _flag(_TRICK_SIZE + cards_in_trick(table), True)
        | _flag(_PASS_DIRECTION + table.direction, True)
        | _flag(_PASSING, table.phase == PASSING)
        | _flag(_TO_ACT, (table.turn == seat) & (table.legal != 0))
        | _flag(_HEARTS_BROKEN, table.hearts_broken)
    )


@kernel
def _flag(position: int, is_set: bool) -> int:
    return int(is_set) << (position - _VOIDS)


@kernel
def _seat_flags(position: int, seats: int, observer: Seat) -> int:
    """One bit for each seat, turned so that the observer's comes first."""
    twice = seats << NUM_SEATS | seats
    return (twice >> observer & 0b1111) << (position - _VOIDS)


@inline_kernel
def _rule_flags(rules: TableRules) -> int:
    return (
        _flag(_RULES, rules.passing)
        | _flag(_RULES + 1, rules.clean_first_trick)
        | _flag(_RULES + 2, rules.lead_any_club)
        | _flag(_RULES + 3, rules.must_break_hearts)
        | _flag(_RULES + 4, rules.queen_breaks_hearts)
        | _flag(_RULES + 5, rules.lead_hearts_instead_of_queen)
        | _flag(_RULES + 6, rules.hearts_cost_rank)
        | _flag(_RULES + 7, (rules.moon == MOON_ADD) | (rules.moon == MOON_CHOOSE))
        | _flag(_RULES + 8, (rules.moon == MOON_SUBTRACT) | (rules.moon == MOON_CHOOSE))
    )


# The global state: a whole table, hidden cards included, for centralised critics.

_HANDS = OBSERVATION_SIZE
_STATE_PASSED = _HANDS + NUM_SEATS * NUM_CARDS
_TURN = _STATE_PASSED + NUM_SEATS * NUM_CARDS
STATE_SIZE = _TURN + NUM_SEATS

STATE_LAYOUT = {
    "observation": slice(0, _HANDS),  # Seat 0's, so its parts run by absolute seat.
    "hands": slice(_HANDS, _STATE_PASSED),  # By seat, then card.
    "passed": slice(_STATE_PASSED, _TURN),
    "turn": slice(_TURN, STATE_SIZE),  # One-hot; all zero once the episode is over.
}
"""Where each named part lies in a state."""


@kernel
def write_state(table: Table, state: Observation) -> None:
    write_observation(table, 0, state)
    for seat in range(NUM_SEATS):
        spread_cards(state, _HANDS + seat * NUM_CARDS, table.hands[seat])
        spread_cards(state, _STATE_PASSED + seat * NUM_CARDS, table.passed[seat])
        state[_TURN + seat] = table.turn == seat and table.phase != HAND_OVER


# Observations, masks and states of many tables, each in a new array.


def observations_of(tables: Tables, seat: Any = None) -> Observation:
    """(N, 532): what `seat` sees. It is one seat, one for each table, or the seat to act."""
    seats = tables["turn"].astype(np.int64) if seat is None else _check_seats(seat, len(tables))
    observations = np.empty((len(tables), OBSERVATION_SIZE), np.float32)
    _write_observations(tables, seats, observations)
    return observations


def masks_of(tables: Tables) -> Mask:
    """(N, 52): the legal cards of the seat to act at each table."""
    masks = np.empty((len(tables), NUM_CARDS), np.int8)
    _write_masks(tables, masks)
    return masks


def states_of(tables: Tables) -> Observation:
    """(N, 952): the global state of each table."""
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


# Gymnasium spaces. They are the same under every rule set, so a policy can move between them.

# Every other part lies between 0 and 1. These limits allow for the most extreme custom rules;
# under the presets, the values stay close to that range too.
_SIGNED_PARTS = {"points": 2.0**8, "totals": 2.0**24, "rules": 2.0**5}


def _vector_space(size: int) -> Box:
    """A vector that opens with an observation."""
    low, high = np.zeros(size, np.float32), np.ones(size, np.float32)
    for name, limit in _SIGNED_PARTS.items():
        low[LAYOUT[name]], high[LAYOUT[name]] = -limit, limit
    return Box(low, high, dtype=np.float32)


def observation_space() -> Dict:
    mask = Box(0, 1, (NUM_CARDS,), np.int8)
    return Dict(observation=_vector_space(OBSERVATION_SIZE), action_mask=mask)


def action_space() -> "Discrete[Any]":
    return Discrete(NUM_CARDS)


def state_space() -> Box:
    return _vector_space(STATE_SIZE)


def batched_observation_space(size: int) -> Dict:
    """As Gymnasium's `batch_space`, which would spend 5 kB a table on copies of the bounds."""
    batched = observation_space()
    for part in batched.values():
        assert isinstance(part, Box)
        part._shape = (size, *part.shape)
        for name in ("low", "high", "bounded_below", "bounded_above"):
            setattr(part, name, np.broadcast_to(getattr(part, name), part.shape))
    return batched
