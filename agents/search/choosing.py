"""Chooses a move for each of many sights, spending its deals where the choice is close."""

import math

import numpy as np

from kafa.agents.search.endings import Ending, is_small, list_endings
from kafa.agents.search.evidence import in_doubt, merits
from kafa.agents.search.lookahead import LookAhead
from kafa.agents.search.moves import Moves, Priors
from kafa.agents.search.outcomes import Figures
from kafa.envs.cards import HAND_SIZE
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.table import PASSING, Indices, Sights

MOST_MOVES = HAND_SIZE
_FIRST_DEALS = 16
_MOST_PASSES = 5  # Their rollouts are the longest, and more of them gain nothing measurable.


def best_slots(
    look: LookAhead, sights: Sights, moves: Moves, priors: Priors, keys: Keys, deals: int
) -> Indices:
    """The slot of each sight's best move, from at most `deals` deals or else from all of them."""
    slots = np.zeros(len(sights), np.int64)
    has_choice, small = moves[:, 1] != 0, is_small(sights)
    if len(rows := np.flatnonzero(has_choice & small)):
        endings = list_endings(look, Sights(sights[rows]), moves[rows], keys[rows])
        slots[rows] = list(map(best_of_ending, endings, priors[rows]))
    if len(rows := np.flatnonzero(has_choice & ~small)):
        slots[rows] = _race(
            look, Sights(sights[rows]), moves[rows], priors[rows], keys[rows], deals
        )
    return slots


def best_of_ending(ending: Ending, priors: Priors) -> int:
    used, values = np.count_nonzero(priors), ending.outcomes.values()[0]
    scores = merits(values[:used], priors[:used], math.inf, ending.chances)
    return int(np.where(ending.sound_moves(values)[:used], scores, -np.inf).argmax())


def _race(
    look: LookAhead, sights: Sights, moves: Moves, priors: Priors, keys: Keys, deals: int
) -> Indices:
    """Double the deals, for the moves that are still in doubt, until no two are.

    Every card starts, however unlikely: the policy's costliest errors are those it is sure of.
    """
    is_running = moves != 0
    is_running[sights["phase"] == PASSING, _MOST_PASSES:] = False
    slots, beliefs = np.zeros(len(sights), np.int64), look.beliefs(sights)
    rows = np.flatnonzero(is_running.sum(1) > 1)
    values: Figures = np.empty((len(rows), moves.shape[1], 0))
    while len(rows) and (done := values.shape[2]) < deals:
        more = min(max(done, _FIRST_DEALS), deals - done)
        running = np.where(is_running[rows], moves[rows], 0)
        outcomes = look.roll_out(beliefs.of(rows), running, keys[rows], more, done)
        values = np.concatenate([values, outcomes.values()], 2)
        goes_on = np.zeros(len(rows), np.bool_)
        for place, row in enumerate(rows):
            left = np.flatnonzero(is_running[row])
            its_values, its_priors = values[place, left], priors[row, left]
            slots[row] = left[merits(its_values, its_priors, done + more).argmax()]
            is_open = in_doubt(its_values, its_priors, deals)
            # The policy's move runs to the end, as the others are measured against it.
            is_running[row, left[1:]], goes_on[place] = is_open[1:], is_open.sum() > 1
        rows, values = rows[goes_on], values[goes_on]
    return slots
