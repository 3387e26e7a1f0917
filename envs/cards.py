"""Cards as numbers and as text. A card is `rank * 4 + suit`, as in OpenSpiel."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, TypeAlias

from kafa.configs.errors import BadInput, quote

Card: TypeAlias = int
CardSet: TypeAlias = int
"""Bit `card` is set for each card in the set."""
Seat: TypeAlias = int
Suit: TypeAlias = int

NUM_SEATS = 4
NUM_SUITS = 4
NUM_RANKS = 13
NUM_CARDS = 52
HAND_SIZE = 13
PASS_SIZE = 3

CLUBS, DIAMONDS, HEARTS, SPADES = range(NUM_SUITS)
RANK_LETTERS = "23456789TJQKA"
SUIT_LETTERS = "CDHS"
SUIT_SYMBOLS = "♣♦♥♠"
SUIT_NAMES = ("clubs", "diamonds", "hearts", "spades")

NO_CARD = -1
TWO_OF_CLUBS = 0
JACK_OF_DIAMONDS = 37
QUEEN_OF_SPADES = 43
ACE_OF_SPADES = 51

CARD_NAMES = tuple(rank + suit for rank in RANK_LETTERS for suit in SUIT_LETTERS)
_CARD_BY_NAME = {
    spelling: card for card, name in enumerate(CARD_NAMES) for spelling in (name, name[::-1])
}
# Phones add an invisible variation selector after a suit symbol.
_SYMBOLS_TO_LETTERS = str.maketrans(SUIT_SYMBOLS + "♧♢♡♤", SUIT_LETTERS * 2, "\ufe0e\ufe0f ")


def check_seat(seat: Any) -> Seat:
    if isinstance(seat, bool) or not isinstance(seat, Integral) or seat not in range(NUM_SEATS):
        raise BadInput(f"A seat is 0, 1, 2 or 3, not {quote(seat)}.")
    return int(seat)


def card_name(card: Card) -> str:
    """`43` as `"QS"`."""
    if isinstance(card, bool) or not isinstance(card, int | Integral) or not 0 <= card < NUM_CARDS:
        raise BadInput(f"A card is an integer id from 0 to 51, not {quote(card)}.")
    return CARD_NAMES[card]


def card_names(cards: Iterable[Card]) -> str:
    """`[0, 43]` as `"2C QS"`."""
    return " ".join(map(card_name, cards))


def parse_card(value: object) -> Card:
    """A card from its id, or from text such as `QS`, `qs`, `10h`, `Q♠`, `♠Q` or `43`."""
    card = NO_CARD
    if isinstance(value, Integral) and not isinstance(value, bool):
        card = int(value)
    elif isinstance(value, str):
        text = value.strip()
        if text.isdecimal() and len(text) <= 2:
            card = int(text)
        else:
            name = text.upper().translate(_SYMBOLS_TO_LETTERS).replace("10", "T")
            card = _CARD_BY_NAME.get(name, NO_CARD)
    if not 0 <= card < NUM_CARDS:
        raise BadInput(f"{quote(value)} is not a card: write 0 to 51, or text such as QS or 10h.")
    return card


def to_card_set(cards: Iterable[Card]) -> CardSet:
    bits = 0
    for card in cards:
        bits |= 1 << int(card)
    return bits


def cards_in(cards: CardSet) -> tuple[Card, ...]:
    """The cards of a set, lowest id first."""
    rest, found = int(cards), []
    while rest:
        lowest_bit = rest & -rest
        found.append(lowest_bit.bit_length() - 1)
        rest ^= lowest_bit
    return tuple(found)
