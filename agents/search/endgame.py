"""Endgames: so few deals fit that all can be listed, and some moves are provably wrong."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.agents.search.candidates import Moves
from kafa.agents.search.hidden_model import Beliefs, every_table
from kafa.agents.search.inference import infer
from kafa.agents.search.rollouts import Endings, Players, play_moves
from kafa.agents.search.values import Figures, loses_match
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, Card
from kafa.envs.engine.bitboards import lowest, without_lowest
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.rng import Key
from kafa.envs.engine.sampling import deal_distribution
from kafa.envs.engine.scoring import is_decided
from kafa.envs.engine.table import HAND_OVER, InfoStates, Tables

# Listing costs about deals × (tricks left)². The limit admits every position of the last three
# tricks, which have at most 1,680 deals.
_MAX_WORK = 1680 * 3**2
_MAX_PLAYS = 1_000_000  # For each card, in the search for a way to stay in the match.
_TOLERANCE = 1e-9
_IS_LOST, _IS_UNKNOWN, _CAN_ESCAPE = range(3)


class Endgame(NamedTuple):
    """K moves, played out in all D deals that fit the root."""

    endings: Endings
    chances: Figures
    """(D,), by the hidden-card model and policy inference."""
    tables: Tables


@large_kernel
def is_endgame(root: InfoStates) -> bool:
    deals = deal_distribution(root, 0, np.empty((0, NUM_SEATS, NUM_CARDS))).total
    return bool(deals * (HAND_SIZE - root[0].num_played // NUM_SEATS) ** 2 <= _MAX_WORK)


@large_kernel
def play_endgame(players: Players, beliefs: Beliefs, moves: Moves, key: Key) -> Endgame:
    tables, chances = every_table(beliefs, key)
    weights, styles = infer(players.judges, tables)
    chances *= weights
    chances /= chances.sum()
    return Endgame(play_moves(players, beliefs.root, moves, tables, styles), chances, tables)


@large_kernel
def sound_moves(
    root: InfoStates, moves: Moves, endgame: Endgame, values: Figures
) -> NDArray[np.bool_]:
    """(K,): those that are not dominated and do not lose the match needlessly. There is one."""
    avoids_losing = _avoids_losing(root, moves, endgame)
    is_sound = avoids_losing.copy()
    for move, other in np.ndindex((len(moves), len(moves))):
        if avoids_losing[other] and _dominates(values[other], values[move]):
            is_sound[move] = False
    return is_sound


@kernel
def _dominates(ours: Figures, theirs: Figures) -> bool:
    is_ever_better = False
    for deal in range(len(ours)):
        if ours[deal] - theirs[deal] <= -_TOLERANCE:
            return False
        is_ever_better |= ours[deal] - theirs[deal] > _TOLERANCE
    return is_ever_better


@large_kernel
def _avoids_losing(root: InfoStates, moves: Moves, endgame: Endgame) -> NDArray[np.bool_]:
    verdicts = np.zeros(len(moves), np.int64)
    for move, deal in np.ndindex(endgame.endings.shape):
        if not loses_match(root[0], endgame.endings[move, deal].scores):
            verdicts[move] = _CAN_ESCAPE
    if verdicts.max() == _IS_LOST:
        # Every rollout lost the match, but the policy's is not the only way to play on.
        for move in range(len(moves)):
            verdicts[move] = _search_for_escape(root, endgame.tables, lowest(moves[move]))
    return verdicts == verdicts.max()  # type: ignore[no-any-return]


@kernel
def _search_for_escape(root: InfoStates, tables: Tables, card: Card) -> int:
    """Depth-first search: does any legal play after `card`, in any deal, save the seat's match?"""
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
            elif not loses_match(root[0], table.points):
                return _CAN_ESCAPE
    return _IS_LOST
