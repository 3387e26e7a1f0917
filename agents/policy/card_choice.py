"""Turns a policy's logits into cards."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE
from kafa.envs.engine.cardsets import count, nth_card
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Keys, uniform
from kafa.envs.engine.table import Cards, Indices, Sights, Tables

# Positions a forward pass: enough for full speed, few enough to stay in the processor's cache.
_CHUNK = 512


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


def choose_cards(
    sights: Sights,
    logits_of: Callable[[Sights], NDArray[np.float32]],
    temperature: float,
    draws: Keys,
) -> Cards:
    """Each sight's card. `logits_of` is not asked about a forced move."""
    slots = np.zeros(len(sights), np.int64)
    with_a_choice = rows_with_a_choice(sights)
    for start in range(0, len(with_a_choice), _CHUNK):
        rows = with_a_choice[start : start + _CHUNK]
        chunk = Sights(sights.take(rows))
        slots[rows] = choose_slots(chunk, logits_of(chunk), temperature, draws[rows])
    return cards_at(sights, slots)


@kernel
def choose_slots(
    sights: Tables, logits: NDArray[np.float32], temperature: float, draws: Keys
) -> Indices:
    """For each sight, a place among its legal cards. A temperature of 0 takes the best."""
    if not len(sights) == len(logits) == len(draws):
        raise ValueError("Each sight needs one draw.")
    slots = np.zeros(len(sights), np.int64)
    cumulative = np.empty(HAND_SIZE)
    for row in range(len(sights)):
        choices = count(sights[row].legal)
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
        drawn = uniform(draws[row]) * total
        while slots[row] < choices - 1 and cumulative[slots[row]] <= drawn:
            slots[row] += 1
    return slots


@kernel
def cards_at(sights: Tables, slots: Indices) -> Cards:
    """The legal card at each sight's slot."""
    cards = np.empty(len(sights), np.int64)
    for row in range(len(sights)):
        cards[row] = nth_card(sights[row].legal, slots[row])
    return cards


@kernel
def rows_with_a_choice(sights: Tables) -> Indices:
    """The sights that have more than one legal card."""
    return np.array([row for row in range(len(sights)) if count(sights[row].legal) > 1], np.int64)
