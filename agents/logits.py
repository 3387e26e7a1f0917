"""A policy's logits, and choosing a card from them. None of it needs torch.

Inside kafa, logits run by slot: a position's legal cards, lowest id first, and then padding up to
13. That is a quarter of the work of running by card id, as users' networks do.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from ctypes import CFUNCTYPE, c_bool, c_float, c_int64, c_void_p, string_at
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numba import types
from numpy.typing import NDArray

from kafa.agents.nets.simd import call_network
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE, NO_CARD, NUM_CARDS, NUM_SEATS
from kafa.envs.engine.bitboards import count, lowest, nth_card, without_lowest
from kafa.envs.engine.episodes import start_episode
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.rng import Keys, derive, pick, uniform
from kafa.envs.engine.table import (
    TABLE,
    Cards,
    Indices,
    InfoStates,
    Tables,
    info_states_of,
    new_tables,
)
from kafa.envs.observation import OBSERVATION_SIZE, Observation, write_observation
from kafa.envs.rules import Rules

# Finite, so that masked cards give a probability of zero and never a NaN.
MASKED_LOGIT = -1e9

Logits: TypeAlias = NDArray[np.float32]
"""(B, 13): one for each legal card, lowest id first; the rest are masked."""

# Positions a call of a user's network: enough for full speed, few enough to stay in the cache.
_CHUNK = 512


class HasLogits(Protocol):
    @property
    def logits(self) -> Callable[[InfoStates], Logits]: ...


class Network(NamedTuple):
    """A policy as kernels take it: the address of a function, and the weights to give it.

    Ours are kernels (nets/compiled.py), and any other calls back into Python. So one copy of the
    levels and of the search serves them all.
    """

    function: int
    weights: NDArray[np.float32]


SIGNATURE = types.boolean(types.voidptr, types.int64, types.voidptr, types.int64, types.voidptr)
"""Of that function: the weights and their number, info states and their number, and the logits to
write. It gives whether it succeeded."""
_CALLBACK = CFUNCTYPE(c_bool, c_void_p, c_int64, c_void_p, c_int64, c_void_p)
_NO_WEIGHTS = np.empty(0, np.float32)


class NetworkFailed(Exception):
    """`network_of` puts what Python raised in its place."""


def network_of(logits: Callable[[InfoStates], Logits]) -> AbstractContextManager[Network]:
    """Any policy's `logits`, for the kernels that are called within the block."""
    network = getattr(logits, "network", None)
    return nullcontext(network) if isinstance(network, Network) else _calling_back(logits)


@contextmanager
def _calling_back(logits: Callable[[InfoStates], Logits]) -> Iterator[Network]:
    raised: list[BaseException] = []

    def answer(_weights: int, _size: int, info_states_at: int, rows: int, logits_at: int) -> bool:
        try:
            info_states = np.frombuffer(string_at(info_states_at, rows * TABLE.itemsize), TABLE)
            out = np.ctypeslib.as_array((c_float * HAND_SIZE * rows).from_address(logits_at))
            for start in range(0, rows, _CHUNK):
                chunk = slice(start, start + _CHUNK)
                out[chunk] = logits(InfoStates(info_states[chunk].copy()))
        except BaseException as error:  # Ctrl-C too, since nothing can be raised through a kernel.
            raised.append(error)
        return not raised

    callback = _CALLBACK(answer)
    try:
        yield Network(c_void_p.from_buffer(callback).value or 0, _NO_WEIGHTS)
    except NetworkFailed:
        if not raised:
            raise
    if raised:
        raise raised[0]


@large_kernel
def logits_of(network: Network, info_states: InfoStates) -> Logits:
    """`info_states` must be contiguous."""
    logits = np.full((len(info_states), HAND_SIZE), MASKED_LOGIT, np.float32)
    if len(logits) and not call_network(network.function, network.weights, info_states, logits):
        raise NetworkFailed
    return logits


@large_kernel
def choice_logits(network: Network, info_states: InfoStates) -> Logits:
    """As `logits_of`, but the network is not asked about a forced move, which gets zeros."""
    rows = rows_with_a_choice(info_states)
    choices: Any = np.empty(len(rows), info_states.dtype)
    for place, row in enumerate(rows):
        choices[place] = info_states[row]
    found, logits = logits_of(network, choices), np.zeros((len(info_states), HAND_SIZE), np.float32)
    for place, row in enumerate(rows):
        for slot in range(HAND_SIZE):
            logits[row, slot] = found[place, slot]
    return logits


@large_kernel
def policy_cards(
    network: Network, info_states: InfoStates, temperature: float, keys: Keys
) -> Cards:
    logits = choice_logits(network, info_states)
    return cards_at(info_states, choose_slots(info_states, logits, temperature, keys))


def softmax(logits: Logits) -> Logits:
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(weights / weights.sum(1, keepdims=True))


@large_kernel
def choose_slots(
    info_states: Tables, logits: NDArray[np.float32], temperature: float, keys: Keys
) -> Indices:
    """For each info state, a place among its legal cards. A temperature of 0 takes the best."""
    if not len(info_states) == len(logits) == len(keys):
        raise ValueError("Each info state needs one key.")
    slots = np.zeros(len(info_states), np.int64)
    cumulative = np.empty(HAND_SIZE)
    for row in range(len(info_states)):
        choices = count(info_states[row].legal)
        best = 0
        for slot in range(1, choices):
            if logits[row, slot] > logits[row, best]:
                best = slot
        if temperature == 0:
            slots[row] = best
            continue
        total = 0.0
        for slot in range(choices):
            total += math.exp((logits[row, slot] - logits[row, best]) / temperature)
            cumulative[slot] = total
        drawn = uniform(keys[row]) * total
        while slots[row] < choices - 1 and cumulative[slots[row]] <= drawn:
            slots[row] += 1
    return slots


@large_kernel
def cards_at(info_states: Tables, slots: Indices) -> Cards:
    """The legal card at each info state's slot."""
    cards = np.empty(len(info_states), np.int64)
    for row in range(len(info_states)):
        cards[row] = nth_card(info_states[row].legal, slots[row])
    return cards


@large_kernel
def rows_with_a_choice(info_states: Tables) -> Indices:
    """The info states that have more than one legal card."""
    rows, found = np.empty(len(info_states), np.int64), 0
    for row in range(len(info_states)):
        rows[found] = row
        found += count(info_states[row].legal) > 1
    return rows[:found]


def check_temperature(temperature: float) -> float:
    if not (isinstance(temperature, int | float) and 0 <= temperature < math.inf):
        raise BadInput(f"A temperature is a number from 0 up, not {quote(temperature)}.")
    return float(temperature)


def parse_temperature(text: str) -> float:
    try:
        temperature = float(text)
    except ValueError:
        raise BadInput(
            f"A temperature is a number, as in @0.5, or a level such as @easy, not {quote(text)}."
        ) from None
    return check_temperature(temperature)


# Between info states and slots on one side, and observations and card ids on the other.


@kernel
def observations_of(info_states: InfoStates) -> Observation:
    observations = np.empty((len(info_states), OBSERVATION_SIZE), np.float32)
    for row in range(len(info_states)):
        write_observation(info_states[row], info_states[row].turn, observations[row])
    return observations


@kernel
def legal_by_slot(info_states: InfoStates) -> Cards:
    """(B, 13): the legal cards, lowest id first, and then `NO_CARD`."""
    cards = np.empty((len(info_states), HAND_SIZE), np.int64)
    for row in range(len(info_states)):
        legal = info_states[row].legal
        for slot in range(HAND_SIZE):
            cards[row, slot] = lowest(legal) if legal else NO_CARD
            legal = without_lowest(legal)
    return cards


def logits_by_slot(card_logits: NDArray[np.float32], info_states: InfoStates) -> Logits:
    """(B, 52) as `Logits`."""
    cards = legal_by_slot(info_states)
    logits = np.take_along_axis(card_logits, cards, 1).astype(np.float32, copy=False)
    logits[cards == NO_CARD] = MASKED_LOGIT
    return logits


def by_card(values: Logits, info_states: InfoStates, fill: float = 0.0) -> NDArray[np.float32]:
    """(B, 13) values by slot as (B, 52), with `fill` for the cards that are not legal."""
    spread = np.full((len(values), NUM_CARDS + 1), fill, np.float32)  # Padding goes to the last.
    np.put_along_axis(spread, legal_by_slot(info_states), values, 1)
    return spread[:, :NUM_CARDS]


def trial_info_states(size: int, rules: Rules | None = None) -> InfoStates:
    return info_states_of(trial_tables(size, rules), np.arange(size))


def trial_tables(size: int, rules: Rules | None = None) -> Tables:
    """Positions from random play, on which to try a network out.

    They must never change: policy files and runs keep logits on them.
    """
    tables = new_tables(rules or Rules(), size)
    _play_part_of_a_hand(tables)
    return tables


@kernel
def _play_part_of_a_hand(tables: Tables) -> None:
    for row in range(len(tables)):
        table, key = tables[row], derive(0, row)
        start_episode(table, key)
        for seat in range(NUM_SEATS):
            table.totals[seat] = pick(derive(key, -1 - seat), table.rules.match_points)
        for move in range(row * 7 % NUM_CARDS):
            apply_card(table, nth_card(table.legal, pick(derive(key, move), count(table.legal))))
