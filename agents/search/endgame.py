"""Endgames: so few deals fit that all can be listed, and some moves are provably wrong."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kafa.agents.search.inference import infer
from kafa.agents.search.lookahead import Figures, LookAhead, Moves, Outcomes
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, Card, Seat
from kafa.envs.engine.bitboards import lowest, without_lowest
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.sampling import count_deals
from kafa.envs.engine.scoring import ends_match, is_decided, totals_after, win_share
from kafa.envs.engine.table import HAND_OVER, InfoStates, Tables

# Listing costs about deals × (tricks left)². The limit admits every position of the last three
# tricks, which have at most 1,680 deals.
_MAX_WORK = 1680 * 3**2
_MAX_PLAYS = 1_000_000  # For each card, in the search for a way to stay in the match.
_TOLERANCE = 1e-9
_IS_LOST, _IS_UNKNOWN, _CAN_ESCAPE = range(3)


def is_endgame(info_states: InfoStates) -> NDArray[np.bool_]:
    tricks_left = HAND_SIZE - info_states["num_played"] // NUM_SEATS
    return np.asarray(count_deals(info_states) * tricks_left.astype(np.float64) ** 2 <= _MAX_WORK)


@dataclass(frozen=True)
class Endgame:
    """The K moves of one information state, played out in all D deals that fit it."""

    outcomes: Outcomes
    probabilities: Figures
    """(D,), by the hidden-card model and policy inference."""
    tables: Tables

    def sound_moves(self, values: Figures) -> NDArray[np.bool_]:
        """(K,): the moves that are not dominated and do not lose the match needlessly.

        `values` is (K, D). At least one move is sound.
        """
        is_sound = self._avoids_losing()
        leads = values[:, None] - values[None]
        dominates = (leads.min(2) > -_TOLERANCE) & (leads.max(2) > _TOLERANCE)
        return np.asarray(is_sound & ~dominates[is_sound].any(0))

    def _avoids_losing(self) -> NDArray[np.bool_]:
        moves, seat = self.outcomes.moves[0], int(self.outcomes.info_states["turn"][0])
        is_used = moves != 0
        if (survives := is_used & ~self.outcomes.loses_match()[0].all(1)).any():
            return np.asarray(survives)
        # Every rollout lost the match, but the policy's is not the only way to play on.
        verdicts = np.full(len(moves), -1)
        for slot in np.flatnonzero(is_used):
            verdicts[slot] = _search_for_escape(
                self.tables, seat, int(moves[slot]).bit_length() - 1
            )
        return np.asarray(verdicts == verdicts.max())


def play_endgames(
    look: LookAhead, info_states: InfoStates, moves: Moves, keys: Keys
) -> list[Endgame]:
    """Play the moves out in every deal. Each information state must pass `is_endgame`."""
    tables, owners, chances = look.beliefs(info_states).every_deal(keys)
    weights, styles = infer(look.rival_policies, tables)
    weights *= chances
    endings = look.play_moves(info_states, moves, tables, owners, styles)
    bounds = np.searchsorted(owners, np.arange(len(info_states) + 1))
    endgames = []
    for row in range(len(info_states)):
        deals = slice(bounds[row], bounds[row + 1])
        info = InfoStates(info_states[[row]])
        outcomes = Outcomes(info, moves[[row]], endings[deals].T[None].copy())
        endgames.append(Endgame(outcomes, weights[deals] / weights[deals].sum(), tables[deals]))
    return endgames


@kernel
def _search_for_escape(tables: Tables, seat: Seat, card: Card) -> int:
    """Depth-first search: does any legal play after `card`, in any deal, save `seat`'s match?"""
    line, untried = np.empty(NUM_CARDS + 1, tables.dtype), np.empty(NUM_CARDS + 1, np.int64)
    plays = 0
    for row in range(len(tables)):
        line[0], untried[0], depth = tables[row], 1 << card, 0
        while depth >= 0:
            if not untried[depth]:
                depth -= 1
                continue
            plays += 1
            if plays > _MAX_PLAYS:
                return _IS_UNKNOWN
            line[depth + 1] = line[depth]
            table = line[depth + 1]
            apply_card(table, lowest(untried[depth]))
            untried[depth] = without_lowest(untried[depth])
            while table.legal and is_decided(table):
                apply_card(table, lowest(table.legal))
            if table.phase != HAND_OVER:
                depth += 1
                untried[depth] = table.legal
                continue
            totals = totals_after(table.rules, table.totals, table.points)
            if not ends_match(table.rules, totals, 0) or win_share(totals, seat):
                return _CAN_ESCAPE
    return _IS_LOST
