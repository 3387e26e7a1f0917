"""`play_out`, the one loop that plays many tables, and how agents are asked for their moves."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count as count_up
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Seat
from kafa.envs.engine.bitboards import count, holds, lowest, nth_card
from kafa.envs.engine.episodes import close_hand, start_next_hand
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.jit import inline_kernel, kernel, lean_kernel
from kafa.envs.engine.rng import Keys, derive, pick
from kafa.envs.engine.scoring import is_decided
from kafa.envs.engine.table import HAND_OVER, Cards, Indices, Table, Tables, info_states_of
from kafa.envs.legality import IllegalAction, check_action
from kafa.envs.observation import masks_of, observations_of
from kafa.envs.protocols import Agent, way_to_ask
from kafa.envs.view import View

# The one loop that plays many tables: it says who is to move where, until nobody is.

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


# Asks any agent for its moves at many tables, and checks what it answers.


class AgentFailure(BadInput):
    """An agent raised, or chose no legal card, at the table with index `row`."""

    def __init__(self, reason: str, row: int = 0) -> None:
        super().__init__(reason)
        self.row = row


@kernel
def first_illegal(tables: Tables, rows: Indices, cards: Cards) -> int:
    """The first place at which `cards` is not legal at `tables[rows]`, or -1."""
    for place, row in enumerate(rows):
        if not (0 <= cards[place] < NUM_CARDS and holds(tables[row].legal, cards[place])):
            return place
    return -1


def ask_agent(agent: Agent, tables: Tables, rows: Indices, draws: Keys) -> Cards:
    """The agent's legal card for the seat to act at each of `tables[rows]`.

    It is given info states, observations or views only. One with `act` alone is asked view by view.
    """
    info_states = info_states_of(tables, rows)
    row = rows[0] if len(rows) else 0
    try:
        if (method := way_to_ask(agent)) != "act":
            is_arrays = method == "act_observations"
            given = (
                (observations_of(info_states), masks_of(info_states))
                if is_arrays
                else (info_states, draws)
            )
            cards = np.asarray(getattr(agent, method or "act")(*given))
            if cards.shape != rows.shape or cards.dtype.kind not in "iu":
                raise IllegalAction(f"{method} must return {len(rows)} integer card ids.")
            cards = np.ascontiguousarray(cards, np.int64)
            if (place := first_illegal(tables, rows, cards)) >= 0:
                row = rows[place]
                check_action(tables[row], int(cards[place]))
            return cards
        cards = np.empty(len(rows), np.int64)
        for place, row in enumerate(rows):
            view = View.from_table(info_states[place], int(info_states[place]["turn"]))
            cards[place] = check_action(tables[row], agent.act(view))
        return cards
    except BadInput as error:
        raise AgentFailure(str(error), int(row)) from error
    except (Exception, SystemExit) as error:
        raise AgentFailure(f"It raised {type(error).__name__}: {error}", int(row)) from error


# Seats users' agents at tables.

NOBODY = -1


def check_agent(agent: Any) -> Agent:
    if isinstance(agent, type) or not (hasattr(agent, "act") or hasattr(agent, "act_observations")):
        raise BadInput(
            "An agent is an object with act(view) or act_observations(observation, action_mask), "
            f"not {quote(agent)}."
        )
    checked: Agent = agent
    return checked


def seat_agents(by_seat: Mapping[Seat, Agent], size: int) -> tuple[list[Agent], Seating]:
    """The distinct agents, and their seats at `size` tables. Each moves in one batch for all."""
    distinct = {id(agent): agent for agent in by_seat.values()}
    seating = np.full((size, NUM_SEATS), NOBODY)
    for seat, agent in by_seat.items():
        seating[:, seat] = list(distinct).index(id(agent))
    return list(distinct.values()), seating


# Plays many hands to their end, with an agent in each seat.


def finish_hands(
    tables: Tables, agents: Sequence[Agent], keys: Keys, *, only_choices: bool = False
) -> None:
    """Play on in place, with four agents by seat. Any chance at a table follows from its key.

    No agent is asked for a forced card. With `only_choices`, nor once the scores are decided.
    """
    if all(map(_plays_at_random, agents)):
        _finish_at_random(tables, keys)
        return
    players, seating = seat_agents(dict(enumerate(agents)), len(tables))
    for player, rows, _ in play_out(
        tables, seating, range(len(players)), only_choices=only_choices, skip_forced=True
    ):
        draws = _draws(tables, keys, rows)
        apply_cards(tables, rows, ask_agent(players[player], tables, rows, draws))


def _plays_at_random(agent: Agent) -> bool:
    """Its own class must say so, since a subclass or a patched instance may play otherwise."""
    is_patched = any(name.startswith("act") for name in getattr(agent, "__dict__", ()))
    return bool(vars(type(agent)).get("plays_at_random")) and not is_patched


@kernel
def moves_made(table: Table) -> int:
    """The cards passed and played in this hand."""
    moves = table.num_played
    for seat in range(NUM_SEATS):
        moves += count(table.passed[seat])
    return moves


@kernel
def _draws(tables: Tables, keys: Keys, rows: Indices) -> Keys:
    draws = np.empty_like(rows)
    for place, row in enumerate(rows):
        draws[place] = derive(keys[row], moves_made(tables[row]))
    return draws


@lean_kernel
def _finish_at_random(tables: Tables, keys: Keys) -> None:
    """The cards that `random` would choose, without an info state for each of them."""
    for row in range(len(tables)):
        table, key = tables[row], keys[row]
        move = moves_made(table)
        while table.legal:
            apply_card(table, nth_card(table.legal, pick(derive(key, move), count(table.legal))))
            move += 1
