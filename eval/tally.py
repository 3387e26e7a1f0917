"""What is counted for each side in each deal, and the figures that those counts give."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import NUM_SEATS, Seat
from kafa.envs.engine.bitboards import ALL_HEARTS, PENALTY_CARDS, QUEEN, count
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.scoring import points_in, sweeper, win_share
from kafa.envs.engine.table import MOON_NONE, NO_SEAT, Indices, Table, Tables, new_tables
from kafa.envs.rules import DIRECTION_NAMES, Rules
from kafa.eval.statistics import Estimate, Moments, Ratio, Terms, without_rounding

SIDE_A, SIDE_B = range(2)

NEAR_MISS_CARDS = 11
"""Taking at least this many of the 14 penalty cards, but not all, is a near miss."""
WHOLE_WIN = 12
"""Wins are counted in twelfths, so that a win shared by 2, 3 or 4 seats stays whole."""
WIN_SWING = 1 / 4
"""One match of a deal that goes the other way moves a lead in win rate by about this much."""
NEVER = Estimate(0.0, 0.0, 0.0)
"""What the rules forbid is the one thing known for certain."""

# An agent is retired once it has been late so often, or has many faults in a large share of moves.
MAX_LATE, MANY_FAULTS, MAX_FAULT_SHARE = 3, 20, 1 / 4

# The columns of a side's counts. Each is summed over the seats that the side holds.
HANDS, PENALTY, FROM_HEARTS, FROM_QUEEN, FROM_MOONS, FROM_BONUSES, FROM_FAULTS = range(7)
QUEENS, CLEAN_HANDS, MOONS_SHOT, MOONS_CONCEDED, NEAR_MISSES, SWEEPS = range(7, 13)
MATCHES, FINAL_TOTALS, WINS_PLAYED_FOR, WINS = range(13, 17)
# These count whole tables, on side A's row.
TABLES, TABLES_SWEPT = range(17, 19)
# Each of these begins a run of columns, one for each pass direction.
HANDS_BY_DIRECTION = 19
PENALTY_BY_DIRECTION = HANDS_BY_DIRECTION + len(DIRECTION_NAMES)
NUM_COLUMNS = PENALTY_BY_DIRECTION + len(DIRECTION_NAMES)
RANKING_COLUMNS = [PENALTY, HANDS, WINS, WINS_PLAYED_FOR]

Counts: TypeAlias = NDArray[np.int64]
"""(deals, sides, NUM_COLUMNS): by deal, side and column."""
Sides: TypeAlias = NDArray[np.int64]
"""(tables, 4): the side that holds each seat."""


def ratio_of(side: int, numerator: int, denominator: int = HANDS) -> Ratio:
    """Where two of a side's columns lie in a `Tally`'s moments."""
    return Ratio(side * NUM_COLUMNS + numerator, side * NUM_COLUMNS + denominator)


@kernel
def count_hands(counts: Counts, tables: Tables, deals: Indices, sides: Sides, charged: Any) -> None:
    """Add each table's finished hand to the row of its deal. `charged` is the (N, 4) scores."""
    for row in range(len(tables)):
        table, deal_counts = tables[row], counts[deals[row]]
        swept_by = sweeper(table)
        deal_counts[0, TABLES] += 1
        deal_counts[0, TABLES_SWEPT] += swept_by != NO_SEAT
        for seat in range(NUM_SEATS):
            _count_seat(deal_counts[sides[row, seat]], table, seat, swept_by, charged[row, seat])


@kernel
def _count_seat(counts: Any, table: Table, seat: Seat, swept_by: Seat, charged: int) -> None:
    score, taken = table.points[seat], table.taken[seat] & PENALTY_CARDS
    counts[HANDS] += 1
    counts[PENALTY] += charged
    counts[FROM_FAULTS] += charged - score
    counts[HANDS_BY_DIRECTION + table.direction] += 1
    counts[PENALTY_BY_DIRECTION + table.direction] += charged
    counts[QUEENS] += taken & QUEEN != 0
    if swept_by != NO_SEAT and table.rules.moon != MOON_NONE:
        counts[MOONS_SHOT if seat == swept_by else MOONS_CONCEDED] += 1
        counts[FROM_MOONS] += score
        return
    counts[FROM_HEARTS] += points_in(table.rules, taken & ALL_HEARTS)
    counts[FROM_QUEEN] += points_in(table.rules, taken & QUEEN)
    counts[FROM_BONUSES] += score - points_in(table.rules, taken)
    counts[CLEAN_HANDS] += taken == 0
    counts[SWEEPS] += seat == swept_by
    counts[NEAR_MISSES] += seat != swept_by and count(taken) >= NEAR_MISS_CARDS


@kernel
def count_matches(
    counts: Counts, tables: Tables, deals: Indices, sides: Sides, failed: Any
) -> None:
    """Add each table's finished match to the row of its deal.

    A side with a seat that has `failed` (N, 4) forfeits the match, unless all the others have too.
    """
    ranked = np.empty(NUM_SEATS, np.int64)
    for row in range(len(tables)):
        totals, failed_sides = tables[row].totals, 0
        for seat in range(NUM_SEATS):
            failed_sides |= failed[row, seat] << sides[row, seat]
        for seat in range(NUM_SEATS):
            ranked[seat] = totals[seat] + ((failed_sides >> sides[row, seat] & 1) << 32)
        for seat in range(NUM_SEATS):
            side_counts = counts[deals[row], sides[row, seat]]
            side_counts[MATCHES] += 1
            side_counts[FINAL_TOTALS] += totals[seat]
            side_counts[WINS_PLAYED_FOR] += WHOLE_WIN
            side_counts[WINS] += round(WHOLE_WIN * win_share(ranked, seat))


@dataclass(frozen=True)
class Fault:
    """A move at which an agent crashed, was late or chose no legal card."""

    reason: str
    opponent: str
    deal: int
    seating: str
    hand: int
    """Its number within a match, from 0."""
    position: dict[str, Any]
    """In the form that `kafa advise` reads."""


@dataclass
class FaultCounts:
    """An agent's faults against one opponent."""

    count: int = 0
    late: int = 0
    """Those of them that were timeouts or failures to start."""
    asked: int = 0
    """The moves that it was asked for. A call that gave no cards counts as one."""
    first: Fault | None = None
    is_retired: bool = False
    failed_starts: int = 0

    def add(self, other: "FaultCounts") -> None:
        self.failed_starts += other.failed_starts
        self.count += other.count
        self.late += other.late
        self.asked += other.asked
        self.first = self.first or other.first
        fails_often = self.count >= MANY_FAULTS and self.count > MAX_FAULT_SHARE * self.asked
        self.is_retired |= other.is_retired or fails_often or self.late >= MAX_LATE


@dataclass
class Side:
    """What is kept of one side's play, besides its counts."""

    entrant: int
    faults: FaultCounts = field(default_factory=FaultCounts)
    scores: Counter[int] = field(default_factory=Counter)
    """How often a seat ended a hand with each score."""
    decisions: int = 0
    seconds: float = 0.0

    def add(self, other: "Side") -> None:
        self.faults.add(other.faults)
        self.scores.update(other.scores)
        self.decisions += other.decisions
        self.seconds += other.seconds


@dataclass
class Tally:
    """All that is kept of a lineup's finished deals."""

    moments: Moments
    sides: list[Side]

    def add(self, other: "Tally") -> None:
        self.moments.add(other.moments)
        for side, more in zip(self.sides, other.sides, strict=True):
            side.add(more)


def margin_swing(rules: Rules) -> float:
    """How far a margin moves, in the deal where one hand goes badly wrong."""
    return points_at_stake(rules) / 8


def points_at_stake(rules: Rules) -> int:
    """All that a hand can cost or pay: 26 in Maça Kızı."""
    return _hearts(rules) + rules.queen_points + _bonuses(rules)


@lru_cache
def _hearts(rules: Rules) -> int:
    return int(points_in(new_tables(rules)[0]["rules"], ALL_HEARTS))


def _bonuses(rules: Rules) -> int:
    return abs(rules.jack_points) + abs(rules.no_tricks_points)


@dataclass(frozen=True)
class Estimates:
    """The figures in the moments of a `Tally`, each with the interval that suits it.

    A swing is how far one rare deal may lie from the mean; see `Moments.combination`. Those here
    are about the least at which scripts/interval_study.py finds that the intervals cover.
    """

    moments: Moments
    rules: Rules

    def margin(self, side: int = SIDE_A) -> Estimate:
        """The other sides' penalty per hand minus its own: positive when it is the better."""
        return self.moments.combination(self._margin_terms(side), self.margin_swing)

    @cached_property
    def margin_swing(self) -> float:
        return margin_swing(self.rules) / self._hands_per_episode(ratio_of(SIDE_A, PENALTY))

    def penalty(self, side: int) -> Estimate:
        return self._points(ratio_of(side, PENALTY), margin_swing(self.rules))

    def penalty_by_direction(self, side: int) -> dict[str, Estimate]:
        found = {}
        for name in self.rules.pass_directions:
            direction = DIRECTION_NAMES.index(name)
            hands = HANDS_BY_DIRECTION + direction
            ratio = ratio_of(side, PENALTY_BY_DIRECTION + direction, hands)
            if self.moments.sums[ratio.denominator]:
                found[name] = self._points(ratio, margin_swing(self.rules))
        return found

    def penalty_by_source(self, side: int) -> dict[str, Estimate]:
        rules = self.rules
        moon = points_at_stake(rules) * (rules.moon != "none")
        swings = {
            "hearts": (FROM_HEARTS, _hearts(rules) / 12),
            "queen": (FROM_QUEEN, rules.queen_points / 3),
            "moons": (FROM_MOONS, moon * 0.4),
            "bonuses": (FROM_BONUSES, _bonuses(rules) / 3),
        }
        if self.moments.sums[ratio_of(side, FROM_FAULTS).numerator]:
            swings["faults"] = (FROM_FAULTS, margin_swing(rules))
        return {
            name: self._points(ratio_of(side, column), swing) if swing else NEVER
            for name, (column, swing) in swings.items()
        }

    def final_total(self, side: int) -> Estimate:
        totals = ratio_of(side, FINAL_TOTALS, MATCHES)
        return self.moments.mean(totals, margin_swing(self.rules) * self._bunching)

    def win_rate(self, side: int) -> Estimate:
        """Per seat. It is the side's share of wins that is bounded, so the two sides agree."""
        wins = ratio_of(side, WINS, WINS_PLAYED_FOR)
        return self.moments.rate(wins, WHOLE_WIN, most=1 / self._seats(side))

    def win_margin(self) -> Estimate:
        """A's win rate minus the others', which follows from A's: a match has one win to share."""
        a, seats = self.win_rate(SIDE_A), self._seats(*self._sides[1:])
        leads = (NUM_SEATS * rate - 1 for rate in (a.value, a.low, a.high))
        return Estimate(*(without_rounding(lead, [1]) / seats for lead in leads))

    @property
    def _sides(self) -> range:
        return range(len(self.moments.sums) // NUM_COLUMNS)

    def _margin_terms(self, side: int) -> Terms:
        others = [ratio_of(other, PENALTY) for other in self._sides if other != side]
        return [*((1 / len(others), each) for each in others), (-1.0, ratio_of(side, PENALTY))]

    def _seats(self, *sides: int) -> float:
        """How many seats these sides hold at an average table."""
        held = [float(self.moments.sums[ratio_of(each, MATCHES)[0]]) for each in self._sides]
        return NUM_SEATS * sum(held[side] for side in sides) / sum(held)

    def _points(self, ratio: Ratio, swing: float) -> Estimate:
        return self.moments.mean(ratio, swing * self._bunching / self._hands_per_episode(ratio))

    @cached_property
    def _bunching(self) -> float:
        """From 1 to 4. Sides that play alike repeat a rare hand in all of its deal's seatings.

        Their margin is then near zero in every deal.
        """
        value, variance, deals = self.moments.summary(self._margin_terms(SIDE_A))
        likeness = max(1 - (value**2 + variance * deals) / self.margin_swing**2, 0.0)
        return 1 + (NUM_SEATS - 1) * likeness

    def _hands_per_episode(self, ratio: Ratio) -> float:
        """In a match, an unusual hand is one among several.

        It is less than one for a pass direction that only some seatings' matches last to see.
        """
        moments, side = self.moments, ratio.denominator // NUM_COLUMNS
        matches = moments.sums[ratio_of(side, MATCHES).numerator] / moments.deals
        hands = moments.sums[ratio.denominator] / moments.filled[ratio.denominator]
        return float(hands / matches) if matches else 1.0


@dataclass(frozen=True)
class Standings:
    """Reads the moments of several entrants' `RANKING_COLUMNS`, to compare them deal by deal."""

    moments: Moments
    margin_swing: float
    is_sequential: bool = False
    """Whether the run may stop on what the intervals show."""

    def score(self, entrant: int, *, in_wins: bool) -> Estimate:
        """Its win rate, or its margin over its opponents."""
        return self.combination({entrant: 1.0}, in_wins=in_wins)

    def lead(self, ahead: int, behind: int, *, in_wins: bool) -> Estimate:
        return self.combination({ahead: 1.0, behind: -1.0}, in_wins=in_wins)

    def combination(self, weights: Mapping[int, float], *, in_wins: bool) -> Estimate:
        """A weighted sum of entrants' scores."""
        method = self.moments.sequential if self.is_sequential else self.moments.combination
        return method(self._sum(weights, in_wins), WIN_SWING if in_wins else self.margin_swing)

    def variance(self, weights: Mapping[int, float], *, in_wins: bool) -> float:
        return self.moments.summary(self._sum(weights, in_wins))[1]

    def _sum(self, weights: Mapping[int, float], in_wins: bool) -> Terms:
        return [term for each in weights for term in self._terms(each, in_wins, weights[each])]

    def _terms(self, entrant: int, in_wins: bool, sign: float) -> Terms:
        def ratio(side: int, *names: int) -> Ratio:
            first = (2 * entrant + side) * len(RANKING_COLUMNS)
            return Ratio(*(first + RANKING_COLUMNS.index(name) for name in names))

        if in_wins:
            return [(sign, ratio(SIDE_A, WINS, WINS_PLAYED_FOR))]
        own, others = (ratio(side, PENALTY, HANDS) for side in (SIDE_A, SIDE_B))
        return [(sign, others), (-sign, own)]


def side_by_side(counts_by_entrant: Iterable[Counts]) -> Moments:
    """The moments that `Standings` reads, from each entrant's counts on the same deals."""
    return Moments(np.stack([counts[..., RANKING_COLUMNS] for counts in counts_by_entrant], 1))
