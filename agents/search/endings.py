"""Small endings, in which every deal can be listed, so that some moves are certainly wrong."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kafa.agents.search.lookahead import LookAhead
from kafa.agents.search.moves import Moves
from kafa.agents.search.outcomes import Figures, Outcomes
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, Card, Seat
from kafa.envs.engine.cardsets import lowest, without_lowest
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.sampling import count_deals
from kafa.envs.engine.scoring import ends_match, is_decided, win_share
from kafa.envs.engine.table import HAND_OVER, Sights, Tables

# Listing costs about the deals times the square of the tricks left. This is the most that the
# last three tricks can come to: 1,680 deals.
_MOST_WORK = 1680 * 3**2
_MOST_PLAYS = 1_000_000  # For each card, in the search for a way to stay in the match.
_ROUNDING = 1e-9
_IS_LOST, _IS_UNKNOWN, _CAN_ESCAPE = range(3)


def is_small(sights: Sights) -> NDArray[np.bool_]:
    tricks_left = HAND_SIZE - sights["num_played"] // NUM_SEATS
    return np.asarray(count_deals(sights) * tricks_left.astype(np.float64) ** 2 <= _MOST_WORK)


@dataclass(frozen=True)
class Ending:
    """One sight's moves, played out in every deal that fits it."""

    outcomes: Outcomes
    chances: Figures
    """Of each deal."""
    tables: Tables

    def sound_moves(self, values: Figures) -> NDArray[np.bool_]:
        """Those that neither lose the match needlessly, nor are beaten in every deal.

        `values` is (K, D). One of the moves is always sound.
        """
        is_sound = self._least_lost()
        leads = values[:, None] - values[None]
        beats = (leads.min(2) > -_ROUNDING) & (leads.max(2) > _ROUNDING)
        return np.asarray(is_sound & ~beats[is_sound].any(0))

    def _least_lost(self) -> NDArray[np.bool_]:
        moves, seat = self.outcomes.moves[0], int(self.outcomes.sights["turn"][0])
        is_used = moves != 0
        if (survives := is_used & ~self.outcomes.loses_match()[0].all(1)).any():
            return np.asarray(survives)
        # The policy lost after every move, but it is not the only way to play on.
        hopes = np.full(len(moves), -1)
        for slot in np.flatnonzero(is_used):
            hopes[slot] = _hope_after(self.tables, seat, int(moves[slot]).bit_length() - 1)
        return np.asarray(hopes == hopes.max())


def list_endings(look: LookAhead, sights: Sights, moves: Moves, keys: Keys) -> list[Ending]:
    """The sights must be small."""
    tables, owners, chances = look.beliefs(sights).every_deal(keys)
    ended = look.play_moves(sights, moves, tables, owners)
    bounds = np.searchsorted(owners, np.arange(len(sights) + 1))
    endings = []
    for row in range(len(sights)):
        deals = slice(bounds[row], bounds[row + 1])
        outcomes = Outcomes(Sights(sights[[row]]), moves[[row]], ended[deals].T[None].copy())
        endings.append(Ending(outcomes, chances[deals], tables[deals]))
    return endings


@kernel
def _hope_after(tables: Tables, seat: Seat, card: Card) -> int:
    """Whether any legal play after `card`, at any of the tables, keeps `seat` from losing."""
    line, untried = np.empty(NUM_CARDS + 1, tables.dtype), np.empty(NUM_CARDS + 1, np.int64)
    totals, plays = np.empty(NUM_SEATS, np.int64), 0
    for row in range(len(tables)):
        line[0], untried[0], depth = tables[row], 1 << card, 0
        while depth >= 0:
            if not untried[depth]:
                depth -= 1
                continue
            plays += 1
            if plays > _MOST_PLAYS:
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
            for other in range(NUM_SEATS):
                totals[other] = table.totals[other] + table.points[other]
            if not ends_match(table.rules, totals, 0) or win_share(totals, seat):
                return _CAN_ESCAPE
    return _IS_LOST
