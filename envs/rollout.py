"""Playing many tables at once.

`play_out` is the one loop: it says who is to move where. The benchmark, the trainer, the vector
env and the search all drive it, with `ask_agent` for the cards and `apply_cards` to play them.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Seat
from kafa.envs.engine.bitboards import count, holds, nth_card
from kafa.envs.engine.episodes import close_hand, start_next_hand
from kafa.envs.engine.hand import apply_card, has_real_choice
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.rng import Keys, derive, pick
from kafa.envs.engine.scoring import is_decided
from kafa.envs.engine.table import HAND_OVER, Cards, Indices, Table, Tables, info_states_of
from kafa.envs.legality import IllegalAction, check_action
from kafa.envs.protocols import Agent, AgentFailure, act_batch, users_method

Seating: TypeAlias = NDArray[np.int64]
"""(N, 4): the number of the player in each seat of each table."""
NOBODY = -1
_UNASKED_COUNTER = -300  # Under a table's key, each play's counter lies below this.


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
    for round in itertools.count():
        has_moved = False
        for player in players:
            if only_choices or skip_forced:
                _play_to_choices(tables, only_choices)
            if len(rows := _rows_to_move(tables, seating, player)):
                has_moved = True
                yield Turn(player, rows, round)
        if not has_moved:
            return


@kernel
def _rows_to_move(tables: Tables, seating: Seating, player: int) -> Indices:
    rows, found = np.empty(len(tables), np.int64), 0
    for row in range(len(tables)):
        table = tables[row]
        rows[found] = row
        found += (table.phase != HAND_OVER) & (seating[row, table.turn] == player)
    return rows[:found]


@lean_kernel
def _play_to_choices(tables: Tables, only_choices: bool) -> None:
    for row in range(len(tables)):
        play_to_choice(tables[row], only_choices)


@lean_kernel
def play_to_choice(table: Any, only_choices: bool) -> None:
    """Make the forced moves and, with `only_choices`, those that cannot change the scores."""
    while table.legal:
        cards = count(table.legal)
        if cards > 1 and (not only_choices or (has_real_choice(table) and not is_decided(table))):
            break
        # At random, since a belief network would learn to read any habit.
        key = derive(table.key, _UNASKED_COUNTER - table.num_played)
        apply_card(table, nth_card(table.legal, pick(key, cards)))


def ask_agent(agent: Agent, tables: Tables, rows: Indices, keys: Keys) -> Cards:
    """The agent's legal card for the seat to act at each of `tables[rows]`, with one key a row.

    The agent sees info states only. An `AgentFailure` names the table's row.
    """
    try:
        cards = act_batch(agent, info_states_of(tables, rows), keys)
    except AgentFailure as failure:
        failure.row = int(rows[failure.row]) if len(rows) else 0
        raise
    check_cards(tables, rows, cards)
    return cards


def check_cards(tables: Tables, rows: Indices, cards: Cards) -> None:
    """Raise an `AgentFailure` that explains the first of `cards` that is illegal at its table."""
    if (place := _first_illegal(tables, rows, cards)) >= 0:
        try:
            check_action(tables[rows[place]], int(cards[place]))
        except IllegalAction as error:
            raise AgentFailure(str(error), int(rows[place])) from error


@kernel
def _first_illegal(tables: Tables, rows: Indices, cards: Cards) -> int:
    for place, row in enumerate(rows):
        if not (0 <= cards[place] < NUM_CARDS and holds(tables[row].legal, cards[place])):
            return place
    return -1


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


def seat_agents(by_seat: Mapping[Seat, Agent], size: int) -> tuple[list[Agent], Seating]:
    """The distinct agents, and their seats at `size` tables. Each moves in one batch for all."""
    distinct = {id(agent): agent for agent in by_seat.values()}
    seating = np.full((size, NUM_SEATS), NOBODY)
    for seat, agent in by_seat.items():
        seating[:, seat] = list(distinct).index(id(agent))
    return list(distinct.values()), seating


def finish_hands(
    tables: Tables, agents: Sequence[Agent], keys: Keys, *, only_choices: bool = False
) -> None:
    """Play on in place, with four agents by seat. Any chance at a table follows from its key.

    No agent is asked for a forced card. With `only_choices`, nor for one that cannot matter.
    """
    if all(getattr(each, "plays_at_random", False) and not users_method(each) for each in agents):
        _finish_at_random(tables, keys)
        return
    players, seating = seat_agents(dict(enumerate(agents)), len(tables))
    for player, rows, _ in play_out(
        tables, seating, range(len(players)), only_choices=only_choices, skip_forced=True
    ):
        move_keys = _move_keys(tables, keys, rows)
        apply_cards(tables, rows, ask_agent(players[player], tables, rows, move_keys))


@kernel
def moves_made(table: Table) -> int:
    """The cards passed and played in this hand."""
    moves = table.num_played
    for seat in range(NUM_SEATS):
        moves += count(table.passed[seat])
    return moves


@kernel
def _move_keys(tables: Tables, keys: Keys, rows: Indices) -> Keys:
    move_keys = np.empty_like(rows)
    for place, row in enumerate(rows):
        move_keys[place] = derive(keys[row], moves_made(tables[row]))
    return move_keys


@lean_kernel
def _finish_at_random(tables: Tables, keys: Keys) -> None:
    """The cards that `random` would choose, without an info state for each of them."""
    for row in range(len(tables)):
        table, key = tables[row], keys[row]
        move = moves_made(table)
        while table.legal:
            apply_card(table, nth_card(table.legal, pick(derive(key, move), count(table.legal))))
            move += 1
