"""Checks a move from outside, and words the reason when the engine does not allow it."""

from operator import index
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import (
    NUM_CARDS,
    NUM_SEATS,
    NUM_SUITS,
    SUIT_NAMES,
    Card,
    card_name,
    card_names,
    cards_in,
)
from kafa.envs.engine.table import HAND_OVER

_BOOLEANS = (bool, np.bool_)


class IllegalAction(BadInput):
    """An action that is no card, or a card that the rules do not allow now."""


def action_to_card(action: Any) -> Card:
    """An action as a card id. Any integer type will do; floats, booleans and text will not."""
    try:
        card = None if isinstance(action, _BOOLEANS) else index(action)
    except TypeError:
        card = None
    if card is None or not 0 <= card < NUM_CARDS:
        raise IllegalAction(f"An action is an integer card id from 0 to 51, not {quote(action)}.")
    return card


def check_action(table: Any, action: Any) -> Card:
    """The card that `action` names, if the seat to act at this table record may choose it."""
    card = action_to_card(action)
    if not int(table["legal"]) >> card & 1:
        raise IllegalAction(describe_illegal(table, card))
    return card


def describe_illegal(table: Any, card: Card) -> str:
    """Why the seat to act may not choose `card`, and what it may choose."""
    if table["phase"] == HAND_OVER:
        return f"{card_name(card)} cannot be played: the hand is over."
    return (
        f"Seat {table['turn']} cannot choose {card_name(card)} ({card}): "
        f"{broken_rule(table, card)}. Legal cards: {card_names(cards_in(table['legal']))}."
    )


def broken_rule(table: Any, card: Card) -> str:
    """The rule that keeps `card` out of the legal cards of the seat to act."""
    hand = cards_in(table["hands"][table["turn"]])
    led_suit = table["winning_card"] % NUM_SUITS
    if card not in hand:
        return "it does not hold that card"
    if table["num_played"] == 0:
        return f"the first lead must be {'a club' if table['rules']['lead_any_club'] else '2C'}"
    if table["num_played"] % NUM_SEATS == 0:
        return "a heart cannot be led until hearts are broken"
    if any(held % NUM_SUITS == led_suit for held in hand):
        return f"it must follow suit ({SUIT_NAMES[led_suit]})"
    return "no heart or QS may be played on the first trick"
