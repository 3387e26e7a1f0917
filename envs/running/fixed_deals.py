"""Checks a deal and a pass direction that a user supplies."""

from collections import Counter
from typing import Any

from kafa.configs.errors import BadInput, choose, quote
from kafa.envs.cards import HAND_SIZE, NUM_SEATS, CardSet, card_name, parse_card, to_card_set
from kafa.envs.engine.table import DIRECTION_NAMES, HOLD
from kafa.envs.rules import Rules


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
    direction = DIRECTION_NAMES.index(choose("pass direction", word, DIRECTION_NAMES))
    if direction != HOLD and not rules.passing:
        raise BadInput(f"These rules have no passing, so the direction cannot be {quote(word)}.")
    return direction
