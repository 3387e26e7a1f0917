"""The one loop that plays many tables: it says who is to move where, until nobody is."""

from collections.abc import Iterator, Sequence
from itertools import count as count_up
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.engine.cardsets import count, lowest
from kafa.envs.engine.episodes import close_hand, start_next_hand
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.kernels import inline_kernel, kernel
from kafa.envs.engine.scoring import is_decided
from kafa.envs.engine.table import HAND_OVER, Cards, Indices, Table, Tables

Seating: TypeAlias = NDArray[np.int64]
"""(N, 4): the number of the player in each seat of each table."""


class Turn(NamedTuple):
    player: int
    rows: Indices
    """The tables at which that player is to act."""
    round: int


def play_out(
    tables: Tables,
    seating: Seating,
    players: Sequence[int],
    *,
    only_choices: bool = False,
    skip_forced: bool = False,
) -> Iterator[Turn]:
    """Give `players` their turns, in that order, round after round. The caller makes the moves.

    It ends when every hand is over or waits for someone else. With `only_choices`, moves that
    cannot change the scores are made unasked; with `skip_forced`, only those with one legal card.
    """
    skips = (only_choices or skip_forced, only_choices)
    for round in count_up():
        has_moved = False
        for player in players:
            if len(rows := _rows_to_move(tables, seating, player, *skips)):
                has_moved = True
                yield Turn(player, rows, round)
        if not has_moved:
            return


@kernel
def _rows_to_move(
    tables: Tables, seating: Seating, player: int, skip_forced: bool, skip_decided: bool
) -> Indices:
    rows, found = np.empty(len(tables), np.int64), 0
    for row in range(len(tables)):
        table = tables[row]
        if skip_forced:
            play_to_a_choice(table, skip_decided)
        rows[found] = row
        found += (table.phase != HAND_OVER) & (seating[row, table.turn] == player)
    return rows[:found]


@inline_kernel
def play_to_a_choice(table: Table, skip_decided: bool) -> None:
    """Make the forced moves and, with `skip_decided`, those that cannot change the scores."""
    while table.legal:
        if count(table.legal) > 1 and not (skip_decided and is_decided(table)):
            break
        apply_card(table, lowest(table.legal))


@kernel
def apply_cards(tables: Tables, rows: Indices, cards: Cards) -> None:
    for place, row in enumerate(rows):
        apply_card(tables[row], cards[place])


@kernel
def close_hands(tables: Tables) -> NDArray[np.bool_]:
    """Add each finished hand to its match. True where the episode is over."""
    is_over = np.empty(len(tables), np.bool_)
    for row in range(len(tables)):
        is_over[row] = close_hand(tables[row])
    return is_over


@kernel
def start_next_hands(tables: Tables) -> None:
    for row in range(len(tables)):
        start_next_hand(tables[row])
