"""The expert's search, from an information state to a card: determinized Monte Carlo.

For each decision it samples deals of the hidden cards, rolls every candidate move out in the same
deals, and leaves the policy's move only where the rollouts clearly favour another. It is all
kernels, and its networks and tables are arrays that it is given.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.agents.search.candidates import (
    Moves,
    Priors,
    before_the_pass,
    card_priors,
    likeliest,
    likely_moves,
)
from kafa.agents.search.endgame import Endgame, is_endgame, play_endgame, sound_moves
from kafa.agents.search.hidden_model import Beliefs, HiddenWeights, beliefs_about
from kafa.agents.search.rollouts import Players, roll_out
from kafa.agents.search.values import Figures, lead_over, values_of
from kafa.agents.search.win_chances import ScorePaths
from kafa.envs.cards import HAND_SIZE, NUM_SEATS, Card, CardSet
from kafa.envs.engine.bitboards import count, lowest
from kafa.envs.engine.jit import large_kernel
from kafa.envs.engine.rng import Key, derive
from kafa.envs.engine.table import PASSING, InfoStates

_FIRST_DEALS = 16
_MAX_PASSES = 5  # Their rollouts are the longest, and more of them gain nothing measurable.
_STANDARD_ERRORS = 1.5  # A move this far behind the best is eliminated.

# Early on, rollouts are long and the policy seldom errs. So the first tricks get only a share of
# the deals, and the pass counts as trick 1. A small share is there to catch a blunder: only a
# clear lead overrules the policy.
_SMALL_SHARE, _CLEAR_STANDARD_ERRORS = 1 / 16, 3.0
_SHARE_BY_TRICK = np.array([_SMALL_SHARE] * 2 + [1 / 2] * 2 + [1] * (HAND_SIZE - 4))

# The terms of the penalty in `regularized_gains`.
_PENALTY, _PENALTY_PER_DEAL = 0.01, 1.2
_MIN_LOG_RATIO, _MAX_LOG_RATIO = 0.5, 8.0


class Models(NamedTuple):
    """All that the search knows besides the position."""

    players: Players
    hidden: HiddenWeights
    paths: ScorePaths


@large_kernel
def best_card(models: Models, root: InfoStates, key: Key, deals: int, passes: Moves) -> Card:
    """During the pass, the cards of the best pass go in the policy's order."""
    legal = root[0].legal
    if count(legal) > 1:
        # A caller's mask may leave out the cards of the best pass.
        legal = legal & best_move(models, root, key, deals, passes) or legal
    if count(legal) > 1:
        return likeliest(legal, card_priors(models.players.policy, root)[0])
    return lowest(legal)


@large_kernel
def best_move(models: Models, root: InfoStates, key: Key, deals: int, passes: Moves) -> CardSet:
    """`passes` (N, 2) is a cache, so that a pass is searched once for its three cards."""
    if root[0].phase == PASSING:
        passed, whole = root[0].passed[root[0].turn], _whole_pass(models, root, deals, passes)
        if not passed & ~whole:  # Otherwise someone else began it differently.
            return whole & ~passed  # type: ignore[no-any-return]
    return _search(models, root, key, deals)


@large_kernel
def _whole_pass(models: Models, root: InfoStates, deals: int, passes: Moves) -> CardSet:
    """Its three moves cannot use their three keys, so it follows from the hand as dealt."""
    dealt = root.copy()
    before_the_pass(dealt[0], dealt[0].turn)
    key = hash_of(dealt)
    # The key is stored with the pass mixed in, so an entry that two threads tore matches none.
    entry = passes[key % len(passes)]
    cards: CardSet = entry[0]
    if cards ^ entry[1] != key:
        cards = _search(models, dealt, key, deals)
        entry[0], entry[1] = cards, cards ^ key
    return cards


@large_kernel
def hash_of(root: InfoStates) -> Key:
    """Of all that the seat's view holds."""
    seen, key = root.copy(), 0
    seen[0].hand_number = seen[0].cycle_start = seen[0].is_match = 0
    for word in seen.view(np.int64):
        key = derive(key, word)
    return key


@large_kernel
def _search(models: Models, root: InfoStates, key: Key, deals: int) -> CardSet:
    moves, priors = likely_moves(models.players.policy, root)
    return moves[best_slot(models, root, moves, priors, key, deals)]  # type: ignore[no-any-return]


@large_kernel
def best_slot(
    models: Models, root: InfoStates, moves: Moves, priors: Priors, key: Key, deals: int
) -> int:
    """The place of the best of `moves`, judged on at most `deals` sampled deals."""
    if len(moves) == 1:
        return 0
    beliefs = beliefs_about(models.hidden, root)
    if is_endgame(root):
        endgame = play_endgame(models.players, beliefs, moves, key)
        return best_endgame_slot(root, moves, priors, endgame, models.paths)
    if root[0].phase == PASSING:
        moves, priors = moves[:_MAX_PASSES], priors[:_MAX_PASSES]
    share = _SHARE_BY_TRICK[root[0].num_played // NUM_SEATS]
    most = max(int(deals * share), min(deals, _FIRST_DEALS))
    return _successive_elimination(models, beliefs, moves, priors, key, most, share == _SMALL_SHARE)


@large_kernel
def best_endgame_slot(
    root: InfoStates, moves: Moves, priors: Priors, endgame: Endgame, paths: ScorePaths
) -> int:
    values = values_of(root, endgame.endings, paths)
    gains = regularized_gains(values, priors, math.inf, endgame.chances)
    for move, is_sound in enumerate(sound_moves(root, moves, endgame, values)):
        gains[move] = gains[move] if is_sound else -math.inf
    return int(gains.argmax())


@large_kernel
def _successive_elimination(
    models: Models,
    beliefs: Beliefs,
    moves: Moves,
    priors: Priors,
    key: Key,
    deals: int,
    needs_clear_lead: bool,
) -> int:
    """Double the deals for the moves that could still be the best, until one is left.

    Every card starts, however unlikely: the policy's costliest errors are those it is sure of.
    """
    slots, values = np.arange(len(moves)), np.empty((len(moves), 0))
    while True:
        done = values.shape[1]
        more = min(max(done, _FIRST_DEALS), deals - done)
        endings = roll_out(models.players, beliefs, moves[slots], key, done, more)
        values = np.hstack((values, values_of(beliefs.root, endings, models.paths)))
        gains = regularized_gains(values, priors[slots], float(done + more), np.ones(done + more))
        if needs_clear_lead:
            gains *= leads_clearly(values)
        stays = could_be_best(values, priors[slots], deals)
        if done + more == deals or stays.sum() == 1:
            return int(slots[gains.argmax()])
        stays[0] = True  # The others are measured against the policy's move.
        slots, values = slots[stays], values[stays]


@large_kernel
def regularized_gains(values: Figures, priors: Priors, deals: float, weights: Figures) -> Figures:
    """(K,): each move's gain over the policy's own, less a penalty for leaving the policy.

    `values` is (K, D), for K moves in the same D deals, with the policy's move first. With
    g = values[k] - values[0], move k scores

        mean(g) - std(g) × (0.01 + 1.2 / deals) × clip(log(prior[0] / prior[k]) + 0.5, 0.5, 8)

    The 0.01 stays however many deals there are, because rollouts are biased as well as noisy.
    """
    gains, penalty = np.empty(len(values)), _PENALTY + _PENALTY_PER_DEAL / deals
    for move in range(len(values)):
        mean, deviation = lead_over(values, move, 0, weights)
        log_ratio = max(math.log(priors[0] / priors[move]), 0.0) + _MIN_LOG_RATIO
        gains[move] = mean - deviation * penalty * min(log_ratio, _MAX_LOG_RATIO)
    return gains


@large_kernel
def leads_clearly(values: Figures) -> NDArray[np.bool_]:
    """(K,): the moves whose lead over the policy's own is too large for chance."""
    is_clear, weights = np.empty(len(values), np.bool_), np.ones(values.shape[1])
    for move in range(len(values)):
        mean, deviation = lead_over(values, move, 0, weights)
        is_clear[move] = mean * math.sqrt(len(weights) - 1) > _CLEAR_STANDARD_ERRORS * deviation
    return is_clear


@large_kernel
def could_be_best(values: Figures, priors: Priors, max_deals: int) -> NDArray[np.bool_]:
    """(K,): the best move so far, and those that might yet be the best after `max_deals`."""
    is_close, weights = np.empty(len(values), np.bool_), np.ones(values.shape[1])
    gains = regularized_gains(values, priors, float(max_deals), weights)
    best = int(gains.argmax())
    for move in range(len(values)):
        standard_error = lead_over(values, move, best, weights)[1] / math.sqrt(len(weights))
        is_close[move] = gains[best] - gains[move] < _STANDARD_ERRORS * standard_error
    is_close[best] = True
    is_close[regularized_gains(values, priors, float(len(weights)), weights).argmax()] = True
    return is_close
