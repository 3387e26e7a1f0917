"""`python scripts/calibrate_levels.py [SEED]`: fits the levels to the shipped policies.

It prints the temperatures that put `easy` level with `heuristic`, for agents/levels.py. It then
measures the levels as they stand, on other deals: their margins, and their plain mistakes.
"""

import sys
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from kafa.agents import load_agent
from kafa.agents.base import BuiltInAgent
from kafa.agents.levels import LEVELS, LevelAgent, easy_faults, logit_spread
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import SHIPPED, pretrained_path
from kafa.envs.cards import (
    DIAMONDS,
    JACK_OF_DIAMONDS,
    NUM_SEATS,
    NUM_SUITS,
    QUEEN_OF_SPADES,
    SPADES,
)
from kafa.envs.engine.bitboards import ALL_CLUBS, JACK, PENALTY_CARDS, QUEEN
from kafa.envs.engine.rng import Keys, Stream
from kafa.envs.engine.table import MOON_NONE, Cards, InfoStates
from kafa.envs.rules import Rules
from kafa.eval.arena import measure_margin

_DEALS = 4_000
_COLDEST, _HOTTEST, _HALVINGS = 0.3, 30.0, 7
_SMALL_SPADES = ALL_CLUBS << SPADES & QUEEN - 1


class MistakeCounter(BuiltInAgent):
    """Plays as `agent` does, and counts its chances of each plain mistake, and the mistakes."""

    def __init__(self, agent: BuiltInAgent) -> None:
        super().__init__()
        self._agent = agent
        self.chances: Counter[str] = Counter()
        self.mistakes: Counter[str] = Counter()

    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        cards = self._agent.act_batch(info_states, keys)
        for name, (is_chance, is_wrong) in chances_and_mistakes(info_states, cards).items():
            self.chances[name] += int(is_chance.sum())
            self.mistakes[name] += int((is_chance & is_wrong).sum())
        return cards


def chances_and_mistakes(
    info: InfoStates, cards: Cards
) -> dict[str, tuple[NDArray[np.bool_], ...]]:
    """For each mistake: where it could be made, and where it was. It reads nothing of a level."""
    legal, trick, winning = info["legal"], info["trick"], info["winning_card"].astype(np.int64)
    is_last, led = info["num_played"] % NUM_SEATS == NUM_SEATS - 1, winning % NUM_SUITS
    has_taken = info["taken"] & PENALTY_CARDS != 0
    no_moon = (has_taken.sum(1) > 1) | (info["rules"]["moon"] == MOON_NONE)
    may_play_queen = no_moon & (trick != 0) & (legal & QUEEN != 0) & (legal != QUEEN)
    queen_wins = (led == SPADES) & (winning < QUEEN_OF_SPADES)
    jack_wins = is_last & (led == DIAMONDS) & (winning < JACK_OF_DIAMONDS) & (legal & JACK != 0)
    jack_pays = (info["rules"]["jack_points"] < 0) & (trick & QUEEN == 0) & (legal != JACK)

    shooters_cards = info["taken"][np.arange(len(info)), info["winning_seat"]] & PENALTY_CARDS
    is_moon_near = ~no_moon & (np.bitwise_count(shooters_cards | trick & PENALTY_CARDS) >= 10)
    winners = legal & ALL_CLUBS << led & -(2 << winning.clip(0))
    can_stop = is_last & (trick & PENALTY_CARDS != 0) & (winners != 0) & (winners != legal)
    return {
        "wins with Q♠": (
            may_play_queen & queen_wins & (legal & _SMALL_SPADES != 0),
            cards == QUEEN_OF_SPADES,
        ),
        "keeps Q♠": (may_play_queen & ~queen_wins & (trick & JACK == 0), cards != QUEEN_OF_SPADES),
        "holds back J♦": (jack_wins & jack_pays, cards != JACK_OF_DIAMONDS),
        "lets a moon by": (
            is_moon_near & (shooters_cards != 0) & can_stop,
            winners >> cards & 1 == 0,
        ),
    }


def fit_temperature(rules: Rules, deals: int, seed: int) -> float:
    """Easy's, in units of the logit spread, at which it ties with three `heuristic`."""
    policy, rival = PolicyAgent.load(pretrained_path(rules)), load_agent("heuristic", rules)
    faults, spread = easy_faults(policy, rules), logit_spread(policy, rules)
    low, high = _COLDEST, _HOTTEST
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        easy = LevelAgent(policy, faults._replace(temperature=middle * spread))
        margin = measure_margin(
            easy, rival, rules, deals=deals, seed=seed, stream=Stream.VALIDATION
        )
        low, high = (middle, high) if margin.value > 0 else (low, middle)
    return float((low * high) ** 0.5)


def report(rules: Rules, deals: int, seed: int) -> None:
    print(f"{rules.name}, {deals * NUM_SEATS:,} hands against three heuristic:")
    for name in LEVELS:
        agent = MistakeCounter(load_agent(name, rules))
        margin = measure_margin(agent, load_agent("heuristic"), rules, deals=deals, seed=seed)
        counts = [
            f"{mistake} {agent.mistakes[mistake]} of {chances}"
            for mistake, chances in agent.chances.items()
            if chances
        ]
        print(
            f"  {name:<7}{margin.value:+6.2f} ± {margin.high - margin.value:.2f}", *counts, sep="; "
        )


def main(seed: int = 0, deals: int = _DEALS) -> None:
    for rules in map(Rules.load, SHIPPED):
        constant = "TEMPERATURE_WITHOUT_MOON" if rules.moon == "none" else "TEMPERATURE_WITH_MOON"
        print(f"{constant} = {fit_temperature(rules, deals, seed):.2f}")
    for preset in (*SHIPPED, "omnibus"):
        report(Rules.load(preset), deals, seed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
