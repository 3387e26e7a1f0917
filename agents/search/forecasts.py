"""What the rollouts foretell for each move, and the reason that sets two moves apart."""

import math
from typing import Any

import numpy as np

from kafa.agents.clauses import CLAUSE, RARE, Figure, Forecasts
from kafa.agents.purpose_rules import Code
from kafa.agents.search.rollouts import Endings
from kafa.agents.search.values import (
    Figures,
    margins_of,
    plays_for_match,
    values_of,
    win_chances_of,
)
from kafa.agents.search.win_chances import ScorePaths
from kafa.envs.cards import NUM_SEATS, PASS_SIZE
from kafa.envs.engine.bitboards import PENALTY_CARDS
from kafa.envs.engine.jit import large_kernel
from kafa.envs.engine.scoring import ends_match, points_in, totals_after, win_share
from kafa.envs.engine.table import NO_SEAT, PASSING, InfoStates, seat_after

CARD_LIST = np.dtype(("<i4", 1 + PASS_SIZE))
"""A count, and then the cards of a move."""
REASON = np.dtype(
    [("clause", CLAUSE), ("value", "<f8"), ("other", "<f8"), ("against", CARD_LIST)], align=True
)
"""A figure of one move, and the same figure of the move `against`."""

_NUM_FIGURES = len(Figure)
_LEAST_GAP = 0.02  # Between two shares of deals that are worth telling apart.
_LEAST_TRICK_GAP = 0.25
_LEAST_EXPLAINED = 0.35  # The part of two moves' difference in value that an event must explain.


@large_kernel
def forecasts_of(
    root: InfoStates, endings: Endings, chances: Figures, paths: ScorePaths
) -> Forecasts:
    """`chances` weigh the deals. The figures of the match are 0 unless it `plays_for_match`."""
    info, seat, is_match = root[0], root[0].turn, plays_for_match(root[0])
    values, margins = values_of(root, endings, paths), margins_of(root, endings)
    wins = win_chances_of(root, endings, paths) if is_match else np.zeros(endings.shape)
    leader = seat_after(seat, 1)
    for rival in range(NUM_SEATS):
        is_lower = (
            info.totals[rival] + info.points[rival] < info.totals[leader] + info.points[leader]
        )
        leader = rival if is_lower and rival != seat else leader

    sums, row = np.zeros((len(endings), _NUM_FIGURES)), np.empty(_NUM_FIGURES)
    for at in np.ndindex(endings.shape):
        ending = endings[at]
        totals = totals_after(info.rules, info.totals, ending.scores)
        is_over, has_won = (
            is_match and ends_match(info.rules, totals, 0),
            win_share(totals, seat) > 0,
        )
        row[Figure.loses_match] = is_over and not has_won
        row[Figure.wins_match] = is_over and has_won
        row[Figure.shoots_moon] = ending.shooter == seat
        row[Figure.rival_shoots_moon] = ending.shooter != seat and ending.shooter != NO_SEAT
        row[Figure.takes_queen] = ending.queen_taker == seat
        row[Figure.pays_for_queen] = ending.queen_taker == seat and ending.shooter != seat
        row[Figure.takes_jack] = ending.jack_taker == seat
        row[Figure.takes_trick] = ending.trick_taker == seat
        row[Figure.takes_points] = ending.trick_taker == seat and ending.trick_points > 0
        row[Figure.trick_points] = ending.trick_points * (ending.trick_taker == seat)
        row[Figure.leader_takes_queen] = is_match and ending.queen_taker == leader
        row[Figure.own_points] = ending.scores[seat]
        row[Figure.rival_points] = ending.scores[leader] * is_match
        row[Figure.win_chance], row[Figure.margin] = wins[at], margins[at]
        row[Figure.score] = values[at]
        for figure in range(_NUM_FIGURES):
            sums[at[0], figure] += row[figure] * chances[at[1]]
    sums /= chances.sum()
    return sums


@large_kernel
def write_reason(
    root: InfoStates, endings: Endings, forecasts: Forecasts, slot: int, against: int, reason: Any
) -> None:
    """All of a `REASON` but its cards."""
    is_same = True
    for deal, seat in np.ndindex((endings.shape[1], NUM_SEATS)):
        is_same &= endings[slot, deal].scores[seat] == endings[against, deal].scores[seat]
    one, other, clause = forecasts[slot], forecasts[against], reason.clause
    figure = Figure.own_points.value if is_same else telling_figure(root, one, other)
    reason.value, reason.other = one[figure], other[figure]
    clause.code = Code.same.value if is_same else Code.loses_match.value + figure
    is_share = figure < Figure.own_points.value or figure == Figure.win_chance.value
    is_slight = not is_share and abs(reason.value - reason.other) < 0.1
    clause.digits = (figure >= Figure.own_points.value) + is_slight
    scale = (100 if is_share else 1) * 10**clause.digits
    clause.m = math.floor(reason.value * scale + 0.5)
    clause.n = math.floor(reason.other * scale + 0.5)


@large_kernel
def telling_figure(root: InfoStates, one: Forecasts, other: Forecasts) -> int:
    """The `Figure` that most sets two moves apart. It points the same way as their scores do."""
    rules, gain = root[0].rules, one[Figure.score] - other[Figure.score]

    def explained(figure: Figure, worth: float, least_gap: float) -> float:
        """The part of the gain that a figure explains, if a unit of it is `worth` so much."""
        gap: float = one[figure] - other[figure]
        return gap * worth / gain if gain != 0 and abs(gap) >= least_gap else 0.0

    moon, in_margin = float(points_in(rules, PENALTY_CARDS)), NUM_SEATS / (NUM_SEATS - 1)
    may_shoot = max(one[Figure.shoots_moon], other[Figure.shoots_moon]) >= RARE
    rival_may = max(one[Figure.rival_shoots_moon], other[Figure.rival_shoots_moon]) >= RARE
    # On the way to a moon, Q♠ costs only where that fails.
    queen = Figure.pays_for_queen if may_shoot else Figure.takes_queen
    best, most = Figure.margin, 0.0
    for event, worth in (  # Roughly what each is worth in margin.
        (Figure.shoots_moon, moon * in_margin * may_shoot),
        (Figure.rival_shoots_moon, -moon / 2 * rival_may),
        (queen, -rules.queen_points * in_margin),
        (Figure.takes_jack, -rules.jack_points * in_margin),
        (Figure.loses_match, -2 * moon),
        (Figure.wins_match, 2 * moon),
    ):
        if explained(event, worth, _LEAST_GAP) > most:
            best, most = event, explained(event, worth, _LEAST_GAP)
    if most >= _LEAST_EXPLAINED:
        return best.value
    own = explained(Figure.own_points, -1.0, 0.0)
    if explained(Figure.rival_points, 1.0, 0.0) > 2 * max(own, 0.0):
        return Figure.rival_points.value
    if root[0].phase != PASSING and explained(Figure.takes_trick, -1.0, _LEAST_TRICK_GAP) > 0:
        return Figure.takes_trick.value
    if own > 0:
        return Figure.own_points.value
    return (
        Figure.win_chance if explained(Figure.win_chance, 1.0, 0.0) > 0 else Figure.margin
    ).value
