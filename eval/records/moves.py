"""Takes a finished hand back through its moves: what the mover saw before each one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import NUM_CARDS, NUM_SEATS, PASS_SIZE, cards_in
from kafa.envs.engine.hand import apply_card, start_hand
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.table import HOLD, TABLE, Cards, InfoStates, Tables, dealt_hand, to_info_state

PASSED_CARDS = NUM_SEATS * PASS_SIZE

FINISHED_HAND = np.dtype([("table", TABLE), ("passes", np.int8, PASSED_CARDS)], align=True)
"""A finished table whose totals are those before the hand, and its passes in their order."""


class Moves(NamedTuple):
    """One row for each move, hand after hand."""

    info_states: InfoStates
    cards: Cards


def finished_hand(table: Any, totals: Sequence[int] | None, passes: bytes = b"") -> NDArray[Any]:
    """An array of one `FINISHED_HAND`. With `totals` it is a hand of a match.

    A table does not know in which order a seat chose its three cards; `passes` may say.
    """
    hand = np.zeros(1, FINISHED_HAND)
    hand["table"] = table
    hand["table"]["is_match"] = totals is not None
    hand["table"]["totals"] = 0 if totals is None else totals
    if table["direction"] != HOLD:
        hand["passes"] = list(passes) or [c for cards in table["passed"] for c in cards_in(cards)]
    return hand


def count_moves(hands: NDArray[Any]) -> NDArray[np.int64]:
    return np.where(hands["table"]["direction"] == HOLD, NUM_CARDS, NUM_CARDS + PASSED_CARDS)


def moves_of(hands: NDArray[Any]) -> Moves:
    """Every move of an array of `FINISHED_HAND`."""
    every_card = np.hstack([hands["passes"], hands["table"]["plays"]]).astype(np.int64)
    is_made = np.arange(every_card.shape[1], 0, -1) <= count_moves(hands)[:, None]
    cards = every_card[is_made]
    info_states = InfoStates(np.empty(len(cards), TABLE))
    _write_info_states(hands["table"].copy(), cards, info_states)
    return Moves(info_states, cards)


@kernel
def _write_info_states(tables: Tables, cards: Cards, info_states: InfoStates) -> None:
    move = 0
    for row in range(len(tables)):
        table = tables[row]
        for seat in range(NUM_SEATS):
            table.hands[seat] = dealt_hand(table, seat)
        start_hand(table, table.direction)
        while table.legal:
            info_states[move] = table
            to_info_state(info_states[move], table.turn)
            apply_card(table, cards[move])
            move += 1
