"""How features are laid out, the units that they use, and what their numba forms share.

"By place" runs from the seat to act leftwards, and "by rival" is the same without that seat.
A count of cards is multiplied by `ONE_CARD`. Points are a share of a hand's penalty points.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import DIAMONDS, NUM_SEATS, Card, CardSet, Seat, Suit
from kafa.envs.engine.bitboards import JACK, PENALTY_CARDS, rank_of
from kafa.envs.engine.jit import lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import (
    MOON_NONE,
    NO_SEAT,
    InfoState,
    cards_in_trick,
    may_hold,
    received_cards,
    seat_after,
    unseen_cards,
)

NUM_RIVALS = NUM_SEATS - 1
SUIT_KINDS = 3  # Clubs and diamonds are one kind; hearts; spades.
ONE_CARD = 0.25
MIDDLE_RANK = 6.0
_FLOAT_BYTES = 4

Floats: TypeAlias = NDArray[np.float32]
Layout: TypeAlias = Mapping[str, int]
"""Each feature's name and number of columns, in order."""


def record_of(**sizes: int) -> np.dtype[Any]:
    """A record of float32 fields: kernels write it by name, and networks read it as a vector."""
    fields = [(name, np.float32, size if size > 1 else ()) for name, size in sizes.items()]
    return np.dtype(fields, align=True)


def width_of(record: np.dtype[Any]) -> int:
    return record.itemsize // _FLOAT_BYTES


def layout_of(record: np.dtype[Any]) -> dict[str, int]:
    return {name: width_of(record[name]) for name in record.names or ()}


def column_names(layout: Layout) -> list[str]:
    """A feature of one column keeps its name. A wider one gives `name[0]`, `name[1]`..."""
    return [
        name if size == 1 else f"{name}[{index}]"
        for name, size in layout.items()
        for index in range(size)
    ]


def first_column(record: np.dtype[Any], name: str) -> int:
    """Where a field begins in the record's vector."""
    names = record.names or ()
    return sum(width_of(record[earlier]) for earlier in names[: names.index(name)])


def new_records(record: np.dtype[Any], *shape: int) -> NDArray[Any]:
    """As `np.zeros`, which takes far longer over a record of many fields."""
    return np.ndarray(shape, record, np.zeros((*shape, width_of(record)), np.float32))


def as_vectors(records: NDArray[Any]) -> Floats:
    """The same memory, with the fields as a last axis."""
    return np.ndarray((*records.shape, width_of(records.dtype)), np.float32, records)


class Summary(NamedTuple):
    """What several features need, worked out once for each info state."""

    hand: CardSet
    unseen: CardSet
    passed: CardSet
    received: CardSet
    bonus: CardSet  # The jack of diamonds, if it scores.
    later: CardSet  # What the seats that play after us in this trick may hold.
    moon_threat: Seat  # The only seat with penalty cards, if the rules have a moon; or NO_SEAT.
    one_point: float  # As a share of a hand's penalty points.


@lean_kernel
def summarize(info: InfoState) -> Summary:
    takers, taker = 0, NO_SEAT
    for seat in range(NUM_SEATS):
        if info.taken[seat] & PENALTY_CARDS:
            takers, taker = takers + 1, seat
    later = 0
    for place in range(1, NUM_SEATS - cards_in_trick(info)):
        later |= may_hold(info, seat_after(info.turn, place))
    return Summary(
        info.hands[info.turn],
        unseen_cards(info),
        info.passed[info.turn],
        received_cards(info, info.turn),
        JACK if info.rules.jack_points else 0,
        later,
        taker if takers == 1 and info.rules.moon != MOON_NONE else NO_SEAT,
        1 / points_in(info.rules, PENALTY_CARDS),
    )


@lean_kernel
def height_of(card: Card) -> float:
    """From -1 for a two up to 1 for an ace."""
    return rank_of(card) / MIDDLE_RANK - 1


@lean_kernel
def kind_of(suit: Suit) -> int:
    return max(suit - DIAMONDS, 0)
