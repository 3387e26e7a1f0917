"""A policy's logits, and choosing a card from them. None of it needs torch.

Inside kafa, logits run by slot: a position's legal cards, lowest id first, and then padding up to
13. That is a quarter of the work of running by card id, as users' networks do.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE, NO_CARD, NUM_CARDS, NUM_SEATS
from kafa.envs.engine.bitboards import count, lowest, nth_card, without_lowest
from kafa.envs.engine.episodes import start_episode
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Keys, derive, pick, uniform
from kafa.envs.engine.table import Cards, Indices, InfoStates, Tables, info_states_of, new_tables
from kafa.envs.observation import OBSERVATION_SIZE, Observation, write_observation
from kafa.envs.rules import Rules

# Finite, so that masked cards give a probability of zero and never a NaN.
MASKED_LOGIT = -1e9

Logits: TypeAlias = NDArray[np.float32]
"""(B, 13): one for each legal card, lowest id first; the rest are masked."""

# Positions a forward pass: enough for full speed, few enough to stay in the processor's cache.
_CHUNK = 512


def choose_cards(
    info_states: InfoStates,
    logits_of: Callable[[InfoStates], NDArray[np.float32]],
    temperature: float,
    keys: Keys,
) -> Cards:
    """Each info state's card. `logits_of` is not asked about a forced move."""
    slots = np.zeros(len(info_states), np.int64)
    with_a_choice = rows_with_a_choice(info_states)
    for start in range(0, len(with_a_choice), _CHUNK):
        rows = with_a_choice[start : start + _CHUNK]
        chunk = InfoStates(info_states.take(rows))
        slots[rows] = choose_slots(chunk, logits_of(chunk), temperature, keys[rows])
    return cards_at(info_states, slots)


@kernel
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


@kernel
def cards_at(info_states: Tables, slots: Indices) -> Cards:
    """The legal card at each info state's slot."""
    cards = np.empty(len(info_states), np.int64)
    for row in range(len(info_states)):
        cards[row] = nth_card(info_states[row].legal, slots[row])
    return cards


@kernel
def rows_with_a_choice(info_states: Tables) -> Indices:
    """The info states that have more than one legal card."""
    return np.array(
        [row for row in range(len(info_states)) if count(info_states[row].legal) > 1], np.int64
    )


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
    """Positions from random play, on which to try a network out.

    They must never change: policy files keep logits on them.
    """
    tables = new_tables(rules or Rules(), size)
    _play_part_of_a_hand(tables)
    return info_states_of(tables, np.arange(size))


@kernel
def _play_part_of_a_hand(tables: Tables) -> None:
    for row in range(len(tables)):
        table, key = tables[row], derive(0, row)
        start_episode(table, key)
        for seat in range(NUM_SEATS):
            table.totals[seat] = pick(derive(key, -1 - seat), table.rules.match_points)
        for move in range(row * 7 % NUM_CARDS):
            apply_card(table, nth_card(table.legal, pick(derive(key, move), count(table.legal))))
