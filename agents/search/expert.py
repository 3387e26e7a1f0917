"""`expert`: the policy, overruled where rollouts in likely deals show a better move."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import BuiltInAgent, info_states_to_act
from kafa.agents.search.explain import Appraisal, appraisal_of
from kafa.agents.search.lookahead import (
    Figures,
    LookAhead,
    Moves,
    Outcomes,
    Priors,
    before_the_pass,
    finish_passes,
    set_aside,
)
from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, Card, CardSet, Seat, cards_in
from kafa.envs.engine.bitboards import lowest, without_lowest
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, Keys, derive
from kafa.envs.engine.sampling import count_deals
from kafa.envs.engine.scoring import ends_match, is_decided, win_share
from kafa.envs.engine.table import HAND_OVER, PASSING, Cards, Indices, InfoStates, Tables
from kafa.envs.rules import Rules
from kafa.envs.view import View

# Weighs rollouts against the policy's own opinion, and says which moves are still in doubt.
#
# Values are (K, D): K moves in the same D deals, with the policy's own move first.

# What a move must gain to displace the policy's, in spreads of the difference between the two,
# for each nat by which the policy thinks less of it. Rollouts err even when they are many.
_ANCHOR = 0.01
_ANCHOR_PER_DEAL = 1.2
_LEAST_DOUBT, _MOST_DOUBT = 0.5, 8.0
_STANDARD_ERRORS = 1.5


def merits(
    values: Figures, priors: Priors, deals: float, chances: Figures | None = None
) -> Figures:
    """Each move's mean gain over the policy's, less what it must gain to be believed."""
    gains = values - values[0]
    means = np.average(gains, 1, chances)
    spreads = np.sqrt(np.average((gains - means[:, None]) ** 2, 1, chances))
    doubts = np.log(priors[0] / priors.astype(np.float64)) + _LEAST_DOUBT
    anchor = _ANCHOR + _ANCHOR_PER_DEAL / deals
    return np.asarray(means - spreads * anchor * doubts.clip(_LEAST_DOUBT, _MOST_DOUBT))


def in_doubt(values: Figures, priors: Priors, most_deals: int) -> NDArray[np.bool_]:
    """The best move so far, and those that might yet be the best after `most_deals`."""
    deals = values.shape[1]
    scores = merits(values, priors, most_deals)
    leader = int(scores.argmax())
    errors = (values - values[leader]).std(1) / math.sqrt(deals)
    is_open = scores[leader] - scores < _STANDARD_ERRORS * errors
    is_open[[leader, merits(values, priors, deals).argmax()]] = True
    return np.asarray(is_open)


# Small endings, in which every deal can be listed, so that some moves are certainly wrong.

# Listing costs about the deals times the square of the tricks left. This is the most that the
# last three tricks can come to: 1,680 deals.
_MOST_WORK = 1680 * 3**2
_MOST_PLAYS = 1_000_000  # For each card, in the search for a way to stay in the match.
_ROUNDING = 1e-9
_IS_LOST, _IS_UNKNOWN, _CAN_ESCAPE = range(3)


def is_small(info_states: InfoStates) -> NDArray[np.bool_]:
    tricks_left = HAND_SIZE - info_states["num_played"] // NUM_SEATS
    return np.asarray(count_deals(info_states) * tricks_left.astype(np.float64) ** 2 <= _MOST_WORK)


@dataclass(frozen=True)
class Ending:
    """One info state's moves, played out in every deal that fits it."""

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
        moves, seat = self.outcomes.moves[0], int(self.outcomes.info_states["turn"][0])
        is_used = moves != 0
        if (survives := is_used & ~self.outcomes.loses_match()[0].all(1)).any():
            return np.asarray(survives)
        # The policy lost after every move, but it is not the only way to play on.
        hopes = np.full(len(moves), -1)
        for slot in np.flatnonzero(is_used):
            hopes[slot] = _hope_after(self.tables, seat, int(moves[slot]).bit_length() - 1)
        return np.asarray(hopes == hopes.max())


def list_endings(
    look: LookAhead, info_states: InfoStates, moves: Moves, keys: Keys
) -> list[Ending]:
    """The info states must be small."""
    tables, owners, chances = look.beliefs(info_states).every_deal(keys)
    ended = look.play_moves(info_states, moves, tables, owners)
    bounds = np.searchsorted(owners, np.arange(len(info_states) + 1))
    endings = []
    for row in range(len(info_states)):
        deals = slice(bounds[row], bounds[row + 1])
        outcomes = Outcomes(
            InfoStates(info_states[[row]]), moves[[row]], ended[deals].T[None].copy()
        )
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


# Chooses a move for each of many info states, spending its deals where the choice is close.

MOST_MOVES = HAND_SIZE
_FIRST_DEALS = 16
_MOST_PASSES = 5  # Their rollouts are the longest, and more of them gain nothing measurable.


def best_slots(
    look: LookAhead, info_states: InfoStates, moves: Moves, priors: Priors, keys: Keys, deals: int
) -> Indices:
    """The slot of each info state's best move, from at most `deals` deals or else from all of
    them.
    """
    slots = np.zeros(len(info_states), np.int64)
    has_choice, small = moves[:, 1] != 0, is_small(info_states)
    if len(rows := np.flatnonzero(has_choice & small)):
        endings = list_endings(look, InfoStates(info_states[rows]), moves[rows], keys[rows])
        slots[rows] = list(map(best_of_ending, endings, priors[rows]))
    if len(rows := np.flatnonzero(has_choice & ~small)):
        slots[rows] = _race(
            look, InfoStates(info_states[rows]), moves[rows], priors[rows], keys[rows], deals
        )
    return slots


def best_of_ending(ending: Ending, priors: Priors) -> int:
    used, values = np.count_nonzero(priors), ending.outcomes.values()[0]
    scores = merits(values[:used], priors[:used], math.inf, ending.chances)
    return int(np.where(ending.sound_moves(values)[:used], scores, -np.inf).argmax())


def _race(
    look: LookAhead, info_states: InfoStates, moves: Moves, priors: Priors, keys: Keys, deals: int
) -> Indices:
    """Double the deals, for the moves that are still in doubt, until no two are.

    Every card starts, however unlikely: the policy's costliest errors are those it is sure of.
    """
    is_running = moves != 0
    is_running[info_states["phase"] == PASSING, _MOST_PASSES:] = False
    slots, beliefs = np.zeros(len(info_states), np.int64), look.beliefs(info_states)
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


# `expert`: the policy, overruled where rollouts in likely deals show a better move.

DEFAULT_DEALS = 256
MAX_DEALS = 100_000
_LEAST_DEALS_APPRAISED = 64  # Fewer give intervals that cannot be trusted.
_PASSES_APPRAISED = 6
_DEALS_AT_ONCE = (
    1 << 15
)  # Of all the info states that are searched together, which bounds the memory.
_MOST_INFO_STATES_AT_ONCE = 64
_PASSES_REMEMBERED = 1 << 16


class ExpertAgent(BuiltInAgent):
    """Searches each move in up to `deals` sampled deals, or in all those of a small ending.

    A card follows from the view and the seed, or the row's key, whatever was asked before.
    A pass is chosen whole, so its three moves cannot use their three draws: it follows from the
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
        if is_small(info_states)[0]:
            (ending,) = list_endings(self.look, info_states, moves, keys)
            slot = best_of_ending(ending, priors[0])
            return appraisal_of(ending.outcomes, slot, by_card, ending.chances)
        best = self._best_moves(info_states, keys)[0]
        if view.is_passing:
            moves = self._passes_with_every_card(info_states, [best, *moves[0, :_PASSES_APPRAISED]])
            best = moves[0, 0]
            # A narrowed view limits the next card alone, and the rest may come from the whole hand.
            info_states["legal"] = info_states["hands"][0, view.seat]
        outcomes = self.look.roll_out(
            info_states, moves, keys, max(self.deals, _LEAST_DEALS_APPRAISED)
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
        return np.array([derive(self._key, _address_of(info_states[0]))])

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
        """The best pass from the hand as it was dealt. Its second and third cards cost nothing."""
        before_the_pass(info_states, info_states["turn"].astype(np.int64))
        keys = np.array([_address_of(info) for info in info_states])
        passes = np.array([self._passes.get(key, 0) for key in keys.tolist()], np.int64)
        rows = np.flatnonzero(passes == 0)
        passes[rows] = self._search(InfoStates(info_states[rows]), keys[rows])
        if len(self._passes) > _PASSES_REMEMBERED:
            self._passes.clear()
        self._passes.update(zip(keys.tolist(), passes.tolist(), strict=True))
        return passes

    def _search(self, info_states: InfoStates, keys: Keys) -> Cards:
        best = np.empty(len(info_states), np.int64)
        step = min(max(_DEALS_AT_ONCE // self.deals, 1), _MOST_INFO_STATES_AT_ONCE)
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


def _address_of(info: np.void) -> Key:
    """A number that stands for all that a seat knows."""
    view = View.from_table(info, int(info["turn"]))
    return int.from_bytes(hashlib.blake2b(repr(view).encode(), digest_size=7).digest())
