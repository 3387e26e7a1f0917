"""Checks the moves and deals that users give, and says which rule a bad one breaks."""

from collections import Counter
from enum import StrEnum
from operator import index
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput, choose, quote
from kafa.envs.cards import (
    HAND_SIZE,
    NUM_CARDS,
    NUM_SEATS,
    NUM_SUITS,
    SUIT_NAMES,
    Card,
    CardSet,
    card_name,
    card_names,
    cards_in,
    parse_card,
    to_card_set,
)
from kafa.envs.engine.table import DIRECTION_NAMES, HAND_OVER
from kafa.envs.rules import Rules

_BOOLEANS = (bool, np.bool_)


class IllegalAction(BadInput):
    """An action that is no card, or a card that the rules do not allow now."""


class Restriction(StrEnum):
    """A rule that can keep a card out of the legal ones."""

    NOT_HELD = "not_held"
    FIRST_LEAD = "first_lead"
    HEARTS_UNBROKEN = "hearts_unbroken"
    FOLLOW_SUIT = "follow_suit"
    CLEAN_FIRST_TRICK = "clean_first_trick"


def action_to_card(action: Any) -> Card:
    """An action as a card id. Any integer type will do; floats, booleans and text will not."""
    if type(action) is int and 0 <= action < NUM_CARDS:
        return action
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


def restriction_on(table: Any, card: Card) -> Restriction:
    """The rule that keeps `card` out of the legal cards of the seat to act."""
    hand = cards_in(table["hands"][table["turn"]])
    if card not in hand:
        return Restriction.NOT_HELD
    if table["num_played"] == 0:
        return Restriction.FIRST_LEAD
    if table["num_played"] % NUM_SEATS == 0:
        return Restriction.HEARTS_UNBROKEN
    if any(held % NUM_SUITS == table["winning_card"] % NUM_SUITS for held in hand):
        return Restriction.FOLLOW_SUIT
    return Restriction.CLEAN_FIRST_TRICK


def broken_rule(table: Any, card: Card) -> str:
    """The same rule, in words."""
    opener = "a club" if table["rules"]["lead_any_club"] else "2C"
    led_suit = SUIT_NAMES[table["winning_card"] % NUM_SUITS]
    return {
        Restriction.NOT_HELD: "it does not hold that card",
        Restriction.FIRST_LEAD: f"the first lead must be {opener}",
        Restriction.HEARTS_UNBROKEN: "a heart cannot be led until hearts are broken",
        Restriction.FOLLOW_SUIT: f"it must follow suit ({led_suit})",
        Restriction.CLEAN_FIRST_TRICK: "no heart or QS may be played on the first trick",
    }[restriction_on(table, card)]


def parse_deal(deal: Any) -> list[CardSet]:
    """Four lists of 13 cards, as ids or text, as four card sets."""
    try:
        listed = [hand.split() if isinstance(hand, str) else list(hand) for hand in deal]
    except TypeError:
        raise BadInput(f"A deal is four lists of 13 cards, not {quote(deal)}.") from None
    if len(listed) != NUM_SEATS:
        raise BadInput(f"A deal has four hands, not {len(listed)}.")
    for seat, hand in enumerate(listed):
        if len(hand) != HAND_SIZE:
            raise BadInput(f"The deal gives seat {seat} {len(hand)} cards, not 13.")
    hands = [[parse_card(card) for card in hand] for hand in listed]
    card, times = Counter(card for hand in hands for card in hand).most_common(1)[0]
    if times > 1:
        raise BadInput(
            f"The deal repeats a card: {card_name(card)} ({card}) is dealt {times} times."
        )
    return [to_card_set(hand) for hand in hands]


def parse_direction(word: object, rules: Rules) -> int:
    """A pass direction's word as the number of seats to the left."""
    name = choose("pass direction", word, DIRECTION_NAMES)
    if name not in rules.pass_directions:
        reason = f"pass {', '.join(rules.pass_cycle)}" if rules.passing else "have no passing"
        raise BadInput(f"These rules {reason}, so the direction cannot be {quote(word)}.")
    return DIRECTION_NAMES.index(name)
