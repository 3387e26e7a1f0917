"""Features of each suit: layout, numba form and torch form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.nets.features.layout import (
    MIDDLE_RANK,
    NUM_RIVALS,
    ONE_CARD,
    Floats,
    Summary,
    height_of,
    record_of,
)
from kafa.agents.nets.simd import record_at, spread_ranks
from kafa.envs.cards import (
    DIAMONDS,
    HEARTS,
    NUM_CARDS,
    NUM_RANKS,
    NUM_SEATS,
    NUM_SUITS,
    SPADES,
    CardSet,
    Suit,
)
from kafa.envs.engine.bitboards import (
    above,
    below,
    count,
    highest,
    holds,
    lowest,
    only,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.jit import inline_kernel, lean_kernel
from kafa.envs.engine.simd import either
from kafa.envs.engine.table import InfoState, seat_after

if TYPE_CHECKING:
    from torch import Tensor

    from kafa.agents.nets.features.tensors import InfoTensors

END_CARDS = 5
HELD_STEPS = 6
UNSEEN_STEPS = 8

SUIT_FEATURES = record_of(
    held=NUM_RANKS,  # By rank, from the two up.
    unseen=NUM_RANKS,
    holds_top=END_CARDS,  # Of the cards still to be played, the highest is ours, the second...
    holds_bottom=END_CARDS,
    held_count=1,
    held_more_than=HELD_STEPS,  # 0, 1, 2...
    unseen_count=1,
    unseen_more_than=UNSEEN_STEPS,
    void=NUM_RIVALS,
    played_count=NUM_RIVALS,
    played_height=NUM_RIVALS,  # Half the summed height of those cards.
    led_count=NUM_SEATS,
    discard_count=NUM_RIVALS,
    # Unseen cards that a careful rival would sooner have played, so probably lacks:
    ducked_past=NUM_RIVALS,  # between a card that it ducked with and the winning card,
    rose_past=NUM_RIVALS,  # below a winning card that it overtook,
    discarded_past=NUM_RIVALS,  # above a card that it discarded.
    passed_count=1,
    passed_unseen=1,
    passed_top=1,  # The highest unseen card is one that we passed.
    passed_bottom=1,
    received_count=1,
    received_held=1,
    received_height=1,
    is_led=1,
    is_hearts=1,
    is_spades=1,
    has_bonus=1,
)


# The numba form. The records start as zeros.

SCRATCH_SHAPE = 5, NUM_SEATS
_WITH_RANK_BIT = tuple(
    sum(1 << card for card in range(NUM_CARDS) if card // NUM_SUITS >> bit & 1) for bit in range(4)
)


@inline_kernel
def write_suits(
    info: InfoState, summary: Summary, suits: Floats, scratch: NDArray[np.int64]
) -> None:
    """`suits` has a row for each suit."""
    for suit in range(NUM_SUITS):
        _write_holding(info, summary, suit, record_at(suits[suit], SUIT_FEATURES))
    _write_plays(info, summary, suits, scratch)


@lean_kernel
def _write_holding(info: InfoState, summary: Summary, suit: Suit, out: Any) -> None:
    """What we hold of a suit, what is unseen, and what went in the pass."""
    cards = suit_cards(suit)
    held, unseen = summary.hand & cards, summary.unseen & cards
    spread_ranks(out.held, held >> suit)
    spread_ranks(out.unseen, unseen >> suit)
    from_top = from_bottom = held | unseen
    for place in range(min(END_CARDS, count(held | unseen))):
        out.holds_top[place] = holds(held, highest(from_top))
        out.holds_bottom[place] = holds(held, lowest(from_bottom))
        from_top, from_bottom = from_top & ~only(highest(from_top)), without_lowest(from_bottom)
    out.held_count = count(held) * ONE_CARD
    out.unseen_count = count(unseen) * ONE_CARD
    for step in range(HELD_STEPS):
        out.held_more_than[step] = count(held) > step
    for step in range(UNSEEN_STEPS):
        out.unseen_more_than[step] = count(unseen) > step

    out.passed_count = count(summary.passed & cards) * ONE_CARD
    out.passed_unseen = count(summary.passed & unseen) * ONE_CARD
    out.passed_top = unseen != 0 and holds(summary.passed, highest(unseen))
    out.passed_bottom = unseen != 0 and holds(summary.passed, lowest(unseen))
    received = summary.received & cards
    out.received_count = count(received) * ONE_CARD
    out.received_held = count(received & held) * ONE_CARD
    while received:
        out.received_height += height_of(lowest(received))
        received = without_lowest(received)
    out.is_led = info.trick != 0 and suit == suit_of(info.winning_card)
    out.is_hearts = suit == HEARTS
    out.is_spades = suit == SPADES
    out.has_bonus = suit == DIAMONDS and (held | unseen) & summary.bonus != 0


@lean_kernel
def _write_plays(
    info: InfoState, summary: Summary, suits: Floats, scratch: NDArray[np.int64]
) -> None:
    """What each rival's plays tell of its hand."""
    scratch[:] = winning = 0
    leads, discards = scratch[0], scratch[1]  # Card sets by seat, as are the next three.
    ducked_past, rose_past, discarded_past = scratch[2], scratch[3], scratch[4]
    for number in range(info.num_played):  # With no branch, since none could be predicted.
        card, seat, is_lead = info.plays[number] & 63, info.players[number] & 3, number & 3 == 0
        winning = either(is_lead, card, winning)
        overtakes, is_discard = holds(above(winning), card), suit_of(card) != suit_of(winning)
        leads[seat] |= is_lead << card
        discards[seat] |= is_discard << card
        ducked_past[seat] |= above(card) & below(winning)
        rose_past[seat] |= either(overtakes, below(winning), 0)
        discarded_past[seat] |= either(is_discard, above(card), 0)
        winning = either(overtakes, card, winning)

    for suit in range(NUM_SUITS):
        out, cards = record_at(suits[suit], SUIT_FEATURES), suit_cards(suit)
        out.led_count[0], unseen = (
            count(leads[info.turn] & cards) * ONE_CARD,
            summary.unseen & cards,
        )
        for rival in range(NUM_RIVALS):
            seat = seat_after(info.turn, rival + 1)
            played = info.played[seat] & cards
            out.void[rival] = info.voids[seat] & cards != 0
            out.played_count[rival] = count(played) * ONE_CARD
            out.played_height[rival] = (_sum_of_ranks(played) / MIDDLE_RANK - count(played)) / 2
            out.led_count[rival + 1] = count(leads[seat] & cards) * ONE_CARD
            out.discard_count[rival] = count(discards[seat] & cards) * ONE_CARD
            out.ducked_past[rival] = count(unseen & ducked_past[seat]) * ONE_CARD
            out.rose_past[rival] = count(unseen & rose_past[seat]) * ONE_CARD
            out.discarded_past[rival] = count(unseen & discarded_past[seat]) * ONE_CARD


@inline_kernel
def _sum_of_ranks(cards: CardSet) -> int:
    total = 0
    for bit in range(len(_WITH_RANK_BIT)):
        total += count(cards & _WITH_RANK_BIT[bit]) << bit
    return total


# The torch form. It imports torch when it is called, since play must not.
# Each feature is (B, 4, size).


def suit_features(info: InfoTensors) -> Tensor:
    """(B, 4, width)."""
    from kafa.agents.nets.features.tensors import join

    return join(_holding(info) | _plays(info), SUIT_FEATURES)


def _holding(info: InfoTensors) -> dict[str, Tensor]:
    from kafa.agents.nets.features.tensors import (
        HEIGHTS,
        by_suit,
        count_above,
        count_below,
        highest_of,
        lowest_of,
        none,
        one_hot,
        size_by_suit,
        some,
        steps,
    )

    hand, unseen, passed, received = info.hand, info.unseen, info.passed, info.received
    live = hand + unseen
    held_count, unseen_count = size_by_suit(hand), size_by_suit(unseen)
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
        "passed_count": size_by_suit(passed) * ONE_CARD,
        "passed_unseen": size_by_suit(passed * unseen) * ONE_CARD,
        "passed_top": size_by_suit(passed * highest_of(unseen)),
        "passed_bottom": size_by_suit(passed * lowest_of(unseen)),
        "received_count": size_by_suit(received) * ONE_CARD,
        "received_held": size_by_suit(received * hand) * ONE_CARD,
        "received_height": size_by_suit(received * HEIGHTS),
        "is_led": some(size_by_suit(info.led_suit)),
        "is_hearts": none((suit - HEARTS).abs()),
        "is_spades": none((suit - SPADES).abs()),
        "has_bonus": size_by_suit(live * info.bonus),
    }


def _plays(info: InfoTensors) -> dict[str, Tensor]:
    from kafa.agents.nets.features.tensors import ABOVE, BELOW, HEIGHTS, some

    history = info.history
    discarded = history.places_of(history.discards) @ history.cards
    overtaken = history.places_of(history.overtakes) @ history.to_beat
    ducks = history.places_of(history.ducks)
    ducked_with, ducked_under = ducks @ history.cards, ducks @ history.to_beat
    # A duck passes over the cards that are above its own, and neither its winner nor above that.
    ducked_past = ducked_with @ ABOVE - ducked_under @ ABOVE - ducked_under

    def unseen_among(cards: Tensor) -> Tensor:
        return _by_rival(some(cards) * info.unseen.unsqueeze(1)) * ONE_CARD

    return {
        "void": some(_by_rival(info.voids)),
        "played_count": _by_rival(info.played) * ONE_CARD,
        "played_height": _by_rival(info.played * HEIGHTS) / 2,
        "led_count": _by_place(history.places_of(history.leads) @ history.cards) * ONE_CARD,
        "discard_count": _by_rival(discarded) * ONE_CARD,
        "ducked_past": unseen_among(ducked_past),
        "rose_past": unseen_among(overtaken @ BELOW),
        "discarded_past": unseen_among(discarded @ ABOVE),
    }


def _by_place(cards: Tensor) -> Tensor:
    """Sums (B, places, 52) by suit, to (B, 4, places)."""
    from kafa.agents.nets.features.tensors import SUIT_OF

    return (cards @ SUIT_OF).transpose(1, 2)


def _by_rival(cards: Tensor) -> Tensor:
    return _by_place(cards[:, 1:])
