"""`expert`: determinized Monte Carlo search on top of a policy.

For each decision it samples deals of the hidden cards, rolls every candidate move out in the same
deals, and leaves the policy's move only where the rollouts clearly favour another.
"""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import BuiltInAgent, checks_input, info_states_to_act
from kafa.agents.search.endgame import Endgame, is_endgame, play_endgames
from kafa.agents.search.explain import Appraisal, appraisal_of
from kafa.agents.search.lookahead import (
    Figures,
    LookAhead,
    Moves,
    Priors,
    before_the_pass,
    finish_passes,
    set_aside,
)
from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, Card, CardSet, cards_in
from kafa.envs.engine.rng import Key, Keys, derive
from kafa.envs.engine.table import PASSING, Cards, Indices, InfoStates
from kafa.envs.rules import Rules
from kafa.envs.view import View

DEFAULT_DEALS = 256
MAX_DEALS = 100_000
MOST_MOVES = HAND_SIZE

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

_MIN_DEALS_APPRAISED = 64  # Fewer give intervals that cannot be trusted.
_PASSES_APPRAISED = 6

# These bound the memory.
_MAX_BATCH, _MAX_BATCH_DEALS = 64, 1 << 15
_PASS_CACHE_SIZE = 1 << 16


class ExpertAgent(BuiltInAgent):
    """Searches each move in up to `deals` sampled deals, or in all those of an endgame.

    A card follows from the view and the seed, or the row's key, whatever was asked before.
    A pass is chosen whole, so its three moves cannot use their three keys: it follows from the
    view alone.
    """

    is_slow = True

    def __init__(self, look: LookAhead, seed: int = 0, deals: int = DEFAULT_DEALS) -> None:
        super().__init__(seed)
        self.look = look
        self.deals = check_count("The expert's number of deals", deals, MAX_DEALS)
        self._passes: dict[Key, CardSet] = {}

    def act(self, view: View) -> Card:
        info_states = info_states_to_act(view)
        return int(self.act_batch(info_states, self._keys_for(info_states))[0])

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        """During the pass, the cards of the best pass go in the policy's order."""
        is_in_move = self._best_moves(info_states, keys)[:, None] >> np.arange(NUM_CARDS) & 1
        # Only legal cards have a prior. A caller's mask may leave out those of the best pass.
        priors = self.look.priors(info_states)
        in_move = priors * is_in_move
        return np.asarray(np.where(in_move.any(1), in_move.argmax(1), priors.argmax(1)))

    def appraise(self, view: View) -> Appraisal:
        """Every legal card, or some pass with each, in the same deals. The first is `act`'s."""
        info_states = info_states_to_act(view)
        keys = self._keys_for(info_states)
        moves, priors = self.look.likely_moves(info_states, MOST_MOVES)
        by_card = self.look.priors(info_states)[0]
        if is_endgame(info_states)[0]:
            (endgame,) = play_endgames(self.look, info_states, moves, keys)
            slot = best_endgame_slot(endgame, priors[0])
            return appraisal_of(endgame.outcomes, slot, by_card, endgame.probabilities)
        best = self._best_moves(info_states, keys)[0]
        if view.is_passing:
            moves = self._passes_with_every_card(info_states, [best, *moves[0, :_PASSES_APPRAISED]])
            best = moves[0, 0]
            # A narrowed view limits the next card alone, and the rest may come from the whole hand.
            info_states["legal"] = info_states["hands"][0, view.seat]
        outcomes = self.look.roll_out(
            info_states, moves, keys, max(self.deals, _MIN_DEALS_APPRAISED)
        )
        return appraisal_of(outcomes, moves[0].tolist().index(best), by_card)

    def _passes_with_every_card(self, info_states: InfoStates, likely: list[CardSet]) -> Moves:
        """Those passes and, for each card that is in none, the policy's best pass with it."""
        legal, hand = info_states["legal"][0], info_states["hands"][0, info_states["turn"][0]]
        likely = [cards for cards in likely if cards & legal]
        left_out = cards_in(legal & ~np.bitwise_or.reduce(likely))
        begun = InfoStates(np.repeat(info_states, len(left_out)))
        set_aside(begun, 1 << np.array(left_out, np.int64))
        others = finish_passes(self.look.policy, begun) & hand
        return np.array([list(dict.fromkeys([*likely, *others]))], np.int64)

    def _keys_for(self, info_states: InfoStates) -> Keys:
        return np.array([derive(self._key, _hash_of(info_states[0]))])

    def _best_moves(self, info_states: InfoStates, keys: Keys) -> Cards:
        moves = np.zeros(len(info_states), np.int64)
        if len(rows := np.flatnonzero(info_states["phase"] == PASSING)):
            passed = info_states["passed"][rows, info_states["turn"][rows]]
            best = self._whole_passes(InfoStates(info_states[rows]))
            moves[rows] = np.where(passed & ~best, 0, best & ~passed)
        # That leaves the plays, and any pass that someone else began differently.
        rows = np.flatnonzero(moves == 0)
        moves[rows] = self._search(InfoStates(info_states[rows]), keys[rows])
        return moves

    def _whole_passes(self, info_states: InfoStates) -> Cards:
        """The best pass from the hand as dealt. It is cached for its other two cards."""
        before_the_pass(info_states, info_states["turn"].astype(np.int64))
        keys = np.array([_hash_of(info) for info in info_states])
        passes = np.array([self._passes.get(key, 0) for key in keys.tolist()], np.int64)
        rows = np.flatnonzero(passes == 0)
        passes[rows] = self._search(InfoStates(info_states[rows]), keys[rows])
        if len(self._passes) > _PASS_CACHE_SIZE:
            self._passes.clear()
        self._passes.update(zip(keys.tolist(), passes.tolist(), strict=True))
        return passes

    def _search(self, info_states: InfoStates, keys: Keys) -> Cards:
        best = np.empty(len(info_states), np.int64)
        step = min(max(_MAX_BATCH_DEALS // self.deals, 1), _MAX_BATCH)
        for start in range(0, len(info_states), step):
            rows = slice(start, start + step)
            part = InfoStates(info_states[rows])
            moves, priors = self.look.likely_moves(part, MOST_MOVES)
            slots = best_slots(self.look, part, moves, priors, keys[rows], self.deals)
            best[rows] = moves[np.arange(len(part)), slots]
        return best


def load_expert(rules: Rules, seed: int = 0, setting: str | None = None) -> ExpertAgent:
    """`expert`, or `expert@N` with N as the setting."""
    if setting is not None and not (setting.isdecimal() and len(setting) < 10):
        raise BadInput(
            f"The expert takes a number of deals, as in expert@64, not {quote(setting)}."
        )
    deals = DEFAULT_DEALS if setting is None else int(setting)
    return ExpertAgent(LookAhead.load(rules), seed, deals)


def _hash_of(info: np.void) -> Key:
    """A hash of all that the seat to act knows."""
    view = View.from_table(info, int(info["turn"]))
    return int.from_bytes(hashlib.blake2b(repr(view).encode(), digest_size=7).digest())


def best_slots(
    look: LookAhead, info_states: InfoStates, moves: Moves, priors: Priors, keys: Keys, deals: int
) -> Indices:
    """(S,): the column of `moves` that is best, judged on at most `deals` sampled deals."""
    slots = np.zeros(len(info_states), np.int64)
    has_choice, is_listed = moves[:, 1] != 0, is_endgame(info_states)
    if len(rows := np.flatnonzero(has_choice & is_listed)):
        endgames = play_endgames(look, InfoStates(info_states[rows]), moves[rows], keys[rows])
        slots[rows] = list(map(best_endgame_slot, endgames, priors[rows]))
    shares = _SHARE_BY_TRICK[info_states["num_played"] // NUM_SEATS]
    for share in set(shares.tolist()):
        if len(rows := np.flatnonzero(has_choice & ~is_listed & (shares == share))):
            part = InfoStates(info_states[rows]), moves[rows], priors[rows], keys[rows]
            most = max(int(deals * share), min(deals, _FIRST_DEALS))
            slots[rows] = _successive_elimination(
                look, *part, most, needs_clear_lead=share == _SMALL_SHARE
            )
    return slots


def best_endgame_slot(endgame: Endgame, priors: Priors) -> int:
    used, values = np.count_nonzero(priors), endgame.outcomes.values()[0]
    gains = regularized_gains(values[:used], priors[:used], math.inf, endgame.probabilities)
    return int(np.where(endgame.sound_moves(values)[:used], gains, -np.inf).argmax())


def _successive_elimination(
    look: LookAhead,
    info_states: InfoStates,
    moves: Moves,
    priors: Priors,
    keys: Keys,
    deals: int,
    *,
    needs_clear_lead: bool,
) -> Indices:
    """Double the deals for the moves that could still be the best, until one is left.

    Every card starts, however unlikely: the policy's costliest errors are those it is sure of.
    """
    is_active = moves != 0
    is_active[info_states["phase"] == PASSING, _MAX_PASSES:] = False
    slots, beliefs = np.zeros(len(info_states), np.int64), look.beliefs(info_states)
    rows = np.flatnonzero(is_active.sum(1) > 1)
    values: Figures = np.empty((len(rows), moves.shape[1], 0))
    while len(rows) and (done := values.shape[2]) < deals:
        more = min(max(done, _FIRST_DEALS), deals - done)
        active_moves = np.where(is_active[rows], moves[rows], 0)
        outcomes = look.roll_out(beliefs.of(rows), active_moves, keys[rows], more, done)
        values = np.concatenate([values, outcomes.values()], 2)
        is_undecided = np.zeros(len(rows), np.bool_)
        for place, row in enumerate(rows):
            active = np.flatnonzero(is_active[row])
            row_values, row_priors = values[place, active], priors[row, active]
            gains = regularized_gains(row_values, row_priors, done + more)
            if needs_clear_lead:
                gains[~leads_clearly(row_values)] = 0
            slots[row] = active[gains.argmax()]
            stays = could_be_best(row_values, row_priors, deals)
            # The policy's move is never eliminated, as the others are measured against it.
            is_active[row, active[1:]], is_undecided[place] = stays[1:], stays.sum() > 1
        rows, values = rows[is_undecided], values[is_undecided]
    return slots


def regularized_gains(
    values: Figures, priors: Priors, deals: float, weights: Figures | None = None
) -> Figures:
    """(K,): each move's gain over the policy's own, less a penalty for leaving the policy.

    `values` is (K, D), for K moves in the same D deals, with the policy's move first. With
    g = values[k] - values[0], move k scores

        mean(g) - std(g) × (0.01 + 1.2 / deals) × clip(log(prior[0] / prior[k]) + 0.5, 0.5, 8)

    The 0.01 stays however many deals there are, because rollouts are biased as well as noisy.
    """
    gains = values - values[0]
    means = np.average(gains, 1, weights)
    deviations = np.sqrt(np.average((gains - means[:, None]) ** 2, 1, weights))
    log_ratios = np.log(priors[0] / priors.astype(np.float64)) + _MIN_LOG_RATIO
    penalty = _PENALTY + _PENALTY_PER_DEAL / deals
    return np.asarray(
        means - deviations * penalty * log_ratios.clip(_MIN_LOG_RATIO, _MAX_LOG_RATIO)
    )


def leads_clearly(values: Figures) -> NDArray[np.bool_]:
    """(K,): the moves whose lead over the policy's own is too large for chance."""
    gains, deals = values - values[0], values.shape[1]
    return np.asarray(gains.mean(1) * math.sqrt(deals - 1) > _CLEAR_STANDARD_ERRORS * gains.std(1))


def could_be_best(values: Figures, priors: Priors, max_deals: int) -> NDArray[np.bool_]:
    """(K,): the best move so far, and those that might yet be the best after `max_deals`."""
    deals = values.shape[1]
    gains = regularized_gains(values, priors, max_deals)
    best = int(gains.argmax())
    standard_errors = (values - values[best]).std(1) / math.sqrt(deals)
    is_close = gains[best] - gains < _STANDARD_ERRORS * standard_errors
    is_close[[best, regularized_gains(values, priors, deals).argmax()]] = True
    return np.asarray(is_close)
