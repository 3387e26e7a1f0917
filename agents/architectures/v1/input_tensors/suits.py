"""The facts about each suit, as tensors of (B, 4, size)."""

from torch import Tensor

from kafa.agents.architectures.tensor_sets import (
    ABOVE,
    BELOW,
    HEIGHTS,
    ONE_CARD,
    SUIT_OF,
    by_suit,
    count_above,
    count_below,
    none,
    one_hot,
    some,
    steps,
)
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.v1.input_layout import END_CARDS, HELD_STEPS, UNSEEN_STEPS
from kafa.envs.cards import HEARTS, NUM_SUITS, SPADES


def suit_facts(known: Known) -> dict[str, Tensor]:
    return _holdings(known) | _rivals_plays(known)


def _in_suit(cards: Tensor) -> Tensor:
    """Sums (B, 52) by suit, to (B, 4, 1)."""
    return (cards @ SUIT_OF).unsqueeze(2)


def _by_place(cards: Tensor) -> Tensor:
    """Sums (B, places, 52) by suit, to (B, 4, places)."""
    return (cards @ SUIT_OF).transpose(1, 2)


def _by_rival(cards: Tensor) -> Tensor:
    return _by_place(cards[:, 1:])


def _holdings(known: Known) -> dict[str, Tensor]:
    hand, unseen, passed, received = known.hand, known.unseen, known.passed, known.received
    live, passed_unseen = hand + unseen, passed * unseen
    held_count, unseen_count = _in_suit(hand), _in_suit(unseen)
    suit = held_count * 0 + steps(NUM_SUITS).unsqueeze(1)

    def holds_end(cards_beyond: Tensor) -> Tensor:
        return _by_place(one_hot(cards_beyond, END_CARDS).transpose(1, 2) * hand.unsqueeze(1))

    return {
        "held": by_suit(hand),
        "unseen": by_suit(unseen),
        "holds_top": holds_end(count_above(live)),
        "holds_bottom": holds_end(count_below(live)),
        "held_count": held_count * ONE_CARD,
        "held_more_than": (held_count > steps(HELD_STEPS)).float(),
        "unseen_count": unseen_count * ONE_CARD,
        "unseen_more_than": (unseen_count > steps(UNSEEN_STEPS)).float(),
        "passed_count": _in_suit(passed) * ONE_CARD,
        "passed_unseen": _in_suit(passed_unseen) * ONE_CARD,
        "passed_top": _in_suit(passed_unseen * none(count_above(unseen))),
        "passed_bottom": _in_suit(passed_unseen * none(count_below(unseen))),
        "received_count": _in_suit(received) * ONE_CARD,
        "received_held": _in_suit(received * hand) * ONE_CARD,
        "received_height": _in_suit(received * HEIGHTS),
        "is_led": some(_in_suit(known.led_suit)),
        "is_hearts": none((suit - HEARTS).abs()),
        "is_spades": none((suit - SPADES).abs()),
        "has_bonus": _in_suit(live * known.constants.bonus),
    }


def _rivals_plays(known: Known) -> dict[str, Tensor]:
    history = known.history
    discarded = history.places_of(history.discards) @ history.cards
    overtaken = history.places_of(history.overtakes) @ known.to_beat
    ducks = history.places_of(history.ducks)
    ducked_with, ducked_under = ducks @ history.cards, ducks @ known.to_beat
    # A duck passes over the cards that are above its own, and neither its winner nor above that.
    ducked_past = ducked_with @ ABOVE - ducked_under @ ABOVE - ducked_under

    def unseen_among(cards: Tensor) -> Tensor:
        return _by_rival(some(cards) * known.unseen.unsqueeze(1)) * ONE_CARD

    return {
        "void": some(_by_rival(known.voids)),
        "played_count": _by_rival(known.played) * ONE_CARD,
        "played_height": _by_rival(known.played * HEIGHTS) / 2,
        "led_count": _by_place(history.places_of(history.leads) @ history.cards) * ONE_CARD,
        "discard_count": _by_rival(discarded) * ONE_CARD,
        "ducked_past": unseen_among(ducked_past),
        "rose_past": unseen_among(overtaken @ BELOW),
        "discarded_past": unseen_among(discarded @ ABOVE),
    }
