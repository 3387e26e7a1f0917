"""The kernels that the environments call: deal, move and observe, at one table or at many."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import NUM_CARDS, Card, Seat
from kafa.envs.encoding.observation import Mask, Observation, write_mask, write_observation
from kafa.envs.engine.cardsets import holds
from kafa.envs.engine.episodes import advance, start_episode
from kafa.envs.engine.instructions import prefetch_later
from kafa.envs.engine.kernels import kernel, lean_kernel
from kafa.envs.engine.randomness import Keys, derive
from kafa.envs.engine.table import Cards, Indices, Tables

CardSets: TypeAlias = NDArray[np.int64]
Counts: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Rewards: TypeAlias = NDArray[np.float32]

REFUSED, GOES_ON, ENDED = range(3)


@lean_kernel
def deal_next(tables: Tables, keys: Keys, episodes: Counts, row: int) -> None:
    """Start the next episode at a table: its episode `k` has address `k` under its key."""
    start_episode(tables[row], derive(keys[row], episodes[row]))
    episodes[row] += 1


@kernel
def deal_rows(tables: Tables, keys: Keys, episodes: Counts, rows: Indices) -> None:
    for row in rows:
        deal_next(tables, keys, episodes, row)


@lean_kernel
def try_move(tables: Tables, card: Card, reward: int, rewards: Rewards) -> tuple[int, Seat, bool]:
    """Play a card from 0 to 51 at the first table, unless the rules forbid it.

    Gives the outcome, the seat to act, and whether anything was paid.
    """
    table = tables[0]
    if not holds(table.legal, card):
        return REFUSED, table.turn, False
    outcome = ENDED if advance(table, card, reward, rewards) else GOES_ON
    return outcome, table.turn, bool(rewards.any())


@lean_kernel
def observe_seat(tables: Tables, seat: Seat, observation: Observation, mask: Mask) -> None:
    """What `seat` sees at the first table."""
    write_observation(tables[0], seat, observation)
    write_mask(tables[0], seat, mask)


@kernel
def count_illegal(legal: CardSets, cards: Cards, is_illegal: Flags) -> int:
    """Flag each card that is no card, or is not in its table's legal set."""
    total = 0
    for row in range(len(legal)):
        card = cards[row]
        is_illegal[row] = not (0 <= card < NUM_CARDS and holds(legal[row], card))
        total += is_illegal[row]
    return total


@lean_kernel
def step_tables(
    has_cards: bool,
    reward: int,
    tables: Tables,
    keys: Keys,
    episodes: Counts,
    cards: Cards,
    legal: CardSets,
    observations: Observation,
    masks: Mask,
    seats: Indices,
    rewards: Rewards,
    done: Flags,
) -> None:
    """At each table: play its legal card, deal again if need be, and observe the seat to act.

    It is one pass, so that a table comes from memory once. A reset has no cards to play.
    """
    for row in range(len(tables)):
        table = tables[row]
        prefetch_later(table)
        if has_cards:
            done[row] = advance(table, cards[row], reward, rewards[row])
            if done[row]:
                deal_next(tables, keys, episodes, row)
        seats[row], legal[row] = table.turn, table.legal
        write_mask(table, table.turn, masks[row])
        write_observation(table, table.turn, observations[row])
