"""Why a kernel refuses a move or a position: a number, and one table of words for every host.

A kernel gives a `Refusal`. Python, JavaScript and C each look its number up, and fill in the text:
`%d` takes a number, `%c` a card and `%S` a set of cards.
"""

import re
from enum import StrEnum
from typing import TypeAlias

from kafa.envs.cards import SUIT_NAMES, Card, CardSet, card_name, card_names, cards_in
from kafa.envs.engine.bitboards import holds, suit_cards, suit_of
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.table import Table, cards_in_trick

Refusal: TypeAlias = tuple[int, int, int, int, int]
"""A place in the table, and the numbers for its text."""
ACCEPTED: Refusal = (0, 0, 0, 0, 0)


class Restriction(StrEnum):
    """A rule that can keep a card out of the legal ones."""

    NOT_HELD = "not_held"
    FIRST_LEAD = "first_lead"
    HEARTS_UNBROKEN = "hearts_unbroken"
    FOLLOW_SUIT = "follow_suit"
    CLEAN_FIRST_TRICK = "clean_first_trick"


RULES = (
    (Restriction.NOT_HELD, "it does not hold that card", ""),
    (Restriction.FIRST_LEAD, "the first lead must be 2C", "lead_any_club is off"),
    (Restriction.FIRST_LEAD, "the first lead must be a club", ""),
    (
        Restriction.HEARTS_UNBROKEN,
        "a heart cannot be led until hearts are broken",
        "must_break_hearts",
    ),
    (
        Restriction.CLEAN_FIRST_TRICK,
        "no heart or QS may be played on the first trick",
        "clean_first_trick",
    ),
    *((Restriction.FOLLOW_SUIT, f"it must follow suit ({suit})", "") for suit in SUIT_NAMES),
)
"""By `broken_rule`: its code, its words, and the option that would lift it."""
_NOT_HELD, _LEAD_TWO_OF_CLUBS, _LEAD_A_CLUB, _HEARTS_UNBROKEN, _CLEAN, FOLLOW_SUIT = range(6)


@kernel
def broken_rule(table: Table, hand: CardSet, card: Card) -> int:
    """The place in `RULES` of what forbids an illegal card to the seat to act, if it has `hand`."""
    if not holds(hand, card):
        return _NOT_HELD
    if table.num_played == 0:
        return _LEAD_A_CLUB if table.rules.lead_any_club else _LEAD_TWO_OF_CLUBS
    if not cards_in_trick(table):
        return _HEARTS_UNBROKEN
    led = suit_of(table.winning_card)
    return FOLLOW_SUIT + led if hand & suit_cards(led) else _CLEAN


class Refusals(list[tuple[str, str]]):
    """Each has a code that names its cause, so that a game can word it itself, and its English."""

    def add(self, code: str, *texts: str) -> int:
        """Gives the place of the first text. The others follow it."""
        self.extend((code, text) for text in texts)
        return len(self) - len(texts)

    def add_for_each_rule(self, text: str) -> int:
        """`{}` in the text stands for the rule, whose code it gets."""
        for code, words, option in RULES:
            self.add(code.value, text.format(f"{words} ({option})" if option else words))
        return len(self) - len(RULES)

    def words(self, refusal: Refusal) -> str:
        writers = {"d": str, "c": card_name, "S": lambda cards: card_names(cards_in(cards))}
        numbers = iter(refusal[1:])
        return re.sub("%(.)", lambda mark: writers[mark[1]](next(numbers)), self[refusal[0]][1])  # type: ignore[operator]


@kernel
def refuse(place: int, first: int = 0, second: int = 0, third: int = 0, fourth: int = 0) -> Refusal:
    return place, first, second, third, fourth
