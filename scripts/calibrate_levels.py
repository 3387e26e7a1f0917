"""`python -m kafa.export.calibration [SEED]`: fits the levels to the shipped policies.

It prints the doubt that puts `easy` level with `heuristic`, for agents/levels/agent.py, and then
measures the levels as they stand, on other deals.
"""

import sys
from dataclasses import dataclass

import numpy as np

from kafa.agents import load_agent
from kafa.agents.levels import LEVELS, LevelAgent, easy_faults, sharpness_of
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import SHIPPED, pretrained_path
from kafa.envs.cards import ACE_OF_SPADES, KING_OF_SPADES, QUEEN_OF_SPADES
from kafa.envs.engine.bitboards import PENALTY_CARDS, QUEEN
from kafa.envs.engine.rng import Stream
from kafa.envs.engine.table import MOON_NONE, PLAYING, Cards, Indices
from kafa.envs.protocols import Agent
from kafa.envs.rules import Rules
from kafa.eval.arena import Duel, Format, Room, measure_margin, player_of
from kafa.eval.duplicate_deals import SIDE_A

_DEALS = 5_000
_LEAST_DOUBT, _MOST_DOUBT, _HALVINGS = 0.1, 10.0, 7


@dataclass
class QueenRecord:
    """What a seat did with its own Q♠ while the moon was out of reach."""

    hands: int = 0
    wins: int = 0
    """Tricks that it won with her."""
    needless_wins: int = 0
    """Those of them in which it had another legal card."""
    chances_to_drop: int = 0
    """Times that it could choose to play her under A♠ or K♠."""
    missed_drops: int = 0


def queen_record(agent: Agent, rival: Agent, rules: Rules, deals: int, seed: int) -> QueenRecord:
    """Over four hands a deal, alone against three rivals."""
    record, play = QueenRecord(hands=4 * deals), player_of(agent)
    has_played, had_a_choice = np.zeros((2, record.hands), np.bool_)

    def play_and_watch(room: Room, rows: Indices) -> Cards:
        tables, cards = room.tables[rows], play(room, rows)
        takers = (tables["taken"] & PENALTY_CARDS != 0).sum(1)
        counts = (tables["phase"] == PLAYING) & (tables["legal"] & QUEEN != 0)
        counts &= (takers > 1) | (tables["rules"]["moon"] == MOON_NONE)
        plays_her, may_choose = counts & (cards == QUEEN_OF_SPADES), tables["legal"] != QUEEN
        has_played[rows] |= plays_her
        had_a_choice[rows] |= plays_her & may_choose
        is_covered = np.isin(tables["winning_card"], (KING_OF_SPADES, ACE_OF_SPADES))
        may_drop = counts & may_choose & is_covered & (tables["trick"] != 0)
        record.chances_to_drop += int(may_drop.sum())
        record.missed_drops += int((may_drop & ~plays_her).sum())
        return cards

    def count_wins(room: Room) -> None:
        took_her = room.tables["taken"][room.sides == SIDE_A] & QUEEN != 0
        record.wins = int((took_her & has_played).sum())
        record.needless_wins = int((took_her & had_a_choice).sum())

    Duel(Format(rules, seed), range(deals), [play_and_watch, player_of(rival)]).play(count_wins)
    return record


def fit_doubt(rules: Rules, deals: int, seed: int) -> float:
    """Easy's doubt, in units of sharpness, at which it ties with three `heuristic`."""
    policy, rival = PolicyAgent.load(pretrained_path(rules)), load_agent("heuristic", rules)
    faults, sharpness = easy_faults(policy, rules), sharpness_of(policy, rules)
    low, high = _LEAST_DOUBT, _MOST_DOUBT
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        easy = LevelAgent(policy, faults._replace(doubt=middle * sharpness))
        margin = measure_margin(
            easy, rival, rules, deals=deals, seed=seed, stream=Stream.VALIDATION
        )
        low, high = (middle, high) if margin.value > 0 else (low, middle)
    return float((low * high) ** 0.5)


def main(seed: int = 0, deals: int = _DEALS) -> None:
    for rules in map(Rules.load, SHIPPED):
        constant = "DOUBT_WITHOUT_MOON" if rules.moon == "none" else "DOUBT_WITH_MOON"
        print(f"{rules.name}: {constant} = {fit_doubt(rules, deals, seed):.2f}")
        rival = load_agent("heuristic", rules)
        for name in LEVELS:
            agent = load_agent(name, rules)
            margin = measure_margin(agent, rival, rules, deals=deals, seed=seed)
            queen = queen_record(agent, rival, rules, deals, seed)
            print(
                f"  {name:<7}{margin.value:+6.2f} ± {margin.high - margin.value:.2f}; "
                f"wins with Q♠ in {queen.wins / queen.hands:.2%} of hands, "
                f"by choice in {queen.needless_wins / queen.hands:.2%}; "
                f"misses {queen.missed_drops} of {queen.chances_to_drop} drops"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
