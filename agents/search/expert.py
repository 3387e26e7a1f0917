"""`expert`, the agent that plays by the search in search.py, and that gives its figures."""

from collections.abc import Sequence

import numpy as np

from kafa.agents.base import BuiltInAgent, checks_input, info_states_to_act
from kafa.agents.search.candidates import (
    Moves,
    after_setting_aside,
    card_priors,
    finish_passes,
    likely_moves,
)
from kafa.agents.search.endgame import is_endgame, play_endgame
from kafa.agents.search.explain import Appraisal, appraisal_of
from kafa.agents.search.hidden_model import beliefs_about
from kafa.agents.search.lookahead import LookAhead, Outcomes
from kafa.agents.search.search import Models, best_card, best_endgame_slot, best_move, hash_of
from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import Card, CardSet, cards_in, to_card_set
from kafa.envs.engine.rng import Keys, derive
from kafa.envs.engine.table import Cards, InfoStates
from kafa.envs.rules import Rules
from kafa.envs.view import View

DEFAULT_DEALS = 256
MAX_DEALS = 100_000

_MIN_DEALS_APPRAISED = 64  # Fewer give intervals that cannot be trusted.
_PASSES_APPRAISED = 6
_PASS_CACHE_SIZE = 1 << 14


class ExpertAgent(BuiltInAgent):
    """Searches each move in up to `deals` sampled deals, or in all those of an endgame.

    A card follows from the view and the seed, or the row's key, whatever was asked before.
    A pass follows from the view alone.
    """

    is_slow = True

    def __init__(self, look: LookAhead, seed: int = 0, deals: int = DEFAULT_DEALS) -> None:
        super().__init__(seed)
        self.look = look
        self.deals = check_count("The expert's number of deals", deals, MAX_DEALS)
        self._passes = np.zeros((_PASS_CACHE_SIZE, 2), np.int64)

    def act(self, view: View) -> Card:
        root = info_states_to_act(view)
        return int(self.act_batch(root, np.array([derive(self._key, hash_of(root))]))[0])

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        cards = np.empty(len(info_states), np.int64)
        for row, key in enumerate(keys.tolist()):
            root = InfoStates(info_states[row : row + 1])
            with self.look.models_for(root) as models:
                cards[row] = best_card(models, root, key, self.deals, self._passes)
        return cards

    def appraise(self, view: View, also: Sequence[Card] = ()) -> Appraisal:
        """Every legal card, or some pass with each, in the same deals. The first plays as `act`'s.

        During the pass, `also` is one more pass to weigh.
        """
        root = info_states_to_act(view)
        key = derive(self._key, hash_of(root))
        with self.look.models_for(root) as models:
            moves, priors = likely_moves(models.players.policy, root)
            by_card = card_priors(models.players.policy, root)[0]
            if is_endgame(root):
                beliefs = beliefs_about(models.hidden, root)
                endgame = play_endgame(models.players, beliefs, moves, key)
                slot = best_endgame_slot(root, moves, priors, endgame, models.paths)
                outcomes = Outcomes(root, moves, endgame.endings)
                return appraisal_of(outcomes, slot, by_card, endgame.chances)
            best = best_move(models, root, key, self.deals, self._passes)
            if view.is_passing:
                moves = _passes_with_every_card(models, root, [best, *moves[:_PASSES_APPRAISED]])
                best = moves[0]
                if also and to_card_set(also) not in moves:
                    moves = np.append(moves, to_card_set(also))
                # A narrowed view limits the next card alone. The rest may come from the whole hand.
                root["legal"] = root["hands"][0, view.seat]
        outcomes = self.look.roll_out(root, moves, key, max(self.deals, _MIN_DEALS_APPRAISED))
        return appraisal_of(outcomes, moves.tolist().index(best), by_card)


def _passes_with_every_card(models: Models, root: InfoStates, likely: list[CardSet]) -> Moves:
    """Those passes and, for each card that is in none, the policy's best pass with it."""
    legal, hand = root["legal"][0], root["hands"][0, root["turn"][0]]
    likely = [cards for cards in likely if cards & legal]
    left_out = cards_in(legal & ~np.bitwise_or.reduce(np.array(likely, np.int64)))
    begun = after_setting_aside(root, 1 << np.array(left_out, np.int64))
    others = finish_passes(models.players.policy, begun) & hand
    return np.array(list(dict.fromkeys([*likely, *others])), np.int64)


def load_expert(rules: Rules, seed: int = 0, setting: str | None = None) -> ExpertAgent:
    """`expert`, or `expert@N` with N as the setting."""
    return ExpertAgent(LookAhead.load(rules), seed, parse_deals(setting))


def parse_deals(setting: str | None) -> int:
    if setting is not None and not (setting.isdecimal() and len(setting) < 10):
        raise BadInput(
            f"The expert takes a number of deals, as in expert@64, not {quote(setting)}."
        )
    return check_count("The expert's number of deals", int(setting or DEFAULT_DEALS), MAX_DEALS)
