"""The paired replay of a comparison: B plays A's deals again, and we note where B diverges.

Until it does, the field repeats the cards that it played against A. So a hand in which the two
agree cancels exactly, even against a field that draws from a generator of its own.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import Card, cards_in
from kafa.envs.engine.table import HAND_OVER, PASSING, TABLE, Cards, Indices, Table, Tables
from kafa.envs.view import View
from kafa.eval.arena import Format, Player, TableBatch
from kafa.eval.tally import SIDE_A


@dataclass(frozen=True)
class Divergence:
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
class Divergences:
    """How often the two diverged, and the `limit` times that it mattered most."""

    limit: int
    shared_hands: int = 0
    """Those that both began from one position: in a match, with the same totals."""
    diverged_hands: int = 0
    largest: list[Divergence] = field(default_factory=list)

    def add(self, other: "Divergences") -> None:
        self.shared_hands += other.shared_hands
        self.diverged_hands += other.diverged_hands
        both = self.largest + other.largest
        both.sort(key=lambda each: (-abs(each.swing), each.deal, each.hand))
        self.largest = both[: self.limit]


class PairedReplay:
    """One batch of deals. Arrays have a place for each seating of each deal.

    A table of B's is in step while it is in the position that A's was in.
    """

    def __init__(self, format: Format, deals: range, limit: int) -> None:
        self.divergences = Divergences(limit)
        self._format, self._first_deal = format, deals.start
        self.has_overruled = False
        """Whether the field has had to play a card that it did not choose."""
        size = len(deals) * len(format.seatings)
        self._with_a: list[Tables] = []  # By hand number, the tables as they ended.
        self._hand = 0
        self._is_in_step = np.ones(size, np.bool_)
        self._has_diverged = np.zeros(size, np.bool_)
        self._diverged_at = np.zeros(size, TABLE)

    def end_hands_of_a(self, batch: TableBatch) -> None:
        self._with_a.append(np.zeros(len(self._is_in_step), TABLE))
        self._with_a[-1][self._places(batch)] = batch.tables

    def watch(self, player: Player, batch: TableBatch, rows: Indices, *, is_b: bool) -> Cards:
        """The player's own cards. The tables at which they leave A's path fall out of step."""
        cards, in_step = player(batch, rows), self._cards_in_step(batch, rows)
        leaving = rows[(in_step != 0) & (in_step >> cards & 1 == 0)]
        places = self._places(batch)[leaving]
        self._is_in_step[places], self._has_diverged[places] = False, is_b
        self._diverged_at[places] = batch.tables[leaving]
        return cards

    def repeat(self, field: Player, batch: TableBatch, rows: Indices, *, is_bot: bool) -> Cards:
        """The cards that the field played against A, and its own at tables that are out of step."""
        in_step = self._cards_in_step(batch, rows)
        cards = np.bitwise_count((in_step & -in_step) - 1).astype(np.int64)  # The lowest.
        if is_bot:  # It may have a memory, so it is asked for every move.
            chosen = field(batch, rows)
            stands = (in_step == 0) | (in_step >> chosen & 1 == 1)
            self.has_overruled |= not stands.all()
            return np.where(stands, chosen, cards)
        if (is_free := in_step == 0).any():
            cards[is_free] = field(batch, rows[is_free])
        return cards

    def _cards_in_step(self, batch: TableBatch, rows: Indices) -> Cards:
        """For each row, the set of cards that keep it in step: empty if it is out of step.

        The order in which a seat picks the cards of its pass makes no difference.
        """
        card_sets, places = np.zeros_like(rows), self._places(batch)[rows]
        if (is_in_step := self._is_in_step[places]).any():
            rows, places, now = rows[is_in_step], places[is_in_step], batch.tables
            with_a, seats = self._with_a[self._hand], now["turn"][rows]
            to_pass = with_a["passed"][places, seats] & ~now["passed"][rows, seats]
            to_play = 1 << with_a["plays"][places, now["num_played"][rows]].astype(np.int64)
            card_sets[is_in_step] = np.where(now["phase"][rows] == PASSING, to_pass, to_play)
        return card_sets

    def end_hands_of_b(self, batch: TableBatch) -> None:
        if self._hand >= len(self._with_a):
            return
        places, limit = self._places(batch), self.divergences.limit
        with_a = self._with_a[self._hand][places]
        rows = np.flatnonzero(self._has_diverged[places])
        swings = _margins(with_a["points"][rows] - batch.tables["points"][rows], batch.sides[rows])
        largest = [
            self._divergence(float(swings[each]), batch, rows[each], with_a[rows[each]])
            for each in np.argsort(-abs(swings), kind="stable")[:limit]
        ]
        shared = len(rows) + int(self._is_in_step[places].sum())
        self.divergences.add(Divergences(limit, shared, len(rows), largest))
        # A match falls back into step if its totals come out the same.
        is_level = (with_a["totals"] == batch.tables["totals"]).all(axis=1)
        self._is_in_step[places] = is_level & (with_a["phase"] == HAND_OVER)
        self._has_diverged[:] = False
        self._hand += 1

    def _places(self, batch: TableBatch) -> Indices:
        seatings = len(self._format.seatings)
        return (batch.deals - self._first_deal) * seatings + batch.seatings

    def _divergence(self, swing: float, batch: TableBatch, row: int, with_a: Table) -> Divergence:
        table = self._diverged_at[self._places(batch)[row]]
        view = View.from_table(table, int(table["turn"]))
        endings = np.array([with_a, batch.tables[row]], TABLE)
        if view.is_passing:
            hand = tuple(sorted(view.hand + view.passed))
            view = replace(view, hand=hand, legal=hand, passed=())
            cards = tuple(cards_in(passed) for passed in endings["passed"][:, view.seat])
        else:
            cards = tuple((int(card),) for card in endings["plays"][:, len(view.plays)])
        seating = self._format.seating_name(batch.seatings[row])
        scores = tuple(map(tuple, endings["points"].tolist()))
        return Divergence(swing, int(batch.deals[row]), seating, self._hand, view, cards, scores)


def _margins(points: NDArray[np.int32], sides: Indices) -> NDArray[np.float64]:
    """For each table, the field's mean score minus that of side A."""
    is_own = sides == SIDE_A
    margins: NDArray[np.float64] = points.mean(1, where=~is_own) - points.mean(1, where=is_own)
    return margins
