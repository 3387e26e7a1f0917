"""What is counted for each side in each deal, and the running sums of those counts."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import NUM_SEATS, Seat
from kafa.envs.engine.bitboards import ALL_HEARTS, PENALTY_CARDS, QUEEN, count
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.scoring import points_in, sweeper, win_share
from kafa.envs.engine.table import DIRECTION_NAMES, MOON_NONE, NO_SEAT, Indices, Table, Tables
from kafa.eval.statistics import Moments, Ratio

NEAR_MISS_CARDS = 11
"""Taking at least this many of the 14 penalty cards, but not all, is a near miss."""
WHOLE_WIN = 12
"""Wins are counted in twelfths, so that a win shared by 2, 3 or 4 seats stays whole."""

# The columns of a side's counts. Each is summed over the seats that the side holds.
HANDS, PENALTY, FROM_HEARTS, FROM_QUEEN, FROM_MOONS, FROM_BONUSES = range(6)
QUEENS, CLEAN_HANDS, MOONS_SHOT, MOONS_CONCEDED, NEAR_MISSES, SWEEPS = range(6, 12)
MATCHES, FINAL_TOTALS, WINS_PLAYED_FOR, WINS = range(12, 16)
# These count whole tables, on side A's row.
TABLES, TABLES_SWEPT = range(16, 18)
# Each of these begins a run of columns, one for each pass direction.
HANDS_BY_DIRECTION = 18
PENALTY_BY_DIRECTION = HANDS_BY_DIRECTION + len(DIRECTION_NAMES)
NUM_COLUMNS = PENALTY_BY_DIRECTION + len(DIRECTION_NAMES)
RANKING_COLUMNS = [PENALTY, HANDS, WINS, WINS_PLAYED_FOR]

Counts: TypeAlias = NDArray[np.int64]
"""By deal, side and column."""
Sides: TypeAlias = NDArray[np.int64]
"""By table and seat: the side that sits there."""


def ratio_of(side: int, numerator: int, denominator: int = HANDS) -> Ratio:
    """Where two of a side's columns lie in a `Tally`'s moments."""
    return Ratio(side * NUM_COLUMNS + numerator, side * NUM_COLUMNS + denominator)


@dataclass
class Tally:
    """All that is kept of two sides' finished deals. Lists run by side."""

    moments: Moments
    scores: list[Counter[int]]
    """How often a seat ended a hand with each score."""
    decisions: list[int]
    seconds: list[float]

    def add(self, other: "Tally") -> None:
        self.moments.add(other.moments)
        for side, scores in enumerate(other.scores):
            self.scores[side].update(scores)
            self.decisions[side] += other.decisions[side]
            self.seconds[side] += other.seconds[side]


@kernel
def count_hands(counts: Counts, tables: Tables, deals: Indices, sides: Sides) -> None:
    """Add each table's finished hand to the row of its deal."""
    for row in range(len(tables)):
        table, deal_counts = tables[row], counts[deals[row]]
        swept_by = sweeper(table)
        deal_counts[0, TABLES] += 1
        deal_counts[0, TABLES_SWEPT] += swept_by != NO_SEAT
        for seat in range(NUM_SEATS):
            _count_seat(deal_counts[sides[row, seat]], table, seat, swept_by)


@kernel
def _count_seat(counts: Any, table: Table, seat: Seat, swept_by: Seat) -> None:
    score, taken = table.points[seat], table.taken[seat] & PENALTY_CARDS
    counts[HANDS] += 1
    counts[PENALTY] += score
    counts[HANDS_BY_DIRECTION + table.direction] += 1
    counts[PENALTY_BY_DIRECTION + table.direction] += score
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
def count_matches(counts: Counts, tables: Tables, deals: Indices, sides: Sides) -> None:
    """Add each table's finished match to the row of its deal."""
    for row in range(len(tables)):
        totals = tables[row].totals
        for seat in range(NUM_SEATS):
            side_counts = counts[deals[row], sides[row, seat]]
            side_counts[MATCHES] += 1
            side_counts[FINAL_TOTALS] += totals[seat]
            side_counts[WINS_PLAYED_FOR] += WHOLE_WIN
            side_counts[WINS] += round(WHOLE_WIN * win_share(totals, seat))
