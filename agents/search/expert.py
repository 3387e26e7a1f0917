"""`expert`: the policy, overruled where rollouts in likely deals show a better move."""

import hashlib

import numpy as np

from kafa.agents.base import BuiltInAgent, sights_to_act
from kafa.agents.search.appraisal import Appraisal, appraisal_of
from kafa.agents.search.choosing import MOST_MOVES, best_of_ending, best_slots
from kafa.agents.search.endings import is_small, list_endings
from kafa.agents.search.lookahead import LookAhead, before_the_pass
from kafa.agents.search.moves import Moves, finish_passes, set_aside
from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_CARDS, Card, CardSet, cards_in
from kafa.envs.engine.randomness import Key, Keys, derive
from kafa.envs.engine.table import PASSING, Cards, Sights
from kafa.envs.rules import Rules
from kafa.envs.view import View

DEFAULT_DEALS = 256
MAX_DEALS = 100_000
_LEAST_DEALS_APPRAISED = 64  # Fewer give intervals that cannot be trusted.
_PASSES_APPRAISED = 6
_DEALS_AT_ONCE = 1 << 15  # Of all the sights that are searched together, which bounds the memory.
_MOST_SIGHTS_AT_ONCE = 64
_PASSES_REMEMBERED = 1 << 16


class ExpertAgent(BuiltInAgent):
    """Searches each move in up to `deals` sampled deals, or in all those of a small ending.

    A card follows from the view and the seed, or the row's draw, whatever was asked before.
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
        sights = sights_to_act(view)
        return int(self.act_batch(sights, self._keys_for(sights))[0])

    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        """During the pass, the cards of the best pass go in the policy's order."""
        is_in_move = self._best_moves(sights, draws)[:, None] >> np.arange(NUM_CARDS) & 1
        # Only legal cards have a prior. A caller's mask may leave out those of the best pass.
        priors = self.look.priors(sights)
        in_move = priors * is_in_move
        return np.asarray(np.where(in_move.any(1), in_move.argmax(1), priors.argmax(1)))

    def appraise(self, view: View) -> Appraisal:
        """Every legal card, or some pass with each, in the same deals. The first is `act`'s."""
        sights = sights_to_act(view)
        keys = self._keys_for(sights)
        moves, priors = self.look.likely_moves(sights, MOST_MOVES)
        by_card = self.look.priors(sights)[0]
        if is_small(sights)[0]:
            (ending,) = list_endings(self.look, sights, moves, keys)
            slot = best_of_ending(ending, priors[0])
            return appraisal_of(ending.outcomes, slot, by_card, ending.chances)
        best = self._best_moves(sights, keys)[0]
        if view.is_passing:
            moves = self._passes_with_every_card(sights, [best, *moves[0, :_PASSES_APPRAISED]])
            best = moves[0, 0]
            # A narrowed view limits the next card alone, and the rest may come from the whole hand.
            sights["legal"] = sights["hands"][0, view.seat]
        outcomes = self.look.roll_out(sights, moves, keys, max(self.deals, _LEAST_DEALS_APPRAISED))
        return appraisal_of(outcomes, moves[0].tolist().index(best), by_card)

    def _passes_with_every_card(self, sights: Sights, likely: list[CardSet]) -> Moves:
        """Those passes and, for each card that is in none, the policy's best pass with it."""
        legal, hand = sights["legal"][0], sights["hands"][0, sights["turn"][0]]
        likely = [cards for cards in likely if cards & legal]
        left_out = cards_in(legal & ~np.bitwise_or.reduce(likely))
        begun = Sights(np.repeat(sights, len(left_out)))
        set_aside(begun, 1 << np.array(left_out, np.int64))
        others = finish_passes(self.look.policy, begun) & hand
        return np.array([list(dict.fromkeys([*likely, *others]))], np.int64)

    def _keys_for(self, sights: Sights) -> Keys:
        return np.array([derive(self._key, _address_of(sights[0]))])

    def _best_moves(self, sights: Sights, draws: Keys) -> Cards:
        moves = np.zeros(len(sights), np.int64)
        if len(rows := np.flatnonzero(sights["phase"] == PASSING)):
            passed = sights["passed"][rows, sights["turn"][rows]]
            best = self._whole_passes(Sights(sights[rows]))
            moves[rows] = np.where(passed & ~best, 0, best & ~passed)
        # That leaves the plays, and any pass that someone else began differently.
        rows = np.flatnonzero(moves == 0)
        moves[rows] = self._search(Sights(sights[rows]), draws[rows])
        return moves

    def _whole_passes(self, sights: Sights) -> Cards:
        """The best pass from the hand as it was dealt. Its second and third cards cost nothing."""
        before_the_pass(sights, sights["turn"].astype(np.int64))
        keys = np.array([_address_of(sight) for sight in sights])
        passes = np.array([self._passes.get(key, 0) for key in keys.tolist()], np.int64)
        rows = np.flatnonzero(passes == 0)
        passes[rows] = self._search(Sights(sights[rows]), keys[rows])
        if len(self._passes) > _PASSES_REMEMBERED:
            self._passes.clear()
        self._passes.update(zip(keys.tolist(), passes.tolist(), strict=True))
        return passes

    def _search(self, sights: Sights, keys: Keys) -> Cards:
        best = np.empty(len(sights), np.int64)
        step = min(max(_DEALS_AT_ONCE // self.deals, 1), _MOST_SIGHTS_AT_ONCE)
        for start in range(0, len(sights), step):
            rows = slice(start, start + step)
            part = Sights(sights[rows])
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


def _address_of(sight: np.void) -> Key:
    """A number that stands for all that a seat knows."""
    view = View.from_table(sight, int(sight["turn"]))
    return int.from_bytes(hashlib.blake2b(repr(view).encode(), digest_size=7).digest())
