"""`openspiel:ismcts`: OpenSpiel's information-set search, given nothing but the view.

It is OpenSpiel's Python bot, because that one takes our sampler of hidden cards. The C++ bot's
own sampler ignores known voids, and crashes when it is asked to pass.
"""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import ViewAgent, require_move
from kafa.agents.heuristic.agent import HeuristicAgent
from kafa.configs.errors import BadInput, quote, require_extra
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Card, to_card_set
from kafa.envs.engine.rng import Key, Stream, derive, root_key
from kafa.envs.engine.table import HOLD
from kafa.envs.hidden import HiddenCards
from kafa.envs.rules import Rules
from kafa.envs.view import View

DEFAULT_SIMULATIONS = 1000
MAX_SIMULATIONS = 1_000_000
EXPLORATION = 10.0
"""UCT's constant, in points: about √2 times the spread of a hand's score."""
SIMULATIONS_PER_DEAL = 4
"""Rebuilding a deal in OpenSpiel costs more than a simulation, so each is used a few times."""
MAX_DEALS = 2000

_SUPPORTED = {
    "heart_points": ("flat",),
    "queen_points": (13,),
    "moon": ("add",),
    "jack_points": (0, -10),
    "no_tricks_points": (0, -5),
}


class IsmctsAgent(ViewAgent):
    """Searches each trick decision with random rollouts. `heuristic` passes for it.

    A decision follows from the seed and the view alone, whatever was asked before it.
    """

    is_slow = True

    def __init__(self, rules: Rules, seed: int = 0, simulations: int = DEFAULT_SIMULATIONS) -> None:
        openspiel_parameters(rules)
        require_extra("openspiel", "openspiel:ismcts", "pyspiel", "open_spiel")
        self.simulations = simulations
        self._key = root_key(seed, Stream.AGENT)
        self._passer = HeuristicAgent()

    def act(self, view: View) -> Card:
        return int(self.probabilities(view).argmax())

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """Each card's share of the simulations. A pass has no search, so one card has it all."""
        require_move(view)
        shares = np.zeros(NUM_CARDS, np.float32)
        if view.is_passing or len(view.legal) == 1:
            shares[self._passer.act(view)] = 1
        else:
            counters = (to_card_set(view.hand), *(card for _, card in view.plays))
            for card, share in self._search(view, reduce(derive, counters, self._key)):
                shares[card] = share
        return shares

    def _search(self, view: View, key: Key) -> Any:
        import pyspiel
        from open_spiel.python.algorithms import ismcts

        game = pyspiel.load_game("hearts", openspiel_parameters(view.rules))
        hidden = HiddenCards(view)
        random = np.random.RandomState(derive(key, 0) % 2**32)
        bot = ismcts.ISMCTSBot(
            game,
            _RandomRollout(derive(key, 1)),
            EXPLORATION,
            # Its first simulation only opens the root.
            self.simulations + 1,
            max_world_samples=min(self.simulations // SIMULATIONS_PER_DEAL + 1, MAX_DEALS),
            random_state=random,
            final_policy_type=ismcts.ISMCTSFinalPolicyType.NORMALIZED_VISITED_COUNT,
        )

        def sample_state(*_: object) -> Any:
            return openspiel_state(game, hidden, int(random.randint(2**63, dtype=np.int64)))

        bot.set_resampler(sample_state)
        return bot.get_policy(sample_state())


class _RandomRollout:
    """Values a state by one random playout, run in C++; OpenSpiel's Python evaluator is slow."""

    def __init__(self, key: Key) -> None:
        import pyspiel

        self._play_out = pyspiel.evaluate_bots
        self._players = [
            pyspiel.make_uniform_random_bot(seat, derive(key, seat) % 2**31)
            for seat in range(NUM_SEATS)
        ]

    def evaluate(self, state: Any) -> Any:
        return self._play_out(state.clone(), self._players, 0)

    def prior(self, state: Any) -> list[tuple[Card, float]]:
        cards = state.legal_actions()
        return [(card, 1 / len(cards)) for card in cards]


def openspiel_state(game: Any, hidden: HiddenCards, key: Key) -> Any:
    """An OpenSpiel state that fits the view, as a hold hand dealt the cards held after the pass."""
    plays = hidden.view.plays
    hands = [list(hand) for hand in hidden.hands(key)]
    for seat, card in plays:
        hands[seat].append(card)
    dealt_in_turn = [card for cards in zip(*hands, strict=True) for card in cards]
    state = game.new_initial_state()
    for action in (HOLD, *dealt_in_turn, *(card for _, card in plays)):
        state.apply_action(action)
    return state


def openspiel_parameters(rules: Rules) -> dict[str, bool]:
    """OpenSpiel's options for the play of the tricks under these rules, if it has them."""
    for field, values in _SUPPORTED.items():
        if getattr(rules, field) not in values:
            raise BadInput(
                f"openspiel:ismcts cannot play {rules.name} rules: OpenSpiel needs {field} to be "
                f"{' or '.join(map(repr, values))}, not {getattr(rules, field)!r}."
            )
    return {
        "no_pts_on_first_trick": rules.clean_first_trick,
        "can_lead_any_club": rules.lead_any_club,
        "must_break_hearts": rules.must_break_hearts,
        "qs_breaks_hearts": rules.queen_breaks_hearts,
        "can_lead_hearts_instead_of_qs": rules.lead_hearts_instead_of_queen,
        "jd_bonus": rules.jack_points != 0,
        "avoid_all_tricks_bonus": rules.no_tricks_points != 0,
    }


def parse_simulations(text: str | None) -> int:
    """The `N` of `openspiel:ismcts@N`."""
    if text is None:
        return DEFAULT_SIMULATIONS
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_SIMULATIONS):
        raise BadInput(
            f"ISMCTS takes from 1 to {MAX_SIMULATIONS:,} simulations a move, as in "
            f"openspiel:ismcts@200, not {quote(text)}."
        )
    return int(text)
