"""Sights as observations, and 52 logits as those of the legal cards. None of it needs torch."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import HAND_SIZE, NO_CARD, NUM_SEATS
from kafa.envs.encoding.observation import OBSERVATION_SIZE, Observation, write_observation
from kafa.envs.engine.cardsets import count, lowest, nth_card, without_lowest
from kafa.envs.engine.episodes import start_episode
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import derive, pick
from kafa.envs.engine.table import Cards, Sights, Tables, new_tables, sights_of
from kafa.envs.rules import Rules

# Finite, so that masked cards give a probability of zero and never a NaN.
MASKED_LOGIT = -1e9

Logits: TypeAlias = NDArray[np.float32]
"""(B, 13): one for each legal card, lowest id first; the rest are masked."""

_MOVES_IN_EVERY_HAND = 52


@kernel
def observations_of(sights: Sights) -> Observation:
    observations = np.empty((len(sights), OBSERVATION_SIZE), np.float32)
    for row in range(len(sights)):
        write_observation(sights[row], sights[row].turn, observations[row])
    return observations


@kernel
def legal_by_slot(sights: Sights) -> Cards:
    """(B, 13): the legal cards, lowest id first, and then `NO_CARD`."""
    cards = np.empty((len(sights), HAND_SIZE), np.int64)
    for row in range(len(sights)):
        legal = sights[row].legal
        for slot in range(HAND_SIZE):
            cards[row, slot] = lowest(legal) if legal else NO_CARD
            legal = without_lowest(legal)
    return cards


def logits_by_slot(card_logits: NDArray[np.float32], sights: Sights) -> Logits:
    """(B, 52) as `Logits`."""
    cards = legal_by_slot(sights)
    logits = np.take_along_axis(card_logits, cards, 1).astype(np.float32, copy=False)
    logits[cards == NO_CARD] = MASKED_LOGIT
    return logits


def trial_sights(size: int, rules: Rules | None = None) -> Sights:
    """Positions from random play, always the same, on which to try a network out."""
    tables = new_tables(rules or Rules(), size)
    _play_part_of_a_hand(tables)
    return sights_of(tables, np.arange(size))


@kernel
def _play_part_of_a_hand(tables: Tables) -> None:
    for row in range(len(tables)):
        table, key = tables[row], derive(0, row)
        start_episode(table, key)
        for seat in range(NUM_SEATS):
            table.totals[seat] = pick(derive(key, -1 - seat), table.rules.match_points)
        for move in range(row * 7 % _MOVES_IN_EVERY_HAND):
            apply_card(table, nth_card(table.legal, pick(derive(key, move), count(table.legal))))
