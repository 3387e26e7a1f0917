"""Checks the moves and deals that users give, and says which rule a bad one breaks."""

import warnings
from collections import Counter
from operator import index
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, choose, quote
from kafa.envs.cards import (
    HAND_SIZE,
    NUM_CARDS,
    NUM_SEATS,
    Card,
    CardSet,
    card_name,
    card_names,
    cards_in,
    parse_card,
    to_card_set,
)
from kafa.envs.engine.bitboards import holds, lowest
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.table import DIRECTION_NAMES, HAND_OVER, Cards, Tables
from kafa.envs.refusals import RULES, Restriction, broken_rule
from kafa.envs.rules import Rules

CardSets: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

ILLEGAL_MODES = ("raise", "substitute")
ILLEGAL_FLAG = "illegal_action"

_BOOLEANS = (bool, np.bool_)


class IllegalAction(BadInput):
    """An action that is no card, or a card that the rules do not allow now."""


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
        f"{_rule_against(table, card)[1]}. Legal cards: {card_names(cards_in(table['legal']))}."
    )


def restriction_on(table: Any, card: Card) -> Restriction:
    """The rule that keeps `card` out of the legal cards of the seat to act."""
    return _rule_against(table, card)[0]


def _rule_against(table: Any, card: Card) -> tuple[Restriction, str, str]:
    return RULES[broken_rule(table, table["hands"][table["turn"]], card)]


class ActionChecker:
    """An environment's `illegal` mode: refuse a forbidden card, or play the lowest legal one.

    What is no card at all is always refused.
    """

    def __init__(self, illegal: str) -> None:
        self.substitutes = choose("illegal mode", illegal, ILLEGAL_MODES) == "substitute"
        self._has_warned = False

    def substitute(self, table: Any, card: Card, where: str = "") -> Card:
        """The card to play in place of an illegal one, if the mode allows that."""
        if not self.substitutes:
            raise IllegalAction(where + describe_illegal(table, card))
        if not self._has_warned:
            warnings.warn(
                f"{where}{describe_illegal(table, card)} The lowest legal card is played "
                "instead, here and from now on. Choose actions with the action mask.",
                stacklevel=3,
            )
            self._has_warned = True
        return lowest(table["legal"])

    def check(
        self, tables: Tables, legal: CardSets, actions: Any, skipped: Flags | None = None
    ) -> tuple[Cards, Flags]:
        """A card from each table's `legal` set, and which of them are substitutes.

        At `skipped` tables any integer will do, and it must not be played.
        """
        given = _as_integers(actions, len(tables))
        cards, is_illegal = given.astype(np.int64), np.empty(len(tables), np.bool_)
        has_illegal = _count_illegal(legal, cards, is_illegal) > 0
        if skipped is not None:
            is_illegal &= ~skipped
            has_illegal = bool(is_illegal.any())
        if has_illegal:
            is_no_card = is_illegal & ((cards < 0) | (cards >= NUM_CARDS))
            row = int(np.argmax(is_no_card if is_no_card.any() else is_illegal))
            where = f"Table {row}: " if len(tables) > 1 else ""
            if is_no_card[row]:
                try:
                    check_action(tables[row], int(given[row]))
                except IllegalAction as error:
                    raise IllegalAction(f"{where}{error}") from None
            self.substitute(tables[row], int(cards[row]), where)
            _substitute(legal, cards, is_illegal)
        return cards, is_illegal


def _as_integers(actions: Any, size: int) -> Any:
    try:
        given = np.asarray(actions)
    except (ValueError, TypeError, RuntimeError) as error:
        raise IllegalAction(f"Actions must form an array, not {quote(actions)}: {error}") from None
    if given.shape != (size,):
        raise IllegalAction(f"Actions must have shape ({size},), one a table, not {given.shape}.")
    if given.dtype.kind not in "iu":
        raise IllegalAction(f"Actions must be integer card ids, not of type {given.dtype}.")
    return given


@kernel
def _count_illegal(legal: CardSets, cards: Cards, is_illegal: Flags) -> int:
    """Flag each card that is no card, or is not in its table's legal set."""
    total = 0
    for row in range(len(legal)):
        card = cards[row]
        is_illegal[row] = not (0 <= card < NUM_CARDS and holds(legal[row], card))
        total += is_illegal[row]
    return total


@kernel
def _substitute(legal: CardSets, cards: Cards, is_illegal: Flags) -> None:
    for row in range(len(legal)):
        if is_illegal[row]:
            cards[row] = lowest(legal[row])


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
