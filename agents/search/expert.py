"""`expert`, the agent that plays by the search in search.py, and that gives its figures."""

from collections.abc import Sequence

import numpy as np

from kafa.agents.base import BuiltInAgent, checks_input, info_states_to_act
from kafa.agents.search.explain import Appraisal
from kafa.agents.search.lookahead import LookAhead
from kafa.agents.search.options import roll_out_options
from kafa.agents.search.search import best_card, hash_of
from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import PASS_SIZE, Card, to_card_set
from kafa.envs.engine.rng import Keys, derive
from kafa.envs.engine.table import Cards, InfoStates
from kafa.envs.rules import Rules
from kafa.envs.view import View

DEFAULT_DEALS = 256
MAX_DEALS = 100_000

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
        """Every legal card, or some pass with each, in the same deals.

        The first plays as `act`'s, unless sampled deals show another to be clearly better.
        During the pass, `also` is one more pass to weigh.
        """
        root = info_states_to_act(view)
        key, extra = derive(self._key, hash_of(root)), to_card_set(also if view.is_passing else ())
        if extra and not (
            extra.bit_count() + len(view.passed) == PASS_SIZE and {*also} <= {*view.hand}
        ):
            raise BadInput("The pass to weigh must be all the cards that are still to give.")
        with self.look.models_for(root) as models:
            rollouts = roll_out_options(models, root, key, self.deals, self._passes, extra)
        return Appraisal.of(root, rollouts)


def load_expert(rules: Rules, seed: int = 0, setting: str | None = None) -> ExpertAgent:
    """`expert`, or `expert@N` with N as the setting."""
    return ExpertAgent(LookAhead.load(rules), seed, parse_deals(setting))


def parse_deals(setting: str | None) -> int:
    if setting is not None and not (setting.isdecimal() and len(setting) < 10):
        raise BadInput(
            f"The expert takes a number of deals, as in expert@64, not {quote(setting)}."
        )
    return check_count("The expert's number of deals", int(setting or DEFAULT_DEALS), MAX_DEALS)
