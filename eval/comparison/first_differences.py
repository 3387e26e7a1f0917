"""Plays B in A's footsteps, and notes where B first leaves them.

Until then the field is not asked again, but repeats the cards that it played against A. So a hand
in which the two agree cancels exactly, even against a field that draws from its own generator.
"""

from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import Card, cards_in
from kafa.envs.engine.table import HAND_OVER, PASSING, TABLE, Cards, Indices, Table, Tables
from kafa.envs.view import View
from kafa.eval.arena import Format, Player, Room
from kafa.eval.duplicate_deals import SEATINGS, SIDE_A, seating_name


@dataclass(frozen=True)
class Parting:
    """The first position of a hand in which A and B chose differently."""

    swing: float
    """A's margin over the field in that hand, minus B's."""
    deal: int
    seating: str
    hand: int
    """Its number within a match, from 0."""
    view: View
    cards: tuple[tuple[Card, ...], ...]
    """What A chose and what B did: one card each, or the three of a pass."""
    scores: tuple[tuple[int, ...], ...]
    """How the hand ended with A and with B, by seat."""


@dataclass
class Partings:
    """How often the two parted, and the `limit` times that it mattered most."""

    limit: int
    shared_hands: int = 0
    """Those that both began from one position: in a match, with the same totals."""
    parted_hands: int = 0
    largest: list[Parting] = field(default_factory=list)

    def add(self, other: "Partings") -> None:
        self.shared_hands += other.shared_hands
        self.parted_hands += other.parted_hands
        self.largest = sorted(self.largest + other.largest, key=_weight)[: self.limit]


def _weight(parting: Parting) -> tuple[float, int, int]:
    return -abs(parting.swing), parting.deal, parting.hand


class Footsteps:
    """One batch of deals. Arrays have a place for each seating of each deal."""

    def __init__(self, format: Format, deals: range, limit: int) -> None:
        self.partings = Partings(limit)
        self.seconds_of_b = 0.0
        """Without the time that following it takes."""
        self._format, self._first_deal = format, deals.start
        size = len(deals) * len(SEATINGS[format.seating])
        self._with_a: list[Tables] = []  # By hand number, the tables as they ended.
        self._hand = 0
        self._is_in_step = np.ones(size, np.bool_)
        self._has_parted = np.zeros(size, np.bool_)
        self._parted_at = np.zeros(size, TABLE)

    def note_a(self, room: Room) -> None:
        """Is shown A's tables each time that their hands end."""
        self._with_a.append(np.zeros(len(self._is_in_step), TABLE))
        self._with_a[-1][self._places(room)] = room.tables

    def follow(self, b: Player, field: Player) -> list[Player]:
        """The players of B's duel."""

        def play_b(room: Room, rows: Indices) -> Cards:
            started = perf_counter()
            cards = b(room, rows)
            self.seconds_of_b += perf_counter() - started
            is_in_step, as_with_a = self._cards_with_a(room, rows)
            parted = rows[is_in_step][as_with_a >> cards[is_in_step] & 1 == 0]
            places = self._places(room)[parted]
            self._is_in_step[places], self._has_parted[places] = False, True
            self._parted_at[places] = room.tables[parted]
            return cards

        def play_field(room: Room, rows: Indices) -> Cards:
            cards = np.empty_like(rows)
            is_in_step, as_with_a = self._cards_with_a(room, rows)
            cards[is_in_step] = np.bitwise_count((as_with_a & -as_with_a) - 1)  # The lowest.
            if not is_in_step.all():
                cards[~is_in_step] = field(room, rows[~is_in_step])
            return cards

        return [play_b, play_field]

    def note_b(self, room: Room) -> None:
        """Is shown B's tables each time that their hands end."""
        if self._hand >= len(self._with_a):
            return
        places = self._places(room)
        with_a = self._with_a[self._hand][places]
        rows = np.flatnonzero(self._has_parted[places])
        swings = _margins(with_a["points"][rows] - room.tables["points"][rows], room.sides[rows])
        largest = [
            self._parting(float(swings[each]), room, rows[each], with_a[rows[each]])
            for each in np.argsort(-abs(swings), kind="stable")[: self.partings.limit]
        ]
        shared = len(rows) + int(self._is_in_step[places].sum())
        self.partings.add(Partings(self.partings.limit, shared, len(rows), largest))
        # A match falls back into step if its totals come out the same.
        is_level = (with_a["totals"] == room.tables["totals"]).all(axis=1)
        self._is_in_step[places] = is_level & (with_a["phase"] == HAND_OVER)
        self._has_parted[:] = False
        self._hand += 1

    def _places(self, room: Room) -> Indices:
        return (room.deals - self._first_deal) * len(SEATINGS[self._format.seating]) + room.seatings

    def _cards_with_a(self, room: Room, rows: Indices) -> tuple[NDArray[np.bool_], Cards]:
        """Which rows are in step, and for each of those the set of cards that keep it so.

        The order in which a seat picks the cards of its pass makes no difference.
        """
        places = self._places(room)[rows]
        is_in_step = self._is_in_step[places]
        rows, places, now = rows[is_in_step], places[is_in_step], room.tables
        if not len(rows):
            return is_in_step, rows
        with_a, seats = self._with_a[self._hand], now["turn"][rows]
        still_to_pass = with_a["passed"][places, seats] & ~now["passed"][rows, seats]
        next_play = 1 << with_a["plays"][places, now["num_played"][rows]].astype(np.int64)
        return is_in_step, np.where(now["phase"][rows] == PASSING, still_to_pass, next_play)

    def _parting(self, swing: float, room: Room, row: int, with_a: Table) -> Parting:
        table = self._parted_at[self._places(room)[row]]
        view = View.from_table(table, int(table["turn"]))
        endings = np.array([with_a, room.tables[row]], TABLE)
        if view.is_passing:
            hand = tuple(sorted(view.hand + view.passed))
            view = replace(view, hand=hand, legal=hand, passed=())
            cards = tuple(cards_in(passed) for passed in endings["passed"][:, view.seat])
        else:
            cards = tuple((int(card),) for card in endings["plays"][:, len(view.plays)])
        seating = seating_name(self._format.seating, room.seatings[row])
        scores = tuple(map(tuple, endings["points"].tolist()))
        return Parting(swing, int(room.deals[row]), seating, self._hand, view, cards, scores)


def _margins(points: NDArray[np.int32], sides: Indices) -> NDArray[np.float64]:
    """For each table, the field's mean score minus that of side A."""
    is_own = sides == SIDE_A
    margins: NDArray[np.float64] = points.mean(1, where=~is_own) - points.mean(1, where=is_own)
    return margins
