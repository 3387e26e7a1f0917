"""Positions to learn from, played in a mix of styles so that odd play cannot mislead the model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.input_records import NUM_RIVALS
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.randomness import Key, derive, derive_range
from kafa.envs.engine.table import PLAYING, Sights, Tables, new_tables, sights_of
from kafa.envs.protocols import Agent
from kafa.envs.rules import Rules
from kafa.envs.running.agent_moves import ask_agent
from kafa.envs.running.play_out import apply_cards, play_out
from kafa.envs.running.stepping import deal_rows

STYLES = {
    "pretrained-v1": 0.2,
    "pretrained-v1@1": 0.15,
    "pretrained-v1@3": 0.1,
    "heuristic": 0.3,
    "duck": 0.1,
    "shooter": 0.05,
    "random": 0.1,
}
"""The chance of each agent in a seat of a mixed table. At the others, the first has every seat."""
MIXED_SHARE = 0.45
_KEPT_SHARE = 0.6  # The positions of one hand say much the same.


class Examples(NamedTuple):
    sights: Sights
    hands: NDArray[np.int64]
    """(N, 3): what the rivals really hold, from the left onwards."""
    tables: Tables
    """The finished hands that they came from."""


def play_examples(
    rules: Rules, agents: Sequence[Agent], shares: Sequence[float], hands: int, key: Key
) -> Examples:
    """Play `hands`, and keep some of the decisions of their play, shuffled."""
    chance = np.random.default_rng(derive(key, 0))
    tables = new_tables(rules, hands)
    keys = derive_range(derive(key, 1), 0, hands)
    deal_rows(tables, keys, np.zeros(hands, np.int64), np.arange(hands))
    seating = chance.choice(len(agents), (hands, NUM_SEATS), p=shares)
    seating[chance.random(hands) >= MIXED_SHARE] = 0

    sights, truths = [], []
    for player, rows, _ in play_out(tables, seating, range(len(agents)), only_choices=True):
        kept = rows[(tables["phase"][rows] == PLAYING) & (chance.random(len(rows)) < _KEPT_SHARE)]
        rivals = (tables["turn"][kept, None] + 1 + np.arange(NUM_RIVALS)) % NUM_SEATS
        sights.append(sights_of(tables, kept))
        truths.append(tables["hands"][kept[:, None], rivals])
        draws = chance.integers(2**63 - 1, size=len(rows))
        apply_cards(tables, rows, ask_agent(agents[player], tables, rows, draws))
    order = chance.permutation(sum(map(len, sights)))
    return Examples(
        Sights(np.concatenate(sights).take(order)), np.concatenate(truths)[order], tables
    )
