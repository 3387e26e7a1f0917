"""What the endings of rollouts are worth to the seat that was to act. Each figure is (K, D)."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.search.rollouts import ENDING, Endings
from kafa.agents.search.win_chances import ScorePaths, chances_at
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.bitboards import ALL_HEARTS, PENALTY_CARDS, QUEEN
from kafa.envs.engine.episodes import margin_of
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.scoring import ends_match, points_in, totals_after, win_share
from kafa.envs.engine.table import InfoState, InfoStates

Figures: TypeAlias = NDArray[np.float64]

_MARGIN_WEIGHT = 0.02  # Points still choose among moves that the match does not tell apart.
_MIN_SPREAD = 1e-3  # A smaller spread of win chances is only the noise of their estimate.


@large_kernel
def values_of(root: InfoStates, endings: Endings, paths: ScorePaths) -> Figures:
    """What the expert maximises: the win chance, scaled to points of margin.

    Unless it `plays_for_match`, that is the margin itself, and `paths` are not read.
    """
    values = margins_of(root, endings)
    if plays_for_match(root[0]):
        chances, scale = win_chances_of(root, endings, paths), _win_chance_per_point(root, paths)
        for at in np.ndindex(values.shape):
            values[at] += (1 - _MARGIN_WEIGHT) * (chances[at] / scale - values[at])
    return values


@large_kernel
def margins_of(root: InfoStates, endings: Endings) -> Figures:
    """The rivals' mean score minus the seat's own."""
    margins = np.empty(endings.shape)
    for at in np.ndindex(endings.shape):
        margins[at] = margin_of(endings[at].scores, root[0].turn)
    return margins


@large_kernel
def win_chances_of(root: InfoStates, endings: Endings, paths: ScorePaths) -> Figures:
    """The seat's share of the match, once the hand is added to the totals."""
    info, chances = root[0], np.empty(endings.shape)
    for at in np.ndindex(endings.shape):
        totals = totals_after(info.rules, info.totals, endings[at].scores)
        chances[at] = chances_at(paths, info.rules, totals)[info.turn]
    return chances


@kernel
def plays_for_match(info: InfoState) -> bool:
    """Whether some total is not 0, or the limit is so low that one hand can reach it."""
    has_totals = (info.totals[0] | info.totals[1] | info.totals[2] | info.totals[3]) != 0
    return bool(has_totals or info.rules.match_points <= points_in(info.rules, PENALTY_CARDS))


@kernel
def loses_match(info: InfoState, scores: NDArray[np.integer]) -> bool:
    """Whether the match ends with these scores, and the seat is beaten."""
    totals = totals_after(info.rules, info.totals, scores)
    return ends_match(info.rules, totals, 0) and not win_share(totals, info.turn)


@large_kernel
def _win_chance_per_point(root: InfoStates, paths: ScorePaths) -> float:
    """In typical hands, where one seat takes the queen, and one the hearts."""
    typical: Endings = np.zeros((NUM_SEATS, NUM_SEATS), ENDING)
    for queen, hearts in np.ndindex(typical.shape):
        typical[queen, hearts].scores[queen] += points_in(root[0].rules, QUEEN)
        typical[queen, hearts].scores[hearts] += points_in(root[0].rules, ALL_HEARTS)
    chances, margins = win_chances_of(root, typical, paths), margins_of(root, typical)
    return max(float(chances.std()), _MIN_SPREAD) / float(margins.std())


@large_kernel
def lead_over(values: Figures, move: int, other: int, weights: Figures) -> tuple[float, float]:
    """The mean and the standard deviation, over the deals, of one move's value less another's."""
    total = mean = variance = 0.0
    for deal, weight in enumerate(weights):
        total, mean = total + weight, mean + weight * (values[move, deal] - values[other, deal])
    for deal, weight in enumerate(weights):
        variance += weight * (values[move, deal] - values[other, deal] - mean / total) ** 2
    return mean / total, math.sqrt(variance / total)
