"""Keeps a review's findings in a temporary database, which sorts them in flat memory."""

import math
import pickle
import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.engine.episodes import margin_of
from kafa.envs.engine.table import received_cards, rules_of
from kafa.eval.review.results import KINDS, PlayerReview, ReviewedHand, SkippedHand
from kafa.eval.side_estimates import points_at_stake
from kafa.eval.statistics import Estimate, Moments, Ratio

Item = TypeVar("Item")

_FIGURES = ("hands", "decisions", "mistakes", "loss", "margin", "luck", *KINDS)
_SCHEMA = f"""
    PRAGMA journal_mode = OFF;
    CREATE TABLE findings (list, place, item);
    CREATE INDEX in_order ON findings (list, place);
    CREATE TABLE seats (player, deal, stake, {", ".join(_FIGURES)});
    CREATE INDEX players_deals ON seats (player, deal);
"""
_DEALS_AT_ONCE = 4096


class Ledger:
    def __init__(self) -> None:
        # An empty name makes a private file, which is gone when the process is, however it ends.
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_SCHEMA)

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        try:
            return self._database.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise BadInput(f"Cannot keep the review in the temporary folder: {error}.") from None

    def add(self, hand: ReviewedHand) -> None:
        table, worst = hand.finished["table"][0], 0.0
        for seat, decisions in hand.decisions.items():
            for decision in decisions:
                self._keep("decisions", -decision.loss.value, decision)
                if decision.is_mistake:
                    self._keep("mistakes", -decision.severity, decision)
                    worst = max(worst, decision.severity)
            by_kind = [sum(d.loss_to_pretrained for d in decisions if d.kind == k) for k in KINDS]
            loss, margin = sum(by_kind), margin_of(table["points"], seat)
            mistakes = sum(decision.is_mistake for decision in decisions)
            figures = (1, len(decisions), mistakes, loss, margin, margin + loss, *by_kind)
            row = (hand.names[seat], _deal_of(table), points_at_stake(rules_of(table)), *figures)
            self.run(f"INSERT INTO seats VALUES ({', '.join('?' * len(row))})", *row)
        self._keep("hands", -worst, hand)

    def skip(self, hand: SkippedHand) -> None:
        self._keep("skipped", hand.line, hand)

    def _keep(self, name: str, place: float, item: object) -> None:
        self.run("INSERT INTO findings VALUES (?, ?, ?)", name, place, pickle.dumps(item))

    def players(self) -> list[PlayerReview]:
        stakes = self.run("SELECT player, MAX(stake) FROM seats GROUP BY player").fetchall()
        reviews = [self._player(name, stake) for name, stake in stakes]
        return sorted(reviews, key=lambda player: player.loss_per_hand.value)

    def _player(self, name: str, stake: int) -> PlayerReview:
        # The deal is the unit: a record may hold it in several seatings, which share its luck.
        sums = ", ".join(f"SUM({figure})" for figure in _FIGURES)
        deals = self.run(f"SELECT {sums} FROM seats WHERE player = ? GROUP BY deal", name)
        moments = Moments(np.array(deals.fetchmany(_DEALS_AT_ONCE)))
        while rows := deals.fetchmany(_DEALS_AT_ONCE):
            moments.add(Moments(np.array(rows)))

        hands, decisions, mistakes = map(int, moments.sums[:3])
        # An unusual hand lies a third of the points from the mean; a deal of several, less far.
        swing = stake / 3 * math.sqrt(moments.deals / hands)

        def per_hand(figure: str) -> Estimate:
            return moments.mean(Ratio(_FIGURES.index(figure), 0), swing)

        return PlayerReview(
            name,
            hands,
            decisions,
            mistakes,
            loss_per_hand=per_hand("loss"),
            loss_by_kind={kind: per_hand(kind) for kind in KINDS},
            margin_per_hand=per_hand("margin"),
            luck_per_hand=per_hand("luck"),
        )


class Kept(Sequence[Item]):
    """One of a ledger's lists, in order. Only this process has written what it unpickles."""

    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, rows = ledger, f"FROM findings WHERE list = '{name}'"
        self._select = f"SELECT item {rows} ORDER BY place, rowid"
        self._length: int = ledger.run(f"SELECT COUNT(*) {rows}").fetchone()[0]

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Item]:
        for (item,) in self._ledger.run(self._select):
            yield pickle.loads(item)

    def __getitem__(self, index: Any) -> Any:
        place = range(self._length)[index]
        if isinstance(place, range):
            return [self[each] for each in place]
        (item,) = self._ledger.run(f"{self._select} LIMIT 1 OFFSET ?", place).fetchone()
        return pickle.loads(item)


def _deal_of(table: Any) -> bytes:
    """The four dealt hands, whichever seats held them."""
    received = [received_cards(table, seat) for seat in range(len(table["passed"]))]
    return np.sort(table["played"] & ~np.array(received) | table["passed"]).tobytes()
