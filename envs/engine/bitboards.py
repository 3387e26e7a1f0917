"""Sets of cards as 64-bit integers, with bit `card` set for each card in the set."""

from typing import Any

from kafa.envs.cards import (
    HEARTS,
    JACK_OF_DIAMONDS,
    NUM_CARDS,
    QUEEN_OF_SPADES,
    Card,
    CardSet,
    Suit,
)
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.simd import count_ones, drop_lowest_ones, leading_zeros, trailing_zeros

ALL_CARDS = (1 << NUM_CARDS) - 1
ALL_CLUBS = 0x1111111111111
ALL_HEARTS = ALL_CLUBS << HEARTS
QUEEN = 1 << QUEEN_OF_SPADES
JACK = 1 << JACK_OF_DIAMONDS
PENALTY_CARDS = ALL_HEARTS | QUEEN


@kernel
def rank_of(card: Card) -> int:
    return card >> 2


@kernel
def suit_of(card: Card) -> Suit:
    return card & 3


@kernel
def only(card: Card) -> CardSet:
    """The set of just this card."""
    return 1 << card


@kernel
def holds(cards: CardSet, card: Card) -> bool:
    return (cards >> card) & 1 == 1


@kernel
def suit_cards(suit: Suit) -> CardSet:
    return ALL_CLUBS << suit


@kernel
def below(card: Card) -> CardSet:
    """The lower cards of this card's suit."""
    return suit_cards(suit_of(card)) & (only(card) - 1)


@kernel
def above(card: Card) -> CardSet:
    """The higher cards of this card's suit."""
    return suit_cards(suit_of(card)) & -(only(card) << 1)


@kernel
def count(cards: CardSet) -> int:
    return count_ones(cards)


@kernel
def lowest(cards: CardSet) -> Card:
    """The lowest card id in a set that is not empty."""
    return trailing_zeros(cards)


@kernel
def highest(cards: CardSet) -> Card:
    """The highest card id in a set that is not empty."""
    return 63 - leading_zeros(cards)


@kernel
def without_lowest(cards: CardSet) -> CardSet:
    return cards & (cards - 1)


@kernel
def nth_card(cards: CardSet, place: int) -> Card:
    """The card with `place` lower ids in the set."""
    return lowest(drop_lowest_ones(cards, place))


@kernel
def list_cards(cards: CardSet, out: Any) -> None:
    """Write the cards' ids, lowest first, at the start of `out`."""
    for place in range(min(count(cards), len(out))):
        out[place], cards = lowest(cards), without_lowest(cards)
