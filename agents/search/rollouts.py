"""Rollouts: plays moves to the end of the hand, in deals that fit what a seat has seen.

In array shapes, K counts the moves and D the deals.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kafa.agents.logits import Network, policy_cards
from kafa.agents.search.candidates import Moves, after_setting_aside, before_the_pass, finish_passes
from kafa.agents.search.hidden_model import Beliefs
from kafa.agents.search.inference import Judges, likely_deals
from kafa.envs.cards import HAND_SIZE, NUM_SEATS, CardSet, Seat
from kafa.envs.engine.bitboards import JACK, PENALTY_CARDS, QUEEN, lowest, only, without_lowest
from kafa.envs.engine.hand import apply_card, start_hand
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.rng import Key
from kafa.envs.engine.scoring import points_in, sweeper
from kafa.envs.engine.table import (
    MOON_NONE,
    NO_SEAT,
    PASSING,
    Indices,
    InfoStates,
    Table,
    Tables,
    seat_after,
    to_info_state,
)
from kafa.envs.rollout import play_to_choice

ENDING = np.dtype(
    [
        ("scores", np.int16, NUM_SEATS),
        ("trick_points", np.int16),  # What the penalty cards in `trick_taker`'s trick cost.
        ("queen_taker", np.int8),
        ("jack_taker", np.int8),
        ("shooter", np.int8),  # `NO_SEAT` where nobody shot the moon.
        ("trick_taker", np.int8),  # Of the trick in play; during the pass, of the first one.
    ]
)
Endings: TypeAlias = Any
"""(K, D) records of `ENDING`: how each move ended in each deal. Seats are absolute."""

_BATCH = 512  # Tables played at once: enough for large batches, few enough for the CPU's cache.


class Players(NamedTuple):
    """Who moves in a search."""

    policy: Network
    """It proposes the moves, and completes our pass."""
    in_rollouts: tuple[Network, Network]
    """The first plays our seat."""
    by_style: tuple[int, int]
    """Which of those two plays the rivals, by the judge that explains their choices best."""
    judges: Judges


@large_kernel
def roll_out(
    players: Players, beliefs: Beliefs, moves: Moves, key: Key, first_deal: int, deals: int
) -> Endings:
    """A deal follows from the root, the key, and its number, counted from `first_deal`."""
    tables, styles = likely_deals(players.judges, beliefs, key, first_deal, deals)
    return play_moves(players, beliefs.root, moves, tables, styles)


@large_kernel
def play_moves(
    players: Players, root: InfoStates, moves: Moves, tables: Tables, styles: Indices
) -> Endings:
    """Play each move out at each of the tables, which fit the root."""
    seat, trick = root[0].turn, root[0].num_played // NUM_SEATS
    passes = np.zeros((len(tables), NUM_SEATS), np.int64)
    if root[0].phase == PASSING:
        moves = finish_passes(players.policy, after_setting_aside(root, moves))
        _write_rival_passes(players.in_rollouts[players.by_style[0]], tables, seat, passes)
    endings = np.empty((len(moves), len(tables)), ENDING)
    for start in range(0, endings.size, _BATCH):
        copies = np.empty(min(_BATCH, endings.size - start), tables.dtype)
        rivals = np.empty(len(copies), np.int64)
        for row in range(len(copies)):
            move, deal = divmod(start + row, len(tables))
            copies[row], rivals[row] = tables[deal], players.by_style[styles[deal]]
            _make_move(copies[row], seat, moves[move], passes[deal])
        _play_on(players.in_rollouts, copies, seat, rivals)
        for row in range(len(copies)):
            _read_ending(copies[row], trick, endings[divmod(start + row, len(tables))])
    return endings


@large_kernel
def _write_rival_passes(player: Network, tables: Tables, seat: Seat, passes: Moves) -> None:
    """What each rival is about to pass, by table and seat. It is the same whatever we pass."""
    for place in range(1, NUM_SEATS):
        rival, seen = seat_after(seat, place), tables.copy()
        for row in range(len(seen)):
            before_the_pass(seen[row], rival)
        for row, cards in enumerate(finish_passes(player, seen)):  # type: ignore[arg-type]
            passes[row, rival] = cards


@kernel
def _make_move(table: Table, seat: Seat, move: CardSet, passes: Moves) -> None:
    """A pass starts over, since the others' must be the policy's and go in seat order."""
    if table.phase != PASSING:
        apply_card(table, lowest(move))
        return
    for giver in range(NUM_SEATS):
        table.hands[giver] |= table.passed[giver]
    start_hand(table, table.direction)
    for giver in range(NUM_SEATS):
        cards = move if giver == seat else passes[giver]
        while cards:
            apply_card(table, lowest(cards))
            cards = without_lowest(cards)


@large_kernel
def _play_on(players: tuple[Network, Network], tables: Tables, seat: Seat, rivals: Indices) -> None:
    """Play to the end of the hand, in place. Each seat moves from its own information state."""
    seen: Any = np.empty(len(tables), tables.dtype)
    rows, player, idle = np.empty(len(tables), np.int64), 0, 0
    for row in range(len(tables)):
        play_to_choice(tables[row], True)
    while idle < len(players):
        found = 0
        for row in range(len(tables)):
            table = tables[row]
            if table.legal and player == (table.turn != seat) * rivals[row]:
                seen[found], rows[found] = table, row
                to_info_state(seen[found], table.turn)
                found += 1
        cards = policy_cards(players[player], seen[:found], 0.0, rows[:found])  # It reads no key.
        for place in range(found):
            apply_card(tables[rows[place]], cards[place])
            play_to_choice(tables[rows[place]], True)
        player, idle = 1 - player, 0 if found else idle + 1


@kernel
def _read_ending(table: Table, trick: int, ending: Any) -> None:
    for seat in range(NUM_SEATS):
        ending.scores[seat] = table.points[seat]
        if table.taken[seat] & QUEEN:
            ending.queen_taker = seat
        if table.taken[seat] & JACK:
            ending.jack_taker = seat
    ending.shooter = NO_SEAT if table.rules.moon == MOON_NONE else sweeper(table)
    ending.trick_taker = table.winning_seat
    if trick < HAND_SIZE - 1:
        ending.trick_taker = table.players[(trick + 1) * NUM_SEATS]
    cards = 0
    for place in range(NUM_SEATS):
        cards |= only(table.plays[trick * NUM_SEATS + place])
    ending.trick_points = points_in(table.rules, cards & PENALTY_CARDS)
