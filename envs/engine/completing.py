"""Turns a sight and a deal that fits it into a whole table, which any seat can play on from."""

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, PASS_SIZE, TWO_OF_CLUBS, CardSet, Seat
from kafa.envs.engine.cardsets import ALL_CARDS, count, holds, lowest, nth_card, only
from kafa.envs.engine.hand import apply_card, legal_cards, start_hand
from kafa.envs.engine.kernels import kernel, lean_kernel
from kafa.envs.engine.randomness import Key, Keys, derive, pick
from kafa.envs.engine.sampling import Hands
from kafa.envs.engine.table import (
    HOLD,
    PASSING,
    Indices,
    Sights,
    Table,
    Tables,
    cards_in_trick,
    seat_after,
)


def complete_tables(sights: Sights, rows: Indices, hands: Hands, keys: Keys) -> Tables:
    """A table for each of `sights[rows]`, with its `hands`. Its key draws the unseen passes."""
    if hands.shape != (len(rows), NUM_SEATS) or keys.shape != rows.shape:
        raise BadInput(f"Each of {len(rows):,} tables needs four hands and a key.")
    tables: Tables = sights.take(rows)
    _complete_all(tables, np.ascontiguousarray(hands), np.ascontiguousarray(keys))
    return tables


@lean_kernel
def _complete_all(tables: Tables, hands: Hands, keys: Keys) -> None:
    for row in range(len(tables)):
        for seat in range(NUM_SEATS):
            tables[row].hands[seat] = hands[row, seat]
        _complete(tables[row], keys[row])


@kernel
def _complete(table: Table, key: Key) -> None:
    """Add the turn and the unseen passes to a copy of a sight that has been given all hands."""
    table.key, table.turn = key, _seat_to_act(table)
    for seat in range(NUM_SEATS):
        if table.direction == HOLD or table.passed[seat]:
            continue
        pass_key, receiver = derive(key, NUM_CARDS + seat), seat_after(seat, table.direction)
        if table.phase != PASSING:
            held = table.hands[receiver] | table.played[receiver]
            table.passed[seat] = _random_pass(held, pass_key)
        elif seat < table.turn:
            table.passed[seat] = _random_pass(table.hands[seat], pass_key)
            table.hands[seat] &= ~table.passed[seat]
    table.legal = legal_cards(table, table.hands[table.turn])


@kernel
def _seat_to_act(table: Table) -> Seat:
    """Whose turn it is, while `turn` and `legal` are still the viewer's."""
    viewer = table.turn
    if table.phase == PASSING:
        # A seat that waits does not know how far the others are, so its neighbour is to act.
        if count(table.passed[viewer]) == PASS_SIZE:
            return seat_after(viewer, 1)
        return viewer if table.legal or table.passed[viewer] else max(viewer - 1, 0)
    if cards_in_trick(table):
        return seat_after(table.players[table.num_played - 1], 1)
    if table.num_played:
        return table.winning_seat
    for seat in range(NUM_SEATS):
        if holds(table.hands[seat], TWO_OF_CLUBS):
            return seat
    return viewer


@kernel
def _random_pass(cards: CardSet, key: Key) -> CardSet:
    chosen = 0
    for number in range(PASS_SIZE):
        rest = cards & ~chosen
        chosen |= only(nth_card(rest, pick(derive(key, number), count(rest))))
    return chosen


@kernel
def first_hand(table: Table, seat: Seat) -> CardSet:
    """The 13 cards that `seat` was dealt."""
    held: CardSet = table.hands[seat] | table.played[seat]
    if table.phase != PASSING:
        held &= ~table.passed[seat_after(seat, -table.direction)]
    dealt: CardSet = held | table.passed[seat]
    return dealt


@kernel
def could_arise(tables: Tables) -> bool:
    """Whether legal moves lead from a fair deal to the first table. Anyone can build a view."""
    copies = tables[:1].copy()
    table, replay, dealt = tables[0], copies[0], 0
    for seat in range(NUM_SEATS):
        replay.hands[seat] = first_hand(table, seat)
        dealt |= replay.hands[seat] if count(replay.hands[seat]) == HAND_SIZE else 0
    if dealt != ALL_CARDS:
        return False
    start_hand(replay, table.direction)
    while replay.phase == PASSING and replay.legal & table.passed[replay.turn]:
        apply_card(replay, lowest(replay.legal & table.passed[replay.turn]))
    for number in range(table.num_played):
        is_its_turn = replay.phase != PASSING and replay.turn == table.players[number]
        if not (is_its_turn and holds(replay.legal, table.plays[number])):
            return False
        apply_card(replay, table.plays[number])
    for seat in range(NUM_SEATS):
        if replay.hands[seat] != table.hands[seat] or replay.passed[seat] != table.passed[seat]:
            return False
    return bool(replay.phase == table.phase and replay.turn == table.turn)
